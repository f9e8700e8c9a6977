"""The columns and classes of the biased table, settled against all the other sources."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Numeric
from kgml.data.grid import Grid
from kgml.data.identifying import why_identifying
from kgml.data.roles import note_left_out
from kgml.data.schema import fit_categorical
from kgml.data.table import Table
from kgml.data.target import Amount
from kgml.errors import KgmlError
from kgml.sources import references as reading
from kgml.sources.biased import MAX_CLASSES, Scan
from kgml.sources.layout import Layout
from kgml.spec.reading import Knowledge

logger = logging.getLogger(__name__)


def shared_layout(
    scan: Scan,
    samples: Sequence[tuple[Table, pd.DataFrame]],
    knowledge: Knowledge,
    notes: list[str],
    *,
    fewest_classes: int,
    keeps_constants: bool,
) -> Layout:
    """`samples` are the references and the follow-up, each with the rows that were read of it."""
    layout = _with_all_classes(scan.layout, samples, knowledge, notes, fewest_classes)
    frames = [scan.unlabelled, *(frame for _, frame in samples)]
    layout = _without_identifying(layout, [scan.labelled, *frames], knowledge)
    if not keeps_constants:
        layout = _without_constants(layout, scan, frames, knowledge)
    return _with_grid(layout, [scan.labelled, *frames], knowledge) if layout.is_amount else layout


def _with_all_classes(
    layout: Layout,
    samples: Sequence[tuple[Table, pd.DataFrame]],
    knowledge: Knowledge,
    notes: list[str],
    fewest: int,
) -> Layout:
    """Add the classes that only the knowledge has."""
    target = layout.outcome
    if not isinstance(target, Categorical):
        return layout
    labels: list[object] = list(knowledge.columns[target.name].states)
    for table, frame in samples:
        if target.name in frame.columns:
            notes += reading.check_labels(target, table, frame)
            labels += frame[target.name].dropna().unique().tolist()
    new = [label for label in labels if target.code(label) == UNKNOWN and label != MISSING_STATE]
    classes = fit_categorical(target.name, pd.Series([*target.levels, *new], dtype=object))
    if not fewest <= classes.n_states <= MAX_CLASSES:
        raise KgmlError(
            f"{target.name!r} has {classes.n_states} different value(s) in all the tables "
            f"together, and kgml corrects from 2 to {MAX_CLASSES} classes."
        )
    notes += [
        f"No biased row has {target.name} = {label}. It is predicted from the knowledge alone."
        for label in classes.levels
        if label not in target.levels
    ]
    return Layout({**layout.known, target.name: replace(classes, coded=target.coded)}, layout.roles)


def _with_grid(layout: Layout, frames: Sequence[pd.DataFrame], knowledge: Knowledge) -> Layout:
    """Cells for all the amounts that were seen, with a cut wherever the knowledge has one."""
    target, stated = Amount.of(layout.outcome).column, knowledge.columns[layout.roles.target]
    samples = [target.numbers(frame[target.name]) for frame in frames if target.name in frame]
    cuts = stated.cuts if target.name in knowledge.mentioned and isinstance(stated, Numeric) else ()
    return replace(layout, grid=Grid.fit(target.name, samples, cuts))


def _without_identifying(
    layout: Layout, frames: Sequence[pd.DataFrame], knowledge: Knowledge
) -> Layout:
    """Judge the text on all the tables: a note on why a row was refused is blank in the rest."""
    found: dict[str, str | None] = {}
    for name in layout.predictors:
        cells = pd.concat([frame[name] for frame in frames if name in frame.columns])
        wanted = name in layout.roles.insisted or name in knowledge.mentioned
        if not wanted and cells.dtype.kind == "O":
            found[name] = why_identifying(name, cells)
    found = {name: reason for name, reason in found.items() if reason}
    if found:
        logger.info("%s", note_left_out(found))
    return Layout({n: column for n, column in layout.known.items() if n not in found}, layout.roles)


def _without_constants(
    layout: Layout, scan: Scan, frames: Sequence[pd.DataFrame], knowledge: Knowledge
) -> Layout:
    """Drop what is constant everywhere. What is so only among the labelled rows is a finding."""

    def varies(name: str) -> bool:
        having = (frame for frame in (scan.labelled.head(1), *frames) if name in frame.columns)
        seen = pd.concat([layout.column(name, frame[name]) for frame in having])
        return name in (*knowledge.mentioned, *layout.roles.keep) or seen.dropna().nunique() > 1

    idle = [name for name in scan.constant if name in layout.predictors and not varies(name)]
    if idle:
        logger.info("Left out %s: constant in all the rows.", ", ".join(map(repr, idle)))
    return Layout({n: column for n, column in layout.known.items() if n not in idle}, layout.roles)
