"""YAML as plain text, lists and mappings that remember their lines. `no` and `01` stay text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from kgml.data.faults import FaultError, Faults
from kgml.errors import KgmlError, suggestion

MAX_DEPTH = 20
MAX_ITEMS = 5_000_000  # with every alias written out
NO_SEPARATORS = "Write numbers without thousands separators, as in 12500."
_NO_BREAK = "\u00a0"
_BEFORE_A_VALUE = r"(?m)^[ \u00a0]*(-|[\w-]+:)?[ \u00a0]*"


@dataclass(slots=True)
class Item:
    value: "str | list[Item] | dict[str, Item]"
    line: int
    key_line: int = 0  # where the key of a mapping's entry stands
    size: int = 1

    def text(self) -> str:
        if self.value == "":
            raise FaultError(self.line, "A name or value is missing here. Add it, or drop its key.")
        if not isinstance(self.value, str):
            raise FaultError(
                self.line,
                "One name or value is needed here. Put it in quotes if it has a comma, a colon "
                "or brackets.",
            )
        return self.value

    def number(self) -> float:
        """A finite number. 20% is 0.2."""
        text = self.text()
        try:
            number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            number = math.nan
        if re.fullmatch(r"-?[1-9]\d{0,2}([, ']\d{3})+(\.\d+)?", text) and math.isnan(number):
            raise FaultError(self.line, f"{text!r} is not a number. {NO_SEPARATORS}")
        if not math.isfinite(number):
            raise FaultError(self.line, f"{text!r} is not a number. Write one like 0.25 or 25%.")
        return number

    def flag(self) -> bool:
        word = self.text().casefold()
        if word not in ("true", "yes", "false", "no"):
            raise FaultError(self.line, f"{self.value!r} is neither true nor false.")
        return word in ("true", "yes")

    def elements(self) -> "list[Item]":
        """A list's items. One item may stand alone."""
        if isinstance(self.value, list):
            return self.value
        return [self] if self.value else []

    def entries(self) -> "dict[str, Item]":
        if not isinstance(self.value, dict) and self.value:
            raise FaultError(
                self.line,
                "Entries of the form 'name: value' are needed here, a space after each colon.",
            )
        return self.value if isinstance(self.value, dict) else {}

    def fields(self, known: Sequence[str], faults: Faults) -> "dict[str, Item]":
        """The entries with `known` keys. Each other key is a fault."""
        for key, item in self.entries().items():
            if key not in known:
                faults.add(item.key_line, f"Unknown key {key!r}. {suggestion(key, known)}")
        return {key: item for key, item in self.entries().items() if key in known}


def parse(text: str, faults: Faults, *, exact: bool = False) -> Item:
    """Built from the parser's events, so that no nesting or alias can exhaust the machine.

    Pasting from a page or a mail leaves no-break spaces behind, which are read as spaces. With
    `exact`, those inside a value stay.
    """
    open_items: list[tuple[Any, list[Item]]] = [(None, [])]
    anchors: dict[str, Item] = {}
    n_items = 0
    pasted = _BEFORE_A_VALUE if exact else _NO_BREAK
    text = re.sub(pasted, lambda found: found[0].replace(_NO_BREAK, " "), text)
    try:
        for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            line = _line(event)
            if n_items > MAX_ITEMS:
                raise FaultError(line, f"This holds more than the limit of {MAX_ITEMS:,} items.")
            if isinstance(event, yaml.ScalarEvent):
                item = Item(event.value, line)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise FaultError(line, f"*{event.anchor} refers to nothing. Put it in quotes.")
                named = anchors[event.anchor]
                open_items[-1][1].append(Item(named.value, line, size=named.size))
                n_items += named.size
                continue
            elif isinstance(event, yaml.CollectionStartEvent):
                open_items.append((event, []))
                if len(open_items) > MAX_DEPTH:
                    raise FaultError(line, f"This is nested more than {MAX_DEPTH} deep.")
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                event, parts = open_items.pop()
                item = _collect(event, parts, faults)
            else:
                continue
            n_items += 1
            if event.anchor:
                anchors[event.anchor] = item
            open_items[-1][1].append(item)
    except FaultError as fault:
        raise KgmlError(f"{faults.name}, line {fault.line}: {fault.message}") from None
    except yaml.YAMLError as error:
        raise KgmlError(_syntax_message(faults.name, text, error)) from None
    documents = [document for document in open_items[0][1] if document.value]
    if len(documents) > 1:
        faults.add(documents[1].line, "A second document starts here. Remove the '---' above it.")
    return documents[0] if documents else Item({}, 1)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _collect(start: Any, parts: list[Item], faults: Faults) -> Item:
    line, size = _line(start), 1 + sum(part.size for part in parts)
    if isinstance(start, yaml.SequenceStartEvent):
        return Item(parts, line, size=size)
    entries: dict[str, Item] = {}
    for key, item in _rejoined(parts):
        item.key_line = key.line
        with faults.caught():
            first = entries.setdefault(key.text(), item)
            if first is not item:
                faults.add(key.line, f"{key.value!r} is already given on line {first.key_line}.")
    return Item(entries, line, size=size)


def _rejoined(parts: list[Item]) -> list[tuple[Item, Item]]:
    """A mapping's entries. YAML takes a thousands separator for the end of one: {a: 12,500}."""
    entries: list[tuple[Item, Item]] = []
    for key, item in zip(parts[::2], parts[1::2], strict=True):
        last_key, last = entries[-1] if entries else (key, item)
        before = last.value or last_key.value
        split = (
            entries
            and last_key.line == key.line
            and isinstance(before, str)
            and isinstance(key.value, str)
            and re.search(r"\d$", before)
            and re.match(r"\d{3}(?!\d)", key.value)
        )
        if split and last.value == "":
            entries[-1] = Item(f"{before},{key.value}", key.line), item
        elif split and item.value == "":
            entries[-1] = last_key, Item(f"{before},{key.value}", key.line)
        else:
            entries.append((key, item))
    return entries


def _syntax_message(name: str, text: str, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{name} is not YAML text: {getattr(error, 'reason', error)}."
    line = "".join(text.split("\n")[mark.line : mark.line + 1])
    hint = (
        "Indent with spaces, not tabs."
        if "\t" in line
        else (
            "Check the indentation and the brackets, and put quotes around a level such as '>50K' "
            "or '[25, 40)'."
        )
    )
    problem = getattr(error, "problem", "")
    return f"{name}, line {mark.line + 1}: {problem} in {line.strip()[:80]!r}. {hint}"
