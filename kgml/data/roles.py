"""What each column is for, and the guesses for those that the user says nothing about."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.clusters import cluster_names, refuse_blanks
from kgml.data.dates import is_date
from kgml.data.declared_weights import weight_of
from kgml.data.identifying import KEY_NAME, are_amounts, why_identifying
from kgml.data.schema import Kind, refuse_infinity
from kgml.data.table import ReadOptions, Table, TableLike, open_table
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

_ROWS_TO_JUDGE = 20_000
_MOST_CODES = 20  # a target with more different numbers than this is taken for an amount
_LARGEST_WEIGHT = 1e30  # single precision holds little more
_LISTS = ("not_predictors", "ignore", "keep", "categorical", "numeric")


@dataclass(frozen=True)
class Roles:
    """What each column of a table is for. Pass it wherever a `target` is asked for.

    Attributes:
        target: The column to predict.
        weight: A column of row weights.
        group: A column of clusters: rows that were drawn together, and are never split.
        not_predictors: Columns that describe the rows, but that the model must not use.
        ignore: Columns to leave out.
        keep: Columns to use, though they look like an identifier, constant, date or free text.
        categorical: Columns to use as categories, though they hold numbers.
        numeric: Columns to use as numbers.
        strata: A column of sampling strata. Each `group` is nested in its stratum. It is no
            predictor unless `keep` names it.
    """

    target: str
    weight: str | None = None
    group: str | None = None
    not_predictors: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    strata: str | None = None

    def __post_init__(self) -> None:
        for role in _LISTS:
            names = getattr(self, role)
            object.__setattr__(self, role, (names,) if isinstance(names, str) else tuple(names))

    @property
    def is_amount(self) -> bool:
        """Whether the target is named as a number. `with_kind_of_target` names it so by a rule."""
        return self.target in self.numeric

    @property
    def of_classes(self) -> "Roles":
        """With the target's numbers taken as codes, unless it is named as a number."""
        if self.target in (*self.numeric, *self.categorical):
            return self
        return replace(self, categorical=(*self.categorical, self.target))

    @property
    def insisted(self) -> set[str]:
        """The columns that are used whatever they look like."""
        return {*self.keep, *self.categorical, *self.numeric}

    @property
    def design_columns(self) -> list[str]:
        """Those that hold the clusters and the strata."""
        return [name for name in (self.group, self.strata) if name is not None]

    @property
    def set_aside(self) -> set[str]:
        """The columns, apart from the target, whose role keeps them out of every model."""
        names = {self.weight, self.group, *self.ignore}
        if self.strata not in self.keep:
            names.add(self.strata)
        return {name for name in names if name is not None}

    def clusters(self, rows: pd.DataFrame) -> pd.Series | None:
        """The name of each row's cluster within its stratum, if `rows` have clusters."""
        return cluster_names(rows, self.group, self.strata)

    @property
    def not_weights(self) -> tuple[str, ...]:
        """The columns whose role overrules a file that declares one of them its weight."""
        named = (self.target, *self.design_columns, *self.ignore, *self.keep, *self.categorical)
        return (*named, *self.not_predictors)


def as_roles(target: str | Roles) -> Roles:
    """A DataFrame's columns may be numbers, which a table spells as text."""
    return target if isinstance(target, Roles) else Roles(str(target))


def with_kind_of_target(table: Table, roles: Roles) -> Roles:
    """With the target among the `numeric` columns if it is an amount: the rule of every command.

    It is one if it holds over 20 different numbers, unless `roles` say otherwise.
    """
    target = table.column(roles.target)
    others = tuple(name for name in roles.numeric if table.find(name) != target)
    as_amount = replace(roles, numeric=(*others, roles.target))
    if others != roles.numeric:
        return as_amount
    if target in map(table.find, roles.categorical):
        return roles
    kind = next(table.chunks())[target].dtype.kind
    if kind not in "iuf" and target not in table.mostly_numbers():
        return roles
    return as_amount if len(table.distinct(target, _MOST_CODES)) > _MOST_CODES else roles


