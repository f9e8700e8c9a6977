"""The `facts` section of a spec."""

import difflib
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, Numeric
from kgml.data.conditions import Conjunction
from kgml.data.faults import FaultError, Faults
from kgml.data.widening import with_levels
from kgml.facts.clashes import smallest_clash
from kgml.facts.fact import Fact, Trend, about
from kgml.facts.mean_fact import MeanFact, about_mean, has_value
from kgml.spec.columns import Names
from kgml.spec.document import Item
from kgml.spec.tables import MAX_TABLE_CELLS, Impossible

logger = logging.getLogger(__name__)

MAX_FACTS = 1000
CONDITIONS = ("share", "among", "versus")
_ANSWERS = ("between", "about", "at least", "at most", "times", "rises with", "falls with")


def conditions_in(section: Item) -> Iterator[dict[str, Item]]:
    """Every well-formed condition of the facts."""
    for item in section.elements()[:MAX_FACTS]:
        for key, part in item.value.items() if isinstance(item.value, dict) else ():
            if key in CONDITIONS and isinstance(part.value, dict):
                yield part.value


def with_absent_level(column: Column, label: str, name: str) -> Column:
    """A fact may name a group that no row is in. What looks like a slip is left to be a fault."""
    if (
        not isinstance(column, Categorical)
        or column.code(label) != UNKNOWN
        or label == MISSING_STATE
    ):
        return column
    typed = label.casefold()
    for level in map(str.casefold, column.levels[:1000]):
        close = difflib.SequenceMatcher(None, typed, level).ratio() > 0.88
        if (close or sorted(typed) == sorted(level)) and not any(map(str.isdigit, typed)):
            return column
    logger.warning(
        "%s names %s = %r, which no row has: they have %s. It is taken for an absent group.",
        *(name, column.name, label, ", ".join(map(repr, column.levels[:8]))),
    )
    return with_levels(column, [label])


class FactReader:
    def __init__(
        self,
        columns: Mapping[str, Column],
        names: Names,
        condition: Callable[[Item], Conjunction],
        faults: Faults,
    ) -> None:
        self._columns, self._names = columns, names
        self._condition, self._faults = condition, faults

    def read(self, section: Item, impossible: Sequence[Impossible]) -> tuple[Fact | Trend, ...]:
        items = section.elements()
        if len(items) > MAX_FACTS:
            raise FaultError(
                section.line, f"There are over {MAX_FACTS:,} facts, which is the limit."
            )
        found: list[Fact | Trend] = []
        for item in items:
            with self._faults.caught():
                found += self._read(item)
        means = [each for each in found if isinstance(each, MeanFact)]
        facts = [each for each in found if isinstance(each, Fact) and each not in means]
        clash: Sequence[Fact | Trend] = smallest_clash(
            [*facts, *map(self.never, impossible)] if facts else []
        )
        trends = [each for each in found if isinstance(each, Trend)]
        opposed = ([a, b] for a in trends for b in trends if _opposed(a, b, self._columns))
        apart = ([a, b] for a in means for b in means if _apart(a, b))
        lines = sorted({each.line for each in clash or next(opposed, []) or next(apart, [])})
        if lines:
            named = ", ".join(f"line {line}" for line in lines)
            self._faults.add(0, f"These facts cannot all hold: {named}. Widen or remove one.")
        return tuple(found)

    def never(self, ruled_out: Impossible) -> Fact:
        columns = tuple(self._columns[name] for name in ruled_out.when)
        group = _worded(ruled_out.when)
        return Fact(
            f"No row has {group}", group, ruled_out.line, None, columns, ruled_out.when, {}, 0, 0
        )

    def _read(self, item: Item) -> list[Fact | Trend]:
        """Empty for a question that is not answered yet."""
        earlier = len(self._faults)
        fields = item.fields((*CONDITIONS, "mean", *_ANSWERS, "note"), self._faults)
        if len(self._faults) > earlier:
            return []
        given = {key: fields[key] for key in _ANSWERS if key in fields}
        answers = {
            key: part for key, part in given.items() if any(x.value for x in part.elements())
        }
        if given and not answers:
            return []
        subjects = [key for key in ("share", "mean") if fields.get(key, Item("", 0)).value]
        if len(subjects) != 1 or not (
            len(answers) == 1 or answers.keys() == {"at least", "at most"}
        ):
            raise FaultError(
                item.line, f"A fact has 'share' or 'mean', and one of {', '.join(_ANSWERS)}."
            )
        if ("times" in answers) != ("versus" in fields):
            raise FaultError(item.line, "'times' and 'versus' go together. Give both, or neither.")
        note = fields["note"].text() if fields.get("note", Item("", 0)).value else None
        parts = {}
        for key in (key for key in CONDITIONS if key in fields):
            with self._faults.caught():
                parts[key] = self._condition(fields[key])
        said = {key: _as_written(fields[key]) for key in parts}
        directed = answers.get("rises with") or answers.get("falls with")
        amount = self._amount(fields["mean"]) if subjects == ["mean"] else None
        if amount is not None:
            parts["share"], said["share"] = has_value(amount), amount.name
        if directed:
            rises = "rises with" in answers
            return self._trends(item.line, note, parts, said, directed, rises, amount)
        low, high, words = _ends(answers, amount)
        if len(self._faults) > earlier:
            return []

        columns = tuple(
            self._columns[n] for n in dict.fromkeys(n for p in parts.values() for n in p)
        )
        if math.prod(column.n_states + 1 for column in columns) > MAX_TABLE_CELLS:
            raise FaultError(
                item.line, f"These columns have over {MAX_TABLE_CELLS:,} combinations."
            )
        group = said["share"]
        if parts.get("among"):
            group += f", among {said['among']},"
        text = f"The {subjects[0]} of {group} is {words}"
        if "versus" in parts:
            text += f" that among {said['versus'] or 'all rows'}"
        event, among, versus = parts["share"], parts.get("among", {}), parts.get("versus")
        stated = text, group, item.line, note, columns, event, among, low, high, versus
        return [Fact(*stated) if amount is None else MeanFact(*stated, name=amount.name)]

    def _amount(self, item: Item) -> Numeric:
        column = self._columns[self._names.find(item.text(), item.line)]
        if not isinstance(column, Numeric) or not column.values:
            raise FaultError(
                item.line,
                f"{column.name!r} has no mean, since it is not a number in the data. Give the "
                f"'share' of a level, or name it with --numeric.",
            )
        return column

    def _trends(
        self,
        line: int,
        note: str | None,
        parts: Mapping[str, Conjunction],
        said: Mapping[str, str],
        columns: Item,
        rises: bool,
        amount: Numeric | None,
    ) -> list[Fact | Trend]:
        if "share" not in parts:
            return []
        (target, event), *others = parts["share"].items()
        states = event.states
        if others or len(parts) > 1 or (amount is None and states.sum() != 1):
            raise FaultError(
                line,
                "A direction is about one class or a mean, and holds in all rows. Remove any other "
                "class or condition from it.",
            )
        level = self._columns[target].states[states.argmax()] if amount is None else None
        subject, found = "chance" if amount is None else "mean", list[Fact | Trend]()
        for name in self._names.each(columns, self._faults):
            column = self._columns[name]
            if not isinstance(column, Numeric) or name == target:
                raise FaultError(
                    line, f"{name!r} is not a number. Compare its levels with 'times' and 'versus'."
                )
            text = f"The {subject} of {said['share']} {'rises' if rises else 'falls'} with {name}"
            found.append(Trend(text, line, note, target, level, column, rises))
        return found


