"""Students of the default model on the suite's labelled cases, and the speed of their ONNX files.

    python benchmarks/distilling.py [--biases real] [--form scorecard]

It prints a Markdown table. Log losses are on the suite's test rows, which neither model has seen.
Speeds are the teacher's CPU time over onnxruntime's, each on one thread and from a loaded model.
`--cache` is as in correction.py.
"""

import argparse
import logging
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pandas as pd
from correction import CachedTrainer, print_row
from threadpoolctl import threadpool_limits

import kgml
from kgml.api import Correction
from kgml.correction import correcting
from suite import cases

BATCH = 10_000


def teacher_for(case: cases.Case, weight: str | None, cache: Path) -> Correction:
    """Test rows serve the verdict alone, and a few of them save its cross-fitting."""
    with patch.object(correcting, "Trainer", partial(CachedTrainer, folder=cache)):
        roles = kgml.Roles(case.target, weight=weight)
        return kgml.correct(
            case.biased, target=roles, reference=case.labelled(), test=case.test.head(500)
        )


def seconds(work: Callable[[], object], times: int) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=times))


def onnx_figures(path: Path, student: kgml.Model, teacher: kgml.Model, rows: pd.DataFrame) -> dict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {
        each.name: rows[[each.name]].astype("string").to_numpy(object, na_value="")
        if "string" in each.type
        else rows[[each.name]].to_numpy(np.float32)
        for each in session.get_inputs()
    }

    def speed_up(n: int, times: int) -> float:
        run = partial(session.run, None, {name: cells[:n] for name, cells in feed.items()})
        return seconds(partial(teacher.predict_proba, rows[:n]), times) / seconds(run, times)

    return {
        "kB": path.stat().st_size / 1000,
        "one row": speed_up(1, times=15),
        "batch": speed_up(BATCH, times=2),
        "from predict": np.abs(session.run(None, feed)[0] - student.predict_proba(rows)).max(),
    }


def measure(case: cases.Case, form: str, cache: Path, scratch: Path) -> dict[str, float]:
    weight = "weight" if "weight" in case.reference else None
    teacher = teacher_for(case, weight, cache)
    found = kgml.distil(teacher, form=form, test=case.test, weight=weight)
    found.save(path := scratch / "student.onnx")
    batch = case.test.sample(BATCH, replace=len(case.test) < BATCH, random_state=0)
    return {
        "classes": len(found.model.classes),
        "teacher": found.labels.teacher_loss,
        "student": found.student.log_loss_change.value,
        "real rows only": found.real_rows_only.log_loss_change.value,
        **onnx_figures(path, found.model, teacher.model, batch),
    }


def show(name: str, figures: pd.Series) -> None:
    forms = (".0f", ".4f", "+.2%", "+.2%", ",.0f", ",.0f", ".1f", ".0e")
    print_row(name, *map(format, figures, forms))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    cases.add_biases_option(parser)
    parser.add_argument("--cases", nargs="+", help="default: all")
    parser.add_argument("--form", choices=["trees", "scorecard"], default="trees")
    parser.add_argument("--cache", type=Path)
    args = parser.parse_args()

    logging.disable(logging.WARNING)
    known, rows = cases.BIASES[args.biases], []
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name in args.cases or known:
            cache = (args.cache or Path(folder)) / f"{name}-0"
            rows.append(pd.Series(measure(known[name](0), args.form, cache, Path(folder))))
            if len(rows) == 1:
                print_row("case", *rows[0].index, header=True)
            show(name, rows[-1])
    show("mean", pd.DataFrame(rows).mean())


if __name__ == "__main__":
    main()