def open_for_model(source: TableLike, roles: Roles) -> tuple[Table, Roles]:
    """As `open_labelled`, with the target of the kind that the rule gives it."""
    table = open_table(source)
    table, roles = open_labelled(table, with_kind_of_target(table, roles), amounts=True)
    if roles.is_amount:
        _check_amount(table, roles.target)
    return table, roles


def _check_amount(table: Table, target: str) -> None:
    """Refuse an amount that is infinite somewhere, or that never varies."""
    ends: set[float] = set()
    for chunk in table.chunks():
        refuse_infinity(chunk[target], table.name)
        amounts = chunk[target].dropna()
        if len(amounts):
            ends |= {amounts.min(), amounts.max()}
    if not ends:
        raise KgmlError(f"No row of {table.name} has a value for {target!r}.")
    if len(ends) == 1:
        raise KgmlError(
            f"Every row of {table.name} has {target} = {ends.pop():g}, so there is nothing to "
            "predict. Name another column with --target."
        )


def open_labelled(
    source: TableLike, roles: Roles, options: ReadOptions | None = None, *, amounts: bool = False
) -> tuple[Table, Roles]:
    """Open a table with a target, and give `roles` back in the table's own spelling.

    Only a caller that takes `amounts` lets the target be named as numeric.
    """
    table = open_table(source, options)
    roles = replace(
        roles,
        target=table.column(roles.target),
        weight=weight_of(table, roles.weight, roles.not_weights),
        group=None if roles.group is None else table.column(roles.group),
        strata=None if roles.strata is None else table.column(roles.strata),
        **{role: tuple(map(table.column, getattr(roles, role))) for role in _LISTS},
    )
    _check_clashes(roles, amounts)
    text = {*roles.categorical} if roles.is_amount else {roles.target, *roles.categorical}
    numbers = set(table.mostly_numbers()) - text - {*roles.ignore, roles.group, roles.strata}
    numbers = {name for name in numbers if not KEY_NAME.search(name)}
    numbers |= {*roles.numeric, *filter(None, [roles.weight])}
    table = table.aligned((), text=text, numbers=numbers)
    return table, _without_identifying(table, roles)


def _without_identifying(table: Table, roles: Roles) -> Roles:
    """A column that is no predictor still shows in networks and reports, unless it is ignored."""
    not_predictors = [name for name in roles.not_predictors if name not in roles.insisted]
    if not not_predictors:
        return roles
    sample = table.sample(_ROWS_TO_JUDGE, seed=0)
    groups = roles.clusters(sample)
    reasons = {name: _why_useless(name, sample[name], groups) for name in not_predictors}
    found = {n: why for n, why in reasons.items() if why not in (None, "empty", "constant", "date")}
    if found:
        log.info("%s", note_left_out(found))
    return replace(
        roles,
        not_predictors=tuple(name for name in roles.not_predictors if name not in found),
        ignore=(*roles.ignore, *(name for name in found if name not in roles.design_columns)),
    )


def note_left_out(reasons: Mapping[str, str | None]) -> str:
    listed = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
    return f"Left out {listed}. To use such a column, name it with --keep."


def weighed_in(table: Table, roles: Roles) -> Roles:
    """The roles for a further table, which may declare a weight where it lacks the given one."""
    given = None if roles.weight is None else table.find(roles.weight)
    return replace(roles, weight=weight_of(table, given, roles.not_weights) or roles.weight)


def check_strata(table: Table, roles: Roles) -> None:
    """Refuse a blank stratum in a row that has a label and some weight."""
    if roles.strata is None or roles.strata not in table.columns:
        return
    weight = roles.weight if roles.weight in table.columns else None
    for chunk in table.chunks():
        labelled = chunk[chunk[roles.target].notna()]
        used = row_weights(labelled, weight) > 0
        refuse_blanks(labelled[roles.strata], used, "--strata", table.name)


