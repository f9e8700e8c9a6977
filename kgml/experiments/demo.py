"""The demo's two jobs on the synthetic lender, and the figures that they are judged by."""

from dataclasses import dataclass

from kgml.api import Correction, correct, evaluate
from kgml.classifiers.mix_sources import Source
from kgml.data.arrays import Array
from kgml.data.table import open_table
from kgml.experiments.demo_data import TARGET, Lending
from kgml.learning.learning import learn
from kgml.model.model import Model
from kgml.model.training import train
from kgml.stats.metrics import Metrics

_GENERATED_PER_REFERENCE_ROW = 5
_VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class DefaultRates:
    everyone: float
    self_employed: float


@dataclass(frozen=True)
class Standing:
    """A model on the holdout: its metrics, and the default rates that it expects there."""

    metrics: Metrics
    expects: DefaultRates


def train_on_loans(lending: Lending, seed: int) -> Model:
    return train(lending.loans, TARGET, seed=seed)


def train_on_mix(lending: Lending, seed: int) -> Model:
    """The paper's method: learn the BIN from the reference, generate rows, train on the mix."""
    held = round(_VALIDATION_SHARE * len(lending.reference))
    validation, reference = lending.reference.iloc[:held], lending.reference.iloc[held:]
    network = learn(reference, TARGET, seed=seed)
    generated = network.generate(_GENERATED_PER_REFERENCE_ROW * len(reference), seed=seed)
    mix = {"generated": Source(generated, generated=True), "loans": Source(lending.loans)}
    return train(mix, TARGET, network=network, validation=validation, seed=seed)


def correct_with_audit(lending: Lending, seed: int) -> Correction:
    loans = open_table(lending.loans, name="the loan book")
    audit = open_table(lending.audit, name="the audit")
    return correct(loans, target=TARGET, reference=audit, seed=seed)


def standing(model: Model, lending: Lending) -> Standing:
    evaluation = evaluate(model, lending.holdout)
    chances = evaluation.run.rows.scores.values[:, model.classes.index("yes")]
    return Standing(evaluation.metrics, _rates(chances, lending))


def true_rates(lending: Lending) -> DefaultRates:
    return _rates((lending.holdout[TARGET] == "yes").to_numpy(), lending)


def _rates(defaults: Array, lending: Lending) -> DefaultRates:
    self_employed = (lending.holdout["employment"] == "self-employed").to_numpy()
    return DefaultRates(float(defaults.mean()), float(defaults[self_employed].mean()))
