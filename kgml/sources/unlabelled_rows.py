"""The table's own rows without a label: the rest of the population, or else nonresponse."""

from collections.abc import Iterator, Sequence

from kgml.census.marginal import Marginal
from kgml.sources import references as reading
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.blank_labels import are_the_selection, gap_to_knowledge, like_the_blanks
from kgml.sources.checks.conflicts import NamedSample
from kgml.sources.outside import (
    FollowUp,
)
from kgml.sources.references import Reference


def own_rows(biased: BiasedTable) -> Reference:
    return Reference(biased.table, biased.whole, biased.whole, biased.layout.features, own=True)


def place_of_blanks(
    biased: BiasedTable,
    references: Sequence[Reference],
    follow_up: FollowUp | None,
    tables: Sequence[Marginal],
    has_knowledge: bool,
) -> tuple[Reference | None, bool]:
    """`Sources.own` and `Sources.table_is_population`."""
    if not len(biased.unlabelled):
        return None, False
    own, columns = own_rows(biased), list(biased.layout.known.values())
    if not all(reference.rows.labelled for reference in references):  # that one is the population
        return own if follow_up else None, False
    whole, audits = (
        NamedSample(own.name, own.rows),
        [NamedSample(r.name, r.rows) for r in references],
    )
    fair = [audit for audit in audits if not like_the_blanks(whole, biased, audit, columns)]
    gap = gap_to_knowledge(whole, [*tables, *fair], columns)
    if follow_up is not None:
        return own, not gap
    if not has_knowledge or are_the_selection(biased, columns, gap):
        return own, True
    return None, False


def notes_on_blanks(biased: BiasedTable, table_is_population: bool) -> Iterator[str]:
    table, layout, target = biased.table, biased.layout, biased.layout.roles.target
    if not len(biased.unlabelled):
        return
    n_blank = table.n_rows - biased.n_labelled
    count = f"{n_blank:,} of the {table.n_rows:,} rows of {table.name} have no {target!r}."
    if table_is_population:
        yield (
            f"{count} All its rows are taken as the population, and those that have one as the "
            "biased sample."
        )
    else:
        yield f"{count} That is nonresponse, and the other rows are weighted to make up for it."
    # Such as a loan's rate. It tells the labelled rows from the others, and hides all else.
    for name in layout.features:
        blank = biased.unlabelled.frame[name].isna().all()
        if (
            blank
            and biased.rows.frame[name].notna().mean() > 0.5
            and n_blank >= reading.FEWEST_ROWS
        ):
            yield (
                f"{name!r} is empty wherever {target!r} is, so it may be known only after the "
                "decision. If so, leave it out with --ignore: it hides the real selection."
            )