def _check_clashes(roles: Roles, amounts: bool) -> None:
    named = {role: set(getattr(roles, role)) for role in _LISTS}
    named |= {
        role: {getattr(roles, role)} - {None} for role in ("target", "weight", "group", "strata")
    }
    compatible = [
        {"keep", "categorical", "not_predictors"},
        {"keep", "numeric", "not_predictors"},
        {"target", "categorical"},
        {"group", "categorical"},
        {"group", "not_predictors"},
        {"strata", "keep", "categorical", "not_predictors"},
        {"weight", "numeric"},
    ]
    if amounts:
        compatible.append({"target", "numeric"})
    for one, other in combinations(named, 2):
        both = named[one] & named[other]
        if both and not any({one, other} <= allowed for allowed in compatible):
            flags = " and ".join(f"--{role.replace('_', '-')}" for role in (one, other))
            raise KgmlError(f"Column {min(both)!r} is given to both {flags}. Choose one.")


def choose_columns(sample: pd.DataFrame | Mapping[str, pd.Series], roles: Roles) -> dict[str, Kind]:
    """The features and their kinds. Those that cannot help are left out, with a note."""
    set_aside = {roles.target, *roles.set_aside}
    wanted = {*roles.insisted, *roles.not_predictors}
    groups = roles.clusters(_design_of(sample, roles))
    kinds: dict[str, Kind] = {}
    left_out: dict[str, str] = {}
    for name in map(str, sample):
        if name in set_aside and name not in roles.not_predictors:
            continue
        reason = None if name in wanted else _why_useless(name, sample[name], groups)
        if reason:
            left_out[name] = reason
            continue
        numbers = are_amounts(sample[name]) and name not in (*roles.categorical, roles.strata)
        kinds[name] = "numeric" if numbers or name in roles.numeric else "categorical"
    note = note_left_out(left_out)
    if not kinds.keys() - set(roles.not_predictors):
        cause = note if left_out else "Add some."
        raise KgmlError(f"There are no columns to predict {roles.target!r} from. {cause}")
    if left_out:
        log.info("%s", note)
    return kinds


def _design_of(sample: pd.DataFrame | Mapping[str, pd.Series], roles: Roles) -> pd.DataFrame:
    """The design's columns. In a mapping they may come from different tables, and not line up."""
    if roles.group is None or roles.group not in sample:
        return pd.DataFrame()
    design = sample[roles.group].to_frame(roles.group)
    if roles.strata is not None and roles.strata in sample:
        strata = sample[roles.strata]
        if strata.index.equals(design.index):
            design[roles.strata] = strata.array
    return design


def _why_useless(name: str, values: pd.Series, groups: pd.Series | None) -> str | None:
    present = values.dropna()
    distinct = present.nunique()
    if not distinct:
        return "empty"
    if distinct == 1 and len(present) == len(values):
        return "constant"
    if values.dtype.kind == "M":
        return "date"
    if values.dtype.kind not in "biuf":
        examples = [str(value) for value in present.iloc[:: max(1, len(present) // 500)]]
        if np.mean([is_date(text) for text in examples]) > 0.9:
            return "date"
    return why_identifying(name, values, groups)


def row_weights(frame: pd.DataFrame, column: str | None) -> Floats:
    """(rows,) float64: ones, or the column, whose cells must be finite and not negative."""
    if column is None:
        return np.ones(len(frame))
    weights = pd.to_numeric(frame[column], errors="coerce").to_numpy(float, na_value=np.nan)
    bad = np.flatnonzero(~((weights >= 0) & (weights <= _LARGEST_WEIGHT)))
    if len(bad):
        label, cell = frame.index[bad[0]], frame[column].iloc[bad[0]]
        row = label + 1 if isinstance(label, int | np.integer) else label
        raise KgmlError(
            f"The weight in column {column!r}, row {row} is {'missing' if pd.isna(cell) else cell}."
            f" Each row needs a weight from 0 to {_LARGEST_WEIGHT:g}."
        )
    return weights
