"""The learner behind `correct`: one net, or an ensemble where the table is small."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.classifiers.logistic import Logistic, LogisticLearner
from kgml.classifiers.mix import Mix
from kgml.classifiers.mix_sources import OpenSource, Source
from kgml.classifiers.protocol import Classifier, HeldRows, predicted
from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.classifier import Wbdf
from kgml.classifiers.wbdf.ensemble import Ensemble
from kgml.classifiers.wbdf.training.fitting import WbdfLearner, workers_for
from kgml.classifiers.wbdf.world import joined_world
from kgml.data.arrays import Floats
from kgml.data.roles import Roles
from kgml.data.target import Amount
from kgml.stats.softmax import log_normalised, of_own_class

# The noise of a net falls as its rows grow, and the cost of more nets rises.
_NETS, _FEW_ROWS = 3, 10_000
_MANY_ROWS = 25_000  # from here one net is steady by itself
# The held-out log loss that is given up for the simpler fit: about what another seed changes.
_TOLERANCE = 0.003
# In nats: a net looks better on its held-out rows by about so much, since they chose its epoch, its
# parts' sharpness and its gate. As in Akaike's criterion, each free number is worth about one.
_OPTIMISM = 3.0
_WEIGHTS = np.linspace(0.1, 1, 19)


@dataclass(frozen=True)
class WbdfEnsembleLearner:
    """WBDF, as an ensemble where the table is small."""

    settings: Settings
    device: str = "auto"

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Classifier:
        with joined_world(self.device) as world, workers_for(self.settings, sources, world) as own:
            learner = WbdfLearner(self.settings, self.device, warns_of_rows=False, workers=own)
            return self._fit(learner, sources, roles, classes, seed)

    def _fit(
        self,
        learner: WbdfLearner,
        sources: Mapping[str, Source],
        roles: Roles,
        classes: Sequence[object],
        seed: int,
    ) -> Classifier:
        whole = Mix.open(sources, roles, holds_out=False, seed=seed)
        if len(whole.sample) > _MANY_ROWS:
            return learner.fit(sources, roles, classes, seed)
        seeds = [seed]
        if len(whole.sample) <= _FEW_ROWS:
            seeds += np.random.SeedSequence(seed).generate_state(_NETS - 1).tolist()
        nets, plain, losses = [], [], np.zeros(len(_WEIGHTS))
        for own in seeds:
            nets.append(learner.fit(sources, roles, classes, own))
            mix = Mix.open(sources, roles, seed=own)
            plain.append(_without_held_rows(mix, classes))
            if nets[-1].schema.is_amount:
                losses += _held_out_errors(nets[-1], plain[-1])
            else:
                losses += _held_out_losses(nets[-1], plain[-1], mix)
        weight = round(float(_WEIGHTS[np.argmax(losses <= (1 + _TOLERANCE) * losses.min())]), 2)
        if nets[0].schema.is_amount:
            held = [_blended(net, own, weight) for net, own in zip(nets, plain, strict=True)]
            for net in nets:
                net.record.held_rows = None
            nets[0].record.held_rows = HeldRows.joined(held)
        return Ensemble(tuple(nets), LogisticLearner().fit(sources, roles, classes, seed), weight)


def _without_held_rows(mix: Mix, classes: Sequence[object]) -> Logistic:
    """The regression, fitted to the rows that a net of this mix trained on."""
    training = {
        name: replace(each.source, table=each.table, weight=_unless_held(each))
        for name, each in mix.sources.items()
    }
    return LogisticLearner().fit(training, mix.roles, classes, seed=0)


def _blended(net: Wbdf, regression: Logistic, weight: float) -> HeldRows:
    held = net.record.held_rows
    assert held is not None
    plain = predicted(regression, held.frame)
    return replace(held, predictions=weight * held.predictions + (1 - weight) * plain)


def _held_out_errors(net: Wbdf, regression: Logistic) -> Floats:
    """For each weight: half the squared errors of an amount, in nats."""
    own, plain = _blended(net, regression, 1), _blended(net, regression, 0)
    target = Amount.of(net.schema.target_column)
    predictions = np.outer(own.predictions, _WEIGHTS) + np.outer(plain.predictions, 1 - _WEIGHTS)
    squares = own.weights @ (target.outcomes(own.frame) - predictions) ** 2
    nats = np.count_nonzero(own.weights) / 2 * squares / (squares.min() or 1)
    return np.asarray(nats + _OPTIMISM * _WEIGHTS)


def _held_out_losses(net: Wbdf, regression: Logistic, mix: Mix) -> Floats:
    """For each weight: the log loss on the rows that the net held out."""
    losses = _OPTIMISM * _WEIGHTS
    for each in mix.sources.values():
        rows = each.validation_rows().reindex(columns=mix.first.columns)
        labels, offsets = (
            net.schema.target_column.encode(rows[mix.roles.target]),
            each.offsets(rows, len(net.schema.classes)),
        )
        own, plain = net.log_probs(rows), regression.log_probs(rows)
        counts = each.weights(rows) / each.weights(each.sample).mean()
        for place, weight in enumerate(_WEIGHTS):
            log_probs = log_normalised(weight * own + (1 - weight) * plain + offsets)
            losses[place] -= counts @ of_own_class(log_probs, labels)
    return losses


def _unless_held(source: OpenSource) -> Callable[[pd.DataFrame], Floats]:
    own = source.source.weight
    return lambda rows: ~source.validates(rows) * (1.0 if own is None else own(rows))
