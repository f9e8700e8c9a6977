"""Which figures a reader is shown, in print and in a report. JSON and tables keep them all."""

from collections.abc import Sequence

from kgml.data.columns import MISSING_STATE
from kgml.data.spellings import loose
from kgml.estimation.figure import Figure

# As `loose` spells them, which reads true as 1 and false as 0.
_YES_AND_NO = [("yes", "no"), ("y", "n"), ("1", "0")]
_FEWEST_BLANKS = 30  # rows, for those who left a column blank to be shown as a group


def reported_class(overall: Sequence[Figure], coded: Sequence[tuple[str, str]] = ()) -> str | None:
    """Of two classes, the one whose figures are shown, since the other's follow from them.

    It is the affirmative one, by its name or by its code in an SPSS or Stata file, which `coded`
    gives as (code, level). Otherwise it is the rarer in the table, so that it stays the same
    whatever the table is weighted to.
    """
    if len(overall) != 2:
        return None
    classes = [str(figure.outcome) for figure in overall]
    by_name = {loose(name): name for name in classes}
    by_code = {loose(code): name for code, name in coded if name in classes}
    for spelt in (by_name, by_code):
        for yes, no in _YES_AND_NO:
            if spelt.keys() == {yes, no}:
                return spelt[yes]
    return min(overall, key=lambda figure: (figure.biased, str(figure.outcome))).outcome


def of_one_class(figures: Sequence[Figure], outcome: str | None) -> list[Figure]:
    """All the figures, if `outcome` is None."""
    return [figure for figure in figures if outcome in (None, figure.outcome)]


def without_stray_blanks(figures: Sequence[Figure]) -> tuple[list[Figure], list[str]]:
    """Without any figure of a "(missing)" group that has only a few rows; and the blank columns."""
    stray = {
        tuple(figure.group.items())
        for figure in figures
        if figure.statistic in ("share", "mean")
        and MISSING_STATE in figure.group.values()
        and figure.n < _FEWEST_BLANKS
    }
    columns = {name for group in stray for name, level in group if level == MISSING_STATE}
    shown = [figure for figure in figures if tuple(figure.group.items()) not in stray]
    return shown, sorted(columns)
