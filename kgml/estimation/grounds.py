"""What an estimator's figures assume, and how they stand beside an expert's statements."""

from collections.abc import Iterator, Sequence

from kgml.data.arrays import Floats
from kgml.estimation.estimator import Estimator
from kgml.estimation.figure import Assumption, Figure
from kgml.estimation.population import Population
from kgml.sources.statements import Checked, check_statements

_SLIGHT = 0.005  # of the population


def assumed_breakdowns(figures: Sequence[Figure]) -> list[str]:
    """The `by` columns of which no group is measured."""
    names = dict.fromkeys(name for figure in figures for name in figure.group)
    measured = {name for figure in figures if figure.basis == "measured" for name in figure.group}
    return [name for name in names if name not in measured]


def assumptions_of(estimator: Estimator, figures: Sequence[Figure]) -> Iterator[Assumption]:
    """Those of a target's figures, the overall ones first."""
    whole = estimator.measured_whole
    unverified = None if whole is None else float(whole.unverified.share[0])
    is_assumed, breakdowns = figures[0].basis == "assumed", assumed_breakdowns(figures)
    return assumptions_for(estimator, is_assumed, breakdowns, unverified)


def assumptions_for(
    estimator: Estimator, is_assumed: bool, breakdowns: Sequence[str], unverified: float | None
) -> Iterator[Assumption]:
    """Beyond the sources' being fair. Sources in doubt get none, since the conflict says it.

    `unverified` is the share that unbiased labels did not see, or None without such labels.
    """
    sources = estimator.sources
    if sources.in_doubt or not (is_assumed or breakdowns):
        return
    known = [*estimator.nuisance.names]
    for table in estimator.tables:
        known += [name for name in table.names if name not in (*known, estimator.target.name)]
    if is_assumed and unverified is not None:
        yield Assumption("unverified", share=unverified)
    elif is_assumed:
        if sources.outside_odds is not None:
            yield Assumption("stated odds")
        elif estimator.is_told_the_target or sources.labelled_reference is not None:
            yield Assumption("selection as known", tuple(known))
        else:
            yield Assumption("missing at random", tuple(known))
        assumed = estimator.assumed
        if assumed.beyond_overlap > _SLIGHT or assumed.shifts.overlap.kinds:
            groups = assumed.shifts.overlap.kinds
            yield Assumption("no overlap", groups=groups, share=assumed.beyond_overlap)
    labelled_by = set().union(*estimator.unbiased_labels.values())
    for name in breakdowns:
        if name not in known:
            yield Assumption("no column", (name,))
        elif unverified is not None and name not in labelled_by:
            yield Assumption("no labels by", (name,))


def checked_statements(estimator: Estimator) -> tuple[Checked, ...]:
    """Each statement beside the estimate: the measured one, if that can tell."""
    sources, knowledge = estimator.sources, estimator.sources.statements.knowledge
    if not (knowledge.facts or knowledge.never or knowledge.tables):
        return ()
    layout, found = sources.layout, tuple[Checked, ...]()
    for population, mass in _populations(estimator):
        names = [name for name in layout.features if name in population.names]
        if layout.is_amount and population.is_reweighted_table:
            names.append(layout.roles.target)
        frame = population.frame[names].reindex(columns=list(layout.known))
        said = check_statements(
            sources, frame, population.weights[:, None] if layout.is_amount else mass
        )
        pairs = zip(found or said, said, strict=True)
        found = tuple(later if first.after is None else first for first, later in pairs)
        if all(each.after is not None for each in found):
            break
    return found


def _populations(estimator: Estimator) -> Iterator[tuple[Population, Floats]]:
    """Those behind the figures, the surest first, each with its rows' share in every class."""
    for population in estimator.measured.values():
        yield population, population.contributions
    if not estimator.unbiased_labels:
        yield estimator.assumed.population, estimator.assumed.mass
    yield estimator.weighted.population, estimator.weighted.mass