def _ends(answers: Mapping[str, Item], amount: Numeric | None) -> tuple[float, float, str]:
    """The range of a share, or of the mean of an `amount`, and words for it."""
    key, item = next(iter(answers.items()))
    is_ratio, numbers = key == "times", item.elements()
    is_mean = amount is not None and not is_ratio
    read = _mean if is_mean else Item.number if is_ratio else _share
    least, most = (-math.inf, math.inf) if is_mean else (0, 1)
    if key in ("at least", "at most"):
        low, high = (
            read(answers[k]) if k in answers else end
            for k, end in (("at least", least), ("at most", most))
        )
        words = " and ".join(f"{k} {answers[k].text()}" for k in answers)
    elif len(numbers) == 2 and key != "about":
        low, high = map(read, numbers)
        words = f"{numbers[0].text()} to {numbers[1].text()}"
    elif len(numbers) == 1 and key != "between":
        value = read(numbers[0])
        low, high = (
            about_mean(value, amount) if amount and is_mean else about(value, ratio=is_ratio)
        )
        words = f"about {numbers[0].text()}"
    else:
        example = {"between": "[18%, 24%]", "about": "20%", "times": "[2, 3]"}[key]
        example = example.replace("%", "00") if is_mean else example
        raise FaultError(item.line, f"Write it like '{key}: {example}'.")
    if not least <= low <= high:
        raise FaultError(
            item.line, f"This range runs from {low:g} to {high:g}. Put the lower first."
        )
    if amount and is_mean and (high < amount.values[0] or low > amount.values[-1]):
        raise FaultError(
            item.line,
            f"The data has {amount.name!r} from {amount.values[0]:.6g} to {amount.values[-1]:.6g}, "
            f"so no weights can give it a mean of {words}. Check the units.",
        )
    return low, high, f"{words} times" if is_ratio else words


def _mean(item: Item) -> float:
    if item.text().endswith("%"):
        raise FaultError(item.line, f"{item.value} is a share. Give a mean in the amount's units.")
    return item.number()


def _apart(one: MeanFact, other: MeanFact) -> bool:
    """Whether they give the same mean ranges that do not meet."""
    alike = one.group == other.group and one.versus is None and other.versus is None
    return alike and one.low > other.high


def _share(item: Item) -> float:
    share = item.number()
    if not 0 <= share <= 1:
        raise FaultError(item.line, f"{item.value} is not a share. Write one like 0.25 or 25%.")
    return share


def _as_written(condition: Item) -> str:
    parts = condition.entries().items()
    return " and ".join(
        f"{n} = {' or '.join(x.text() for x in part.elements())}" for n, part in parts
    )


def _worded(conjunction: Conjunction) -> str:
    """In a spec's own terms, as `_as_written` gives a fact."""
    labels = {name: np.array(c.column.states)[c.states] for name, c in conjunction.items()}
    return " and ".join(f"{name} = {' or '.join(own)}" for name, own in labels.items())


def _opposed(one: Trend, other: Trend, columns: Mapping[str, Column]) -> bool:
    if (one.target, one.column.name) != (other.target, other.column.name):
        return False
    if one.level == other.level:
        return one.rises != other.rises
    return columns[one.target].n_states == 2 and one.rises == other.rises
