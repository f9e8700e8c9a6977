"""The report of `evaluate --report`: a model on labelled rows, with what is known of its making."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.data.table import Table
from kgml.evaluation.labelled import OnRows
from kgml.model.model import Model
from kgml.report import model_summary
from kgml.report.contents import Contents, Input, ModelDescription
from kgml.report.decisions import worded_decisions
from kgml.report.evaluation import Evaluation
from kgml.report.pages import page
from kgml.report.results import Scored, compare, subgroup_columns
from kgml.study.comparison import compare_models
from kgml.study.study import Study
from kgml.study.training_data import TrainingData
from kgml.study.workspace import Workspace

_FROM_THE_CORRECTION = ("selection", "class_shares", "shift", "fidelity", "notes")


def check_report_path(path: Path, here: Workspace) -> None:
    page.check_report_path(path)
    for output in (path, path.with_suffix(".json")):
        here.refuse_input(output)


def write_evaluation_report(
    path: Path,
    here: Workspace,
    folder: Path,
    table: Table,
    judge: Callable[[Path], OnRows],
    result: Evaluation,
) -> None:
    """`judge` evaluates a model's folder on `table`. A study's other models stand beside it."""
    model, own, seed = Model.load(folder), judge(folder), result.run.seed
    by = [name for names in own.breakdowns for name in names]
    table = model.open(table)
    data = TrainingData.find(model, folder, here, table, own, seed)
    shift = data.shift()

    evaluations, main, baseline = _contenders(here, folder, judge)
    scored = {
        name: Scored(
            found.scores.values,
            found.scores.classes,
            found.scores.truth,
            found.design,
        )
        for name, found in evaluations.items()
        if found.scores.columns.index.equals(own.scores.columns.index)
    }
    named = [*map(table.column, by), *filter(None, map(table.find, data.roles.not_predictors))]
    ranked = model.predictors if shift is None else [column["name"] for column in shift["columns"]]
    others = (model.predictors[name] for name in ranked if name in model.predictors)
    columns = subgroup_columns(named, others)
    rows = own.scores.columns.index
    values = pd.concat(chunk.loc[chunk.index.isin(rows), columns] for chunk in table.chunks())
    basis = f"on {own.metrics.rows:,} rows of {table.name}"
    if baseline not in scored or (set(model.about["sources"]) == {"biased"} and not model.steps):
        baseline = None  # one model of the biased rows is no correction of another
    results = compare(scored, main, baseline, values, basis)

    wrong = model_summary.what_was_wrong(model, shift, data.removal)
    summary = model_summary.summary(model, results, own.table.trained_share, wrong)
    inputs = [*data.inputs(), Input(table.name, "evaluation", table.n_rows, table.checksum)]
    inputs[-1:-1] = [
        Input(name, "knowledge for the evaluation", None, checksum)
        for name, checksum in result.run.inputs.items()
        if name != table.name
    ]
    decisions = own.decisions(evaluations[baseline] if baseline else None, result.run.cut_offs)
    findings = Contents(
        summary,
        ModelDescription.of(model, seed),
        inputs,
        seed,
        shift=shift,
        fidelity=data.fidelity(),
        results=results,
        decisions=None if decisions is None else worded_decisions(decisions),
        validation=result.validation(),
    ).to_json()
    page.write_report(_with_correction(findings, page.read_report(folder / "report.html")), path)


def _with_correction(findings: dict[str, Any], earlier: dict[str, Any] | None) -> dict[str, Any]:
    """A model from `correct` has a report in its folder, which knows the data better."""
    if earlier is None or earlier["format_version"] != findings["format_version"]:
        return findings
    diagnosed = {key: earlier["summary"].get(key, []) for key in ("wrong", "done", "conflicts")}
    made_from = [each for each in earlier["inputs"] if "evaluation" not in each["role"]]
    judged_by = [each for each in findings["inputs"] if "evaluation" in each["role"]]
    return findings | {
        **{key: earlier[key] for key in _FROM_THE_CORRECTION},
        "summary": findings["summary"] | diagnosed,
        "inputs": [*made_from, *judged_by],
        "model": earlier["model"],
    }


def _contenders(
    here: Workspace, folder: Path, judge: Callable[[Path], OnRows]
) -> tuple[dict[str, OnRows], str, str | None]:
    """Evaluations by name, the name of the model in `folder`, and that of its baseline."""
    main, evaluations, baseline = folder.resolve().name, {}, None
    if isinstance(here, Study):
        names = {path.resolve(): name for name, path in here.models().items()}
        main, comparison = names.get(folder.resolve(), main), compare_models(here, judge)
        evaluations = comparison.evaluations
        baseline = comparison.baselines.get(main) if folder.resolve() in names else None
    if (folder / "uncorrected").is_dir():
        baseline = f"{main}, uncorrected"
        evaluations[baseline] = judge(folder / "uncorrected")
    return evaluations | {main: judge(folder)}, main, baseline
