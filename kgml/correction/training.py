"""Train the classifier without the reference rows that will tune and judge its correction."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kgml.classifiers.amounts import AmountLearner
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import Classifier, Learner, Supplied
from kgml.data.arrays import Ints
from kgml.diagnosis.terms import Selection
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.overlap import Matcher
from kgml.sources.references import FEWEST_ROWS, Reference
from kgml.sources.sample import Sample
from kgml.stats.design import cluster_codes
from kgml.weighting.selection_model import SelectionModel

logger = logging.getLogger(__name__)

CALIBRATION_ROWS = 5000  # a longer reference has enough rows beyond these to train on
_FEWEST_TO_TRAIN_ON = 1000
_MOST_WEIGHT = 20.0  # of a biased row beside a reference's, which has the rarer kinds itself
# The most of the biased rows that training can spare for being in the reference, or in its groups.
_MOST_TWINS = 0.15
_MOST_COMPANIONS = 0.5


@dataclass(frozen=True, eq=False)
class Holdout:
    """The labelled reference, split by what its rows are for."""

    source: str
    calibration: Sample  # they fit the stack, and judge it by cross-fitting
    surplus: Sample | None  # they train the classifier beside the biased rows
    withheld: Ints  # positions of biased rows that are calibration rows too, or in their groups
    unseen: bool = True  # False if too many would have had to be withheld


def hold_out(
    audit: Reference, biased: BiasedTable, spared: Sample | None, rng: np.random.Generator
) -> Holdout:
    """`spared` are biased rows that are among the audit's, beside a follow-up."""
    rows, group = audit.rows, biased.layout.roles.group
    if spared is not None and group in rows.frame.columns:
        # These rows come from several tables, and a group that spans them must stay in one fold.
        strata = rows.frame.get(biased.layout.roles.strata)
        rows = replace(rows, clusters=cluster_codes(rows.frame[group], strata), strata=None)
    wanted = CALIBRATION_ROWS if len(rows) > CALIBRATION_ROWS + _FEWEST_TO_TRAIN_ON else len(rows)
    if audit.overlap:
        most = _MOST_TWINS * biased.n_labelled / audit.overlap.excess
        wanted = min(wanted, max(int(most), 30))
    order = rng.permutation(rows.clusters.max() + 1)
    ends = np.cumsum(np.bincount(order[rows.clusters]))
    chosen = order[rows.clusters] <= max(np.searchsorted(ends, wanted), FEWEST_ROWS)
    calibration, surplus = rows[chosen], None if chosen.all() else rows[~chosen]

    matcher = Matcher(biased.table, biased.layout, calibration.frame)
    twins = matcher.twins(calibration.frame) if audit.overlap else np.empty(0, dtype=int)
    if spared is not None:
        twins = np.union1d(twins, spared.frame.index)
    nested = calibration.frame if audit.strata is None else calibration.frame.join(audit.strata)
    withheld = np.union1d(twins, matcher.companions(nested))
    if len(withheld) > _MOST_COMPANIONS * biased.n_labelled:
        logger.warning(
            "Most rows of %s share a group with %s, and they are too many to keep out of training. "
            "Only --test FILE can give a verdict.",
            biased.table.name,
            audit.name,
        )
        return Holdout(audit.name, calibration, surplus, twins, unseen=False)
    if len(withheld) and spared is None:
        logger.info(
            "%s biased rows are also in %s, or in one of its groups. The classifier trains without "
            "them, so that the verdict is on unseen rows; the weights and the corrected table "
            "keep them.",
            f"{len(withheld):,}",
            audit.name,
        )
    source = audit.name if spared is None else f"{audit.name} and {biased.name}"
    return Holdout(source, calibration, surplus, withheld)


@dataclass(frozen=True)
class Trainer:
    learner: Learner
    biased: BiasedTable
    seed: int
    tested: Ints = field(default_factory=lambda: np.empty(0, dtype=int))  # as in `TestRows.seen`

    def withheld(self, holdout: Holdout | None) -> Ints:
        """The positions of the biased rows that a verdict scores, or that are in their groups."""
        return self.tested if holdout is None else np.union1d(self.tested, holdout.withheld)

    def without_withheld(self, rows: Sample, holdout: Holdout | None) -> Sample:
        """Those of the biased `rows` that a method may learn from before a verdict scores it."""
        return rows[~rows.frame.index.isin(self.withheld(holdout))]

    def uncorrected(self, holdout: Holdout | None) -> Classifier:
        frame, predictors = self.biased.rows.frame, self.biased.layout.predictors
        varied = [name for name in predictors if frame[name].nunique(dropna=False) > 1]
        used = predictors if isinstance(self.learner, Supplied) else varied
        return self._train({"biased": self._source(holdout)}, used)

    def pooled(self, holdout: Holdout, selection: Selection) -> Classifier:
        """On the biased rows with log s as an offset, and on the reference's surplus without."""
        assert holdout.surplus is not None
        surplus, weights = holdout.surplus.frame.reset_index(drop=True), holdout.surplus.weights
        biased = replace(self._source(holdout), share=self.biased.n_labelled)
        sources = {
            "biased": self._undoing(selection, biased),
            "reference": Source(surplus, len(surplus), weight=lambda frame: weights[frame.index]),
        }
        return self._train(sources, self.biased.layout.predictors)

    def _undoing(self, selection: Selection, source: Source) -> Source:
        """A regression takes no offset, so an amount's rows are weighted by 1 / s."""
        layout, own = self.biased.layout, source.weight
        if not layout.is_amount:
            return replace(source, offset=lambda frame: -selection.log_weights(frame))
        factors = SelectionModel.of_lookups(selection.lookups(), layout.target).capped(_MOST_WEIGHT)
        return replace(source, weight=lambda frame: factors(frame) * (own(frame) if own else 1))

    def _source(self, holdout: Holdout | None) -> Source:
        withheld = self.withheld(holdout)
        if not len(withheld):
            return Source(self.biased.table)
        return Source(self.biased.table, weight=lambda frame: 1.0 - frame.index.isin(withheld))

    def _train(self, sources: Mapping[str, Source], used: Sequence[str]) -> Classifier:
        roles, columns = self.biased.layout.roles, self.biased.table.columns
        weight, group = (name if name in columns else None for name in (roles.weight, roles.group))
        spoken_for = {*used, roles.target, weight, group, roles.strata, *roles.not_predictors}
        roles = replace(
            roles,
            weight=weight,
            group=group,
            strata=roles.strata if roles.strata in columns else None,
            keep=tuple(used),
            ignore=tuple(name for name in columns if name not in spoken_for),
            categorical=tuple(name for name in roles.categorical if name in spoken_for),
            numeric=tuple(name for name in roles.numeric if name in spoken_for),
        )
        layout = self.biased.layout
        if layout.is_amount:
            return AmountLearner(self.learner, layout.grid).fit(sources, roles, (), self.seed)
        return self.learner.fit(sources, roles, layout.target.states, self.seed)
