"""A correction as the contents of its report."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from kgml.correction.result import CorrectionRun
from kgml.correction.verdict import CORRECTED, UNCORRECTED
from kgml.data.columns import Column, Numeric
from kgml.diagnosis.distributions import independent_rows
from kgml.diagnosis.fidelity import ROWS, Fidelity, measure_fidelity
from kgml.report.amounts import amount_section
from kgml.report.contents import Contents, Input, ModelDescription, Summary
from kgml.report.diagnosis import Diagnosis
from kgml.report.results import Results, Scored, compare, subgroup_columns
from kgml.report.shifts import shift_between, shift_json, shift_section
from kgml.report.verdict import basis_of
from kgml.sources.sources import Sources
from kgml.stats.comparison import LEAST_CHANCE


def contents(
    run: CorrectionRun, diagnosis: Diagnosis, seed: int, summary: Summary, notes: list[str]
) -> Contents:
    model = ModelDescription.of(run.model, seed)
    # The classifier is told every column's role, and the user only wants to see their own.
    roles = asdict(diagnosis.sources.layout.roles)
    return Contents(
        summary,
        replace(model, settings=model.settings | roles),
        _inputs(diagnosis.sources, run.inputs),
        seed,
        selection=[
            {
                "text": found.group,
                "factor": found.factor,
                "low": found.low,
                "high": found.high,
                "share": found.share,
            }
            for found in diagnosis.findings
        ],
        class_shares=[asdict(share) for share in run.class_shares],
        amount=amount_section(run, diagnosis.shares[0]) if run.model.is_amount else None,
        shift=_shifts(run, diagnosis),
        fidelity=_fidelity(run, diagnosis.sources, seed),
        results=results(run, diagnosis),
        notes=notes,
    )


def results(run: CorrectionRun, diagnosis: Diagnosis) -> Results | None:
    held_out = run.held_out
    if held_out is None or run.model.is_amount:
        return None
    rows, sources = held_out.rows, diagnosis.sources
    scored = {
        name: Scored(
            chances.clip(min=LEAST_CHANCE),
            run.model.classes,
            rows.labels,
            rows.design,
            held_out.cross_fitted,
        )
        for name, chances in held_out.probabilities.items()
    }
    selected_on = [name for found in diagnosis.findings for name in found.columns]
    ranked = [
        *selected_on,
        *(shift.name for shift in diagnosis.columns),
        *sources.layout.predictors,
    ]
    present = [name for name in rows.frame.columns if name != sources.layout.target.name]
    by = subgroup_columns(
        (name for name in sources.layout.not_predictors if name in present),
        (sources.layout.known[name] for name in ranked if name in present),
    )
    return compare(scored, CORRECTED, UNCORRECTED, rows.frame[by], basis_of(held_out))


def _shifts(run: CorrectionRun, diagnosis: Diagnosis) -> dict[str, Any]:
    """The diagnosis's own figures, then the columns that the knowledge says nothing about."""
    sources = diagnosis.sources
    before, after = sources.biased.rows, run.population.sample
    known = list(diagnosis.columns)
    if diagnosis.classes is not None and sources.shows_outcome:
        known.append(diagnosis.classes)
    columns = {
        shift.name: shift_json(
            _labelled_like(shift.column, before.frame[shift.name]),
            np.array(shift.biased),
            np.array(shift.population),
            None if shift.corrected is None else np.array(shift.corrected),
            shift.noise,
        )
        for shift in known
    }
    for name, column in sources.layout.known.items():
        if name not in columns:
            columns[name] = shift_between(column, before, None, after)
    named = ", ".join(dict.fromkeys(shift.source for shift in known))
    names = {
        "before": "Biased",
        "goal": named and f"Population, going by {named}",
        "after": "Corrected",
    }
    note = (
        "The correction was fitted to this same knowledge, so a small shift after it shows that "
        "it did what was meant, and not that predictions are better."
    )
    return shift_section(names, columns.values(), note)


def _labelled_like(column: Column, values: pd.Series) -> Column:
    """The same bins, which read `3` and not `3 to <4` if the numbers are whole."""
    if not isinstance(column, Numeric) or (values.dropna() % 1).any():
        return column
    return replace(column, decimals=0, values=(0, 1) if values.dropna().isin([0, 1]).all() else ())


def _fidelity(run: CorrectionRun, sources: Sources, seed: int) -> Fidelity | None:
    population = run.population
    generated = independent_rows(population.network.generate(ROWS, seed=seed))
    references = [*sources.references, *filter(None, [sources.own])]
    if references:
        widest = max(references, key=lambda each: len(each.rows.frame.columns))
        real, against = widest.rows, f"rows of {widest.name}, which the network has seen"
    else:
        real, against = population.biased, "of the biased rows, weighted to the population"
        # Rows that fill a gap are meant to be unlike any real one.
        kept = np.random.default_rng(seed).random(ROWS) < population.carried(generated.frame)
        if not kept.any():
            return None
        generated = independent_rows(generated.frame[kept])
    return measure_fidelity(generated, real, against, population.network, seed)


def _inputs(sources: Sources, checksums: Mapping[str, str]) -> list[Input]:
    def roles() -> Iterator[tuple[str, tuple[str, int | None]]]:
        yield from ((table.name, ("published table", None)) for table in sources.tables)
        yield from ((r.name, (r.role, r.table.n_rows)) for r in sources.references)
        if sources.follow_up is not None:
            yield sources.follow_up.name, ("follow-up", len(sources.follow_up.rows))
        yield sources.biased.table.name, ("biased table", sources.biased.table.n_rows)

    known = dict(roles())
    inputs = []
    for name, checksum in checksums.items():
        role, n_rows = known.get(name, ("", None))
        inputs.append(Input(name, role, n_rows, checksum))
    return inputs
