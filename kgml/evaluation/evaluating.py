"""`evaluate`: a model on a table's labelled rows, on the population behind them, and its drift."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kgml.data.columns import Numeric
from kgml.data.declared_weights import weight_of
from kgml.data.roles import Roles
from kgml.data.subgroups import cells
from kgml.data.table import Table
from kgml.errors import KgmlError
from kgml.estimation.estimator import Estimator
from kgml.estimation.figure import Assumption
from kgml.estimation.grounds import assumptions_for
from kgml.estimation.statistics import Statistics, named_columns
from kgml.estimation.survey import Survey
from kgml.evaluation.batch import expected, expected_amounts
from kgml.evaluation.drift import Batch, Drift, profile_of
from kgml.evaluation.figures import DomainJoints, Performance
from kgml.evaluation.labelled import OnRows, rule_of
from kgml.evaluation.population import OnPopulation
from kgml.evaluation.scorer import Scorer
from kgml.evaluation.scores import DesignColumns, ScoredTable, note_unscored, score_table
from kgml.model.profile import Profile
from kgml.sources.biased import MAX_CLASSES
from kgml.sources.gathering import FEWEST_ROWS, Given
from kgml.stats.design import Design
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import Forecasts

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PopulationRun:
    """The `estimator` is None for a batch, whose figures are the model's own expectations."""

    whole: DomainJoints
    overall: Performance
    by: dict[str, dict[str, Performance]]
    estimator: Estimator | None

    @property
    def assumed_breakdowns(self) -> list[str]:
        """Those of which no group is measured."""
        bases = {name: {own.basis for own in levels.values()} for name, levels in self.by.items()}
        return [name for name, own in bases.items() if "measured" not in own]

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        """Of an estimator's figures."""
        assert self.estimator is not None
        shares = [float(joint.unverified_share[0]) for joint in self.whole.measured]
        known = self.estimator.sources.layout.known
        columns = [n for text in self.assumed_breakdowns for n in _names_in(text, known)]
        is_assumed = self.overall.basis == "assumed"
        return tuple(
            assumptions_for(self.estimator, is_assumed, columns, max(shares, default=None))
        )


def _names_in(breakdown: str, columns: Collection[str]) -> list[str]:
    return [breakdown] if breakdown in columns else breakdown.split(",")


@dataclass(frozen=True, eq=False)
class EvaluationRun:
    """The numbers behind a user's `Evaluation`. `drift` is None without a kgml model."""

    rows: OnRows
    columns: DesignColumns
    cut_offs: Sequence[float]
    seed: int
    table: Table
    population: PopulationRun | None = None
    drift: Drift | None = None
    drift_by: dict[str, dict[str, Drift]] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, str]:
        """Each one's checksum."""
        estimator = self.population and self.population.estimator
        return (
            dict(estimator.sources.checksums)
            if estimator
            else {self.table.name: self.table.checksum}
        )


def evaluate(
    scorer: Scorer,
    table: Table,
    roles: Roles,
    given: Given,
    by: Sequence[str],
    cut_offs: Sequence[float],
    seed: int,
) -> EvaluationRun:
    table = scorer.open(table)
    _check_cut_offs(scorer, cut_offs)
    breakdowns = list(dict.fromkeys(named_columns(table, "--by", text) for text in by))
    columns = _design_columns(table, roles, given)
    profile = None if scorer.model is None else profile_of(scorer.model)
    kept = [*(name for names in breakdowns for name in names), *columns.names]
    scored = score_table(scorer, table, kept, seed, None if profile is None else profile.columns)
    rows = OnRows(scorer, scored, columns.design(scored.labelled.columns, table.name), breakdowns)
    run = EvaluationRun(rows, columns, cut_offs, seed, table)
    try:
        design = columns.design(scored.batch.columns, table.name)
        if profile is not None:
            run = _with_drift(run, profile, design)
        if not given.is_empty or (scored.n_unlabelled and _can_be_weighted(scored)):
            return replace(run, population=_with_knowledge(run, roles, given))
        if scored.n_unlabelled:
            return replace(run, population=_of_a_batch(run, profile, design))
    except KgmlError as error:
        # Nobody asked for the population, so its troubles do not hold back the rows' figures.
        if not given.is_empty or not len(scored.labelled):
            raise
        logger.warning("The figures are for the labelled rows alone. %s", error)
    return run


def _check_cut_offs(scorer: Scorer, cut_offs: Sequence[float]) -> None:
    if cut_offs and scorer.kind == "amounts":
        raise KgmlError(
            f"--threshold is a cut-off on the probability of a class, and {scorer.target.name!r} "
            "is an amount. Leave it out."
        )
    for cut_off in cut_offs:
        is_number = isinstance(cut_off, int | float) and np.isfinite(cut_off)
        if not is_number or (scorer.kind == "probabilities" and not 0 < cut_off < 1):
            wanted = "a chance between 0 and 1" if scorer.kind == "probabilities" else "a number"
            raise KgmlError(f"--threshold is {cut_off!r}. Give {wanted}.")


def _design_columns(table: Table, roles: Roles, given: Given) -> DesignColumns:
    """With knowledge, they may be in a reference alone."""
    find = table.column if given.is_empty else table.find
    for name in (*roles.ignore, *roles.insisted):
        find(name)
    weight, group, strata = (
        find(x) if x else None for x in (roles.weight, roles.group, roles.strata)
    )
    others = [*filter(None, [group, strata]), *roles.ignore]
    return DesignColumns(weight_of(table, weight, others), group, strata)


def _can_be_weighted(scored: ScoredTable) -> bool:
    """Whether the labelled rows are enough to stand for the others."""
    labelled = scored.labelled
    if len(labelled) < FEWEST_ROWS:
        return False
    n_values = len(np.unique(labelled.truth))
    return n_values >= 2 and (n_values <= MAX_CLASSES or not labelled.classes)


