"""Make the current folder a study."""

from contextlib import ExitStack
from dataclasses import asdict

import numpy as np
import pandas as pd

from kgml.data.columns import Numeric
from kgml.data.grid import fit_bands
from kgml.data.roles import Roles, open_for_model, open_labelled
from kgml.data.saving import atomic_path
from kgml.data.table import ReadOptions
from kgml.data.writing import write_table
from kgml.study.file import SPLITS, STUDY_FILE, TABLES, StudyFile
from kgml.study.splits import plan_parts
from kgml.study.study import Study, find_workspace


def create_study(
    data: str,
    roles: Roles,
    *,
    test: str | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
) -> dict[str, pd.Series]:
    """Write `kgml.yaml` and the three tables, and return each table's rows by class or band.

    In a folder that is a study already, tables that the user has named keep their names, and the
    target keeps its kind.
    """
    earlier = find_workspace()
    sources = [data] if test is None else [data, test]
    opened = earlier.tables(sources, options)
    is_settled = isinstance(earlier, Study) and earlier.has_target(roles.target)
    if is_settled and opened[0].column(roles.target) not in map(opened[0].find, roles.numeric):
        table, roles = open_labelled(opened[0], roles)
    else:
        table, roles = open_for_model(opened[0], roles)
    parts = plan_parts(table, roles, None if test is None else opened[1], seed)

    named = earlier.file.tables if isinstance(earlier, Study) else {}
    given = {name: value for name, value in asdict(roles).items() if value}
    file = StudyFile(
        {name: value if isinstance(value, str) else list(value) for name, value in given.items()},
        {**TABLES, **named} | {name: TABLES[name] for name in SPLITS},
    )
    study = Study(file)
    for source in sources:
        study.use(earlier.table_path(source))
    with ExitStack() as together:  # no table takes its place until all three are written
        for name, part in parts.items():
            output = together.enter_context(study.new_table(None, default=name, by="init"))
            output.details.update(seed=seed, rows=len(part.labels))
            write_table(part.chunks(), together.enter_context(atomic_path(output.path)))
    if not isinstance(earlier, Study) or earlier.file != file:
        file.write(STUDY_FILE)
    if not roles.is_amount:
        return {name: part.labels.value_counts() for name, part in parts.items()}
    bands = fit_bands(roles.target, parts["reference"].labels)
    return {name: _by_band(bands, part.labels) for name, part in parts.items()}


def _by_band(bands: Numeric, amounts: pd.Series) -> pd.Series:
    counts = np.bincount(bands.encode(amounts), minlength=bands.n_states)
    return pd.Series(counts, pd.Index(bands.states, name=bands.name))
