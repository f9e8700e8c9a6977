"""The result of `distil` as a user gets it: in words, as JSON, and as a folder or an ONNX file."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgml.data.row_functions import Lookup
from kgml.data.saving import atomic_file, atomic_folder, check_file_replaceable, check_replaceable
from kgml.data.writing import write_table
from kgml.distillation.closeness import AmountCloseness, Closeness, Labels
from kgml.distillation.onnx_file import is_student_file, to_onnx
from kgml.distillation.scorecard import Scale
from kgml.errors import KgmlError
from kgml.evaluation.decisions import Decisions
from kgml.extras import extra
from kgml.model.model import Model
from kgml.model.rules import Direction
from kgml.report.decisions import decision_table
from kgml.report.pages.page import render
from kgml.report.text import SHOWN_DIGITS, aligned, amount, strict_json
from kgml.stats.intervals import Interval


def check_student_path(path: str | os.PathLike[str]) -> None:
    """Refuse a place where a student cannot go. Call it before any long work."""
    out = Path(path)
    if out.suffix.lower() == ".onnx":
        extra("onnx", "Writing an ONNX file")
        check_file_replaceable(out, is_student_file)
    elif out.suffix[1:].isalpha() and not out.is_dir():
        raise KgmlError(f"A small model is a folder or FILE.onnx, and not a {out.suffix} file.")
    else:
        check_replaceable(out, "model")


@dataclass(frozen=True, eq=False, repr=False)
class Distillation:
    """A small model, and how close it comes to the corrected one that taught it.

    Attributes:
        model: The student, which `predict`, `evaluate` and `explain` take.
        form: trees or scorecard.
        rows: How many real and generated rows taught it, and how many were held out.
        student: Its distance from the teacher.
        real_rows_only: The same, of a student that was taught no generated row.
        labels: The unbiased labelled rows behind the log losses or RMSEs, if there are any.
        threshold: Where a decision changes. None means the likeliest class.
        decisions: On the test rows, at that threshold: the student's `after`, and the
            teacher's `before`.
        scorecard: A scorecard's `column`, `value` and `points`.
        scale: How those points follow the log odds.
        directions: The spec's, which hold for every row.
        allowed: The spec's `impossible`, as 1 where a class is possible and else 0.
    """

    model: Model
    form: str
    rows: dict[str, int]
    student: Closeness | AmountCloseness
    real_rows_only: Closeness | AmountCloseness
    labels: Labels | None
    threshold: float | None
    decisions: Decisions | None
    scorecard: pd.DataFrame | None
    scale: Scale | None
    directions: tuple[Direction, ...]
    allowed: tuple[Lookup, ...]

    def to_json(self) -> dict[str, Any]:
        is_amount = self.model.is_amount
        labels = self.labels and {
            "table": self.labels.name,
            "rows": len(self.labels.frame),
            "teacher_rmse" if is_amount else "teacher_log_loss": self.labels.teacher_loss,
            "seen": self.labels.seen,
        }
        result = {
            "form": self.form,
            "classes": () if is_amount else self.model.classes,
            "columns": list(self.model.predictors),
            "monotone_in": [each.column.name for each in self.directions],
            "impossible": len(self.allowed),
            "rows": self.rows,
            "threshold": self.threshold,
            "student": asdict(self.student),
            "real_rows_only": asdict(self.real_rows_only),
            "labels": labels,
            "decisions": self.decisions and self.decisions.to_json(),
            "scale": self.scale and asdict(self.scale) | {"meaning": self._meaning(self.scale)},
        }
        return strict_json(result, SHOWN_DIGITS)

    def summary(self) -> str:
        rows, labels = self.rows, self.labels
        header = ["", "the student", "without generated rows"]
        own, without = self._cells(self.student), self._cells(self.real_rows_only)
        cells = [(name, own[name], without[name]) for name in own]
        lines = [
            f"Trained {'a scorecard' if self.scale else 'boosted trees'} (the student) to imitate "
            f"the model (the teacher) on {rows['real']:,} real rows and {rows['generated']:,} "
            f"generated ones. The two are compared on {rows['held_out']:,} other rows of the "
            "corrected table.",
            "",
            *aligned(header, cells),
            "",
            self._added(),
        ]
        if labels is not None:
            loss, theirs = "log loss", f"{labels.teacher_loss:.4f}"
            if labels.is_amount:
                loss, theirs = "RMSE", amount(labels.teacher_loss)
            lines.append(
                f"The {loss} is measured on {len(labels.frame):,} rows of {labels.name}, where the "
                f"teacher's is {theirs}."
            )
            if labels.seen:
                lines[-1] += (
                    " The teacher was fitted to these rows, so they flatter it more than the "
                    "student."
                )
        if labels is None or labels.seen:
            lines.append(
                "To compare their errors fairly, give --test FILE with unbiased labelled rows that "
                "neither has seen."
            )
        if self.directions:
            directed = ", ".join(each.column.name for each in self.directions)
            lines.append(f"The student keeps the stated direction of {directed}, for every row.")
        if self.allowed:
            lines.append("The student rules out what the spec calls impossible.")
        if self.scale is not None:
            lines.append(self._meaning(self.scale))
        for name in self.model.score_columns:
            lines.append(
                f"The student needs the score {name!r}. It gives no error for a row without one, "
                "but may badly misjudge it, so check for blanks before you score."
            )
        if labels is not None and self.decisions is not None:
            table = decision_table(self.decisions, ("the student", "the teacher"))
            lead = f"The decisions on {labels.name} (with 95% intervals):"
            lines += ["", lead, *aligned(*table, flush_left=(0, 1))]
        return "\n".join(lines)

    def _cells(self, found: Closeness | AmountCloseness) -> dict[str, str]:
        """One student's column of the table, by the names of its lines."""
        if isinstance(found, AmountCloseness):
            cells = {
                f"Mean difference in {self.model.target}": amount(found.difference),
                "99% of rows are within": amount(found.difference_99),
                "Root mean square difference": amount(found.rms_difference),
                "Mean difference in the 80% interval's ends": amount(found.quantile_difference),
            }
            if found.rmse is not None and found.rmse_change is not None:
                cells |= {"RMSE": amount(found.rmse)} | _against(found.rmse_change)
            return cells
        at = "" if self.threshold is None else f" at {self.threshold:g}"
        cells = {
            "Mean difference in probability": f"{100 * found.probability:.2f} points",
            "99% of rows are within": f"{100 * found.probability_99:.2f} points",
            f"Decisions changed{at}": f"{found.decisions_changed:.2%}",
            "Divergence from the teacher": f"{found.divergence:.5f}",
        }
        if found.log_loss_change is not None:
            cells |= {"Log loss": f"{found.log_loss:.4f}"} | _against(found.log_loss_change)
        return cells

    def _added(self) -> str:
        own, without = (
            each.rms_difference if isinstance(each, AmountCloseness) else each.divergence
            for each in (self.student, self.real_rows_only)
        )
        if without <= 0 or own > 0.95 * without:  # less is within the luck of the held rows
            return "The generated rows brought the student no closer to the teacher."
        distance = "root mean square difference" if self.model.is_amount else "divergence"
        return (
            f"The generated rows cut the student's {distance} from the teacher by "
            f"{1 - own / without:.0%}."
        )

    def _meaning(self, scale: Scale) -> str:
        model = self.model
        if len(model.classes) > 2:
            return "Add up each class's points. Its probability is in proportion to exp(total)."
        rare = f"{model.target} = {model.rarer_class}"
        if scale == Scale():
            return f"The points add up to the log odds of {rare}: p = 1 / (1 + exp(-total))."
        return (
            f"More points mean less risk of {rare}: "
            f"p = 1 / (1 + exp((total - {scale.offset:.4f}) / {-scale.factor:.4f}))."
        )

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Distillation of {self.model.target!r} into {self.form}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write FILE.onnx, or else a folder that `Model.load` reads."""
        check_student_path(path)
        if Path(path).suffix.lower() == ".onnx":
            with atomic_file(path, is_student_file) as draft:
                draft.write_bytes(to_onnx(self.model.classifier, self.allowed))
            return
        with atomic_folder(path, "model") as draft:
            self.model.write(draft)
            if self.scorecard is not None and self.scale is not None:
                write_table(self.scorecard, draft / "scorecard.csv")
                finite = np.isfinite(self.scorecard["points"])
                card = {
                    "lines": self.scorecard[finite].to_dict("records"),
                    "rules": self.scorecard[~finite].to_dict("records"),
                    "target": self.model.target,
                }
                page = render("scorecard.html", card | {"meaning": self._meaning(self.scale)})
                (draft / "scorecard.html").write_text(page, "utf-8", "xmlcharrefreplace")


def _against(change: Interval) -> dict[str, str]:
    interval = f" ({change.low:+.1%} to {change.high:+.1%})" if change.error >= 0 else ""
    return {"Against the teacher's": f"{change.value:+.1%}{interval}"}