def _performance(
    run: EvaluationRun,
    whole: DomainJoints,
    by: dict[str, DomainJoints],
    estimator: Estimator | None,
) -> PopulationRun:
    rule, cut_offs, joint = rule_of(run.rows.scorer), run.cut_offs, whole.main
    if rule is not None and not cut_offs:
        cut_offs = rule.cut_offs(joint.forecasts, joint.population.weights)
    (overall,) = whole.performance(rule, cut_offs).values()
    groups = {name: each.performance(rule, cut_offs) for name, each in by.items()}
    return PopulationRun(whole, overall, groups, estimator)


# With labelled rows to weight


def _with_knowledge(run: EvaluationRun, roles: Roles, given: Given) -> PopulationRun:
    scorer, breakdowns, table, seed = run.rows.scorer, run.rows.breakdowns, run.table, run.seed
    if not len(run.rows.scores):
        raise KgmlError(
            f"No row of {table.name} has a value for {scorer.target.name!r}, so there is nothing "
            "to weight to the knowledge. Give labelled rows as DATA, and this table as --reference."
        )
    target = table.column(scorer.target.name)
    survey = Survey.read(
        table, _roles(scorer, table, roles), [target], given, seed, None, None, None
    )
    estimator = survey.for_statistics(Statistics(by=breakdowns)).main_estimator
    _check_scores(scorer, estimator)
    found = OnPopulation(estimator, scorer)
    by = {",".join(names): found.breakdown(names) for names in breakdowns}
    return _performance(run, found.breakdown(), by, estimator)


def _roles(scorer: Scorer, table: Table, roles: Roles) -> Roles:
    """What the scorer reads describes the rows too. What a model's table left out stays out."""
    reads = {**scorer.reads, table.column(scorer.target.name): scorer.target}
    numbers = [name for name, column in reads.items() if isinstance(column, Numeric)]
    ignored = () if scorer.model is None else scorer.model.about["roles"]["ignore"]
    asked = set(map(table.find, (*roles.insisted, *roles.set_aside))) | set(reads)
    return replace(
        roles,
        ignore=(*roles.ignore, *(x for x in map(table.find, ignored) if x and x not in asked)),
        keep=(*roles.keep, *scorer.reads),
        numeric=(*roles.numeric, *numbers),
        categorical=(*roles.categorical, *(name for name in reads if name not in numbers)),
    )


def _check_scores(scorer: Scorer, estimator: Estimator) -> None:
    """A column of scores is in every table of rows. A model may find other columns absent."""
    if not scorer.is_columns:
        return
    sources, names = estimator.sources, list(scorer.reads)
    for source in filter(None, [*sources.references, sources.follow_up]):
        frame = source.all_rows.frame
        if not set(names) <= set(frame.columns):
            raise KgmlError(
                f"{source.name} lacks {scorer.name}. Score its rows with the same model, and add "
                "that column."
            )
        has_score = frame[names].notna().all(axis=1).to_numpy()
        note_unscored(has_score, source.all_rows.labels >= 0, scorer, source.name)
    table = sources.biased.all_rows
    if not sources.hot_deck.filled(table).frame[names].equals(table.frame[names]):
        raise KgmlError(
            f"Many rows of {sources.biased.name} lack {scorer.name}, and the reference's rows have "
            "it. Score them, or leave them out of the file."
        )


# A batch


def _of_a_batch(run: EvaluationRun, profile: Profile | None, design: Design) -> PopulationRun:
    scorer, scored = run.rows.scorer, run.rows.table
    batch, rule = scored.batch, rule_of(scorer)
    moved = np.zeros(len(batch.classes) or 1)
    if profile is not None and profile.means:
        own = (design.shares @ batch.values)[: len(profile.means)]
        moved[: len(own)] = (own - profile.means) / np.clip(profile.sds, 1e-9, None)
    forecasts = Forecasts(batch.values, scorer.kind)
    if scored.possible is not None:
        joint = expected_amounts(forecasts, batch.truth, scored.possible, design, moved)
    elif scorer.kind == "probabilities" and rule is not None:
        joint = expected(forecasts, batch.truth, design, rule.place, moved)
    else:
        raise KgmlError(
            "Without labels, performance can be estimated only from probabilities, and "
            f"{scorer.name} gives none. {scored.name} needs at least {FEWEST_ROWS} rows with a "
            "label, and not all alike."
        )
    has_label = batch.has_label & (design.weights > 0)
    labelled = LabelledRows.of(
        forecasts[has_label], batch.truth[has_label], design.domain(has_label)
    )

    by = {}
    for names in run.rows.breakdowns:
        codes, levels = cells(batch.columns, names)
        rows = [labelled[codes[has_label] == code] for code in range(len(levels))]
        by[",".join(names)] = DomainJoints(levels, rows, (), joint.by(codes, len(levels)))
    return _performance(run, DomainJoints([""], [labelled], (), joint), by, None)


def _with_drift(run: EvaluationRun, profile: Profile, design: Design) -> EvaluationRun:
    scorer, scored = run.rows.scorer, run.rows.table
    names = scorer.classes or (scorer.target.name,)
    batch = Batch(profile, scored.states, scored.batch.values, names, design)
    by = {}
    for columns in run.rows.breakdowns:
        if profile.columns.keys() & columns:
            continue  # such a group differs from the whole population by its very definition
        codes, levels = cells(scored.batch.columns, columns)
        by[",".join(columns)] = {
            level: batch.drift(codes == code, len(levels))
            for code, level in enumerate(levels)
            if design.weights[codes == code].any()
        }
    return replace(run, drift=batch.drift(np.ones(len(design), dtype=bool)), drift_by=by)
