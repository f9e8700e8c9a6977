"""What the report of an amount's correction shows in place of the classes' sections."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kgml.correction.result import CorrectionRun
from kgml.correction.verdict import CORRECTED, UNCORRECTED, HeldOut
from kgml.data.phrases import state_label
from kgml.estimation.figure import Figure
from kgml.report.figure_tables import Form
from kgml.report.verdict import basis_of, errors_form

_COVERAGES = (0.5, 0.8, 0.95)


def distribution_json(run: CorrectionRun) -> dict[str, Any] | None:
    """The amount's shares by band and its quantiles: in the table, and as each model has them."""
    found = run.distribution
    if found is None:
        return None
    labels = [state_label(found.bands, band) for band in range(found.bands.n_states)]
    return {
        "bands": labels,
        "shares": found.shares,
        "at": found.LEVELS,
        "quantiles": found.quantiles,
    }


def amount_section(run: CorrectionRun, mean: Figure) -> dict[str, Any]:
    """What the templates `amount.html` and `amount-methods.html` show."""
    assert run.mean is not None
    verdict, held_out = run.verdict, run.held_out
    section = {
        "mean": asdict(run.mean),
        "form": Form.of(mean).spec,
        "distribution": distribution_json(run),
        "results": None,
    }
    if held_out is not None:
        section["results"] = {
            "basis": basis_of(held_out),
            "form": errors_form(verdict),
            "methods": [
                asdict(score) for score in sorted(verdict.scores, key=lambda s: s.log_loss)
            ],
            "subgroups": [asdict(group) for group in verdict.subgroups],
            "coverage": [_coverage(held_out, level) for level in _COVERAGES],
        }
    return section


def _coverage(held_out: HeldOut, level: float) -> dict[str, float]:
    """The share of the rows inside each model's central interval of this `level`."""
    found, amounts = {"level": level}, held_out.amounts
    for name in (UNCORRECTED, CORRECTED):
        low, high = held_out.distributions(name).quantiles([(1 - level) / 2, (1 + level) / 2]).T
        found[name] = float(
            np.average((low <= amounts) & (amounts <= high), weights=held_out.rows.weights)
        )
    return found
