"""`correct` on the suite's biased tables, and what each part of it contributes.

    python benchmarks/correction.py suite        # each kind of knowledge, beside LightGBM
    python benchmarks/correction.py components   # the stack, less each component
    python benchmarks/correction.py guesses      # false guesses at selection on the outcome

Each prints a Markdown table. The kinds of a case share one uncorrected classifier, the very one
that `correct` trains; `--cache DIR` keeps it between runs, and must be emptied when the training
code changes.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

import kgml
from kgml.classifiers.kinds import make_learner
from kgml.classifiers.protocol import Classifier
from kgml.correction.procedure import fit_correction
from kgml.correction.steps.stacking import COMPONENTS
from kgml.correction.training import Holdout, Trainer, hold_out
from kgml.diagnosis.diagnosing import examine
from kgml.sources.gathering import Given, gather
from suite import cases, rivals, scoring
from suite.cases import Case, weights

KINDS = ("labelled", "marginals", "unlabelled", "expert")


@dataclass(frozen=True)
class CachedTrainer(Trainer):
    folder: Path = field(kw_only=True)

    def uncorrected(self, holdout: Holdout | None) -> Classifier:
        withheld = len(self.withheld(holdout))
        path = self.folder / f"{self.biased.layout.n_classes}-classes-{withheld}-withheld"
        if not path.exists():
            kgml.Model(super().uncorrected(holdout)).save(path)
        return kgml.Model.load(path).classifier


@dataclass(frozen=True)
class Bench:
    """One case of the suite."""

    name: str
    case: Case
    folder: Path

    def given(self, kind: str) -> Given:
        if kind == "expert":
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "facts.yaml").write_text(self.case.spec())
            return Given(spec=self.folder / "facts.yaml")
        knowledge = getattr(self.case, kind)()
        return Given(marginals=knowledge) if kind == "marginals" else Given(reference=knowledge)

    def fitter(self, kind: str) -> Callable[[Collection[str]], kgml.Model]:
        """From the stack's components to the model that `correct` gives, without its verdict."""
        weighted = kind.endswith("labelled") and "weight" in self.case.reference
        roles = kgml.Roles(self.case.target, weight="weight" if weighted else None)
        sources = gather(self.case.biased, roles, self.given(kind), 0)
        stages, audit = examine(sources, np.random.default_rng(0)), sources.calibration
        trainer = CachedTrainer(make_learner(), sources.biased, 0, folder=self.folder)

        def fit(use: Collection[str]) -> kgml.Model:
            rng = np.random.default_rng([0, 1])
            holdout = audit and hold_out(audit, sources.biased, None, rng)
            uncorrected = kgml.Model(trainer.uncorrected(holdout))
            return fit_correction(sources, stages, holdout, uncorrected, trainer, rng, use).model

        return fit

    def score(self, model: kgml.Model) -> dict[str, float]:
        chances = pd.DataFrame(model.predict_proba(self.case.test), columns=map(str, model.classes))
        wanted = [str(label) for label in rivals.classes(self.case)]
        laid_out = chances.reindex(columns=wanted, fill_value=0.0).to_numpy()
        return scoring.score(self.case, lambda _: laid_out)


def suite_figures(benches: Iterator[Bench], kinds: list[str]) -> None:
    results: dict[str, dict[str, pd.DataFrame]] = {kind: {} for kind in kinds}
    print_row("case", "knowledge", "uncorrected", "corrected", "best rival", header=True)
    for bench in benches:
        for kind in filter(bench.case.offers, kinds):
            scores, model = scoring.rival_scores(bench.case, kind), bench.fitter(kind)(COMPONENTS)
            rival, before = scores.log_loss.drop("oracle").min(), kgml.Model(model.classifier)
            scores.loc["kgml"] = bench.score(model)
            results[kind][bench.name] = scores
            losses = bench.score(before)["log_loss"], scores.log_loss["kgml"], rival
            print_row(bench.name, kind, *losses)
    print()
    for kind in filter(results.get, kinds):
        print(scoring.summary(pd.concat(results[kind]), kind))


def components(bench: Bench) -> dict[str, float]:
    """Test log losses, over that of the careful rival."""
    fit, careful = bench.fitter("labelled"), scoring.score(bench.case, rivals.careful)["log_loss"]
    uses = {"all": COMPONENTS, "none": ()}
    uses |= {f"less {name}": set(COMPONENTS) - {name} for name in COMPONENTS}
    return {label: bench.score(fit(use))["log_loss"] / careful for label, use in uses.items()}


def guesses(bench: Bench) -> dict[str, int]:
    """Draws in which `diagnose` names the outcome, where selection used the other columns alone.

    The population's rows are thinned by a smooth and by a tangled function of those columns, each
    fitted to what tells the case's two tables apart.
    """
    case = bench.case
    rows = case.population.head(12_000)
    both = pd.concat([case.biased.head(12_000), rows], ignore_index=True)
    inputs = pd.get_dummies(rivals.features(case, both)).rank(pct=True).fillna(0.5).to_numpy(float)
    is_biased = np.arange(len(both)) < len(both) - len(rows)
    worth = np.append(np.ones(is_biased.sum()), weights(rows))
    found = {"draws": 3}
    for form, depth in (("smooth", 1), ("tangled", 6)):
        trees = HistGradientBoostingRegressor(max_depth=depth, random_state=0)
        score = trees.fit(inputs, is_biased, worth).predict(inputs[~is_biased])
        found[form] = 0
        for seed in range(found["draws"]):
            rng = np.random.default_rng(seed)
            chance = expit((1 + seed / 2) * (score - score.mean()) / score.std())
            pool = rng.random(len(rows)) < 0.6
            plain = rows.drop(columns="weight", errors="ignore")
            biased = plain[pool & (rng.random(len(rows)) < chance)]
            others = plain[~pool].drop(columns=case.target)
            said = kgml.diagnose(biased, target=case.target, reference=others)
            found[form] += any(finding.guess for finding in said.findings)
    return found


def tabulate(benches: Iterator[Bench], measure: Callable[[Bench], dict[str, Any]]) -> None:
    rows = []
    for bench in benches:
        rows.append(measure(bench))
        if len(rows) == 1:
            print_row("case", *rows[0], header=True)
        print_row(bench.name, *rows[-1].values())
    if measure is guesses:
        print_row("all", *pd.DataFrame(rows).sum())
    else:
        print_row("geometric mean", *np.exp(np.log(pd.DataFrame(rows)).mean()))


def print_row(*cells: object, header: bool = False) -> None:
    shown = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|" + ("\n|" + " --- |" * len(cells)) * header, flush=True)


def main() -> None:
    measures = {measure.__name__: measure for measure in (components, guesses)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["suite", *measures])
    cases.add_biases_option(parser)
    parser.add_argument("--cases", nargs="+", help="default: all")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, help="for `suite`; default: all")
    parser.add_argument("--seed", type=int, default=0, help="of the suite's splits")
    parser.add_argument("--cache", type=Path)
    args = parser.parse_args()
    if args.kinds and args.what != "suite":
        parser.error("--kinds applies to `suite` only")

    logging.disable(logging.WARNING)
    known = cases.BIASES[args.biases]
    with tempfile.TemporaryDirectory() as scratch:
        cache, seed = args.cache or Path(scratch), args.seed
        benches = (
            Bench(name, known[name](seed), cache / f"{name}-{seed}") for name in args.cases or known
        )
        if args.what == "suite":
            suite_figures(benches, args.kinds or list(KINDS))
        else:
            tabulate(benches, measures[args.what])


if __name__ == "__main__":
    main()
