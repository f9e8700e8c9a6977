"""A recipe: which models meet which tables, under which protocol.

docs/how-to/recipes.md has the keys.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from kgml.classifiers.settings import Settings
from kgml.data.faults import FaultError, Faults
from kgml.data.formats.streams import read_text
from kgml.data.options import ReadOptions
from kgml.data.roles import Roles
from kgml.errors import KgmlError, suggestion
from kgml.experiments.datasets import DATASETS, Dealt, OwnTable, Public
from kgml.spec.document import Item, parse

Preset: TypeAlias = Literal["paper", "default"]
Protocol: TypeAlias = Literal["two-fold", "holdout", "bias"]
Metric: TypeAlias = Literal["accuracy", "auc", "log_loss", "seconds", "epochs"]
Curve: TypeAlias = Literal["training_loss", "validation_loss", "attention"]
Part: TypeAlias = Literal["reference", "biased", "generated"]
Dataset: TypeAlias = Public | Dealt | OwnTable
Share: TypeAlias = Annotated[float, Field(gt=0, le=1)]

FEWEST_ROWS = 50
MOST_REPEATS = 1000
_MOST_CHARACTERS = 1_000_000
_PARTS = ("architecture", "without", "freeze")  # keywords too, which only the classifier lists


@dataclass(frozen=True)
class Contender:
    """One of a recipe's models: its changes to the preset, and the rows that it gets."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    train_on: Annotated[tuple[Part, ...], Field(min_length=1)] = ("reference",)
    share: Share = 1.0  # of the reference
    correct: Annotated[int, Field(ge=FEWEST_ROWS)] | None = None  # unbiased rows for `correct`

    @property
    def sees_bias(self) -> bool:
        return self.correct is not None or "biased" in self.train_on

    def under(self, preset: Preset) -> Settings:
        from kgml.classifiers.wbdf.plan import chosen_parts, paper_settings

        if preset == "paper":
            return paper_settings(from_generated="generated" in self.train_on, **self.settings)
        settings = Settings(**self.settings)
        chosen_parts(settings)
        return settings


@dataclass(frozen=True)
class Bias:
    """The arguments of `make_biased`."""

    method: Literal["rf", "shap"] | None = None
    top: Annotated[int, Field(ge=1)] | None = None
    per_column: Annotated[int, Field(ge=1)] | None = None
    where: tuple[str, ...] = ()
    drop: Share = 1.0
    only_class: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    title: str = ""
    tables: Mapping[str, Dataset]
    models: Mapping[str, Contender]
    protocol: Protocol = "two-fold"
    bias: Bias = Bias()
    repeats: Annotated[int, Field(ge=1, le=MOST_REPEATS)] = 5
    rows: Annotated[int, Field(ge=FEWEST_ROWS)] | None = None
    presets: Annotated[tuple[Preset, ...], Field(min_length=1)] = ("paper", "default")
    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)] = ("accuracy",)
    curves: tuple[Curve, ...] = ()
    lift: tuple[str, str] | None = None  # a model, and the one that it is measured against
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # first metric


def built_in() -> dict[str, Path]:
    paths = (Path(str(entry)) for entry in files("kgml.recipes").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix == ".yaml"}


def title_of(path: Path) -> str:
    """Without checking the rest, which would load torch."""
    return _document(path, Faults(str(path))).entries()["title"].text()


def read_recipe(source: str | os.PathLike[str]) -> Recipe:
    """A built-in recipe by its name, or a YAML file. All of its faults are raised together."""
    known = built_in()
    path = known.get(str(source).casefold(), Path(source).expanduser())
    if not path.is_file():
        hint = "Check the path." if path.suffix else suggestion(str(source), known)
        raise KgmlError(f"There is no recipe {str(source)!r}. {hint}")
    faults = Faults(str(source))
    document = _document(path, faults)
    hints = _hints(Recipe, but="name")
    sections = document.fields([*hints], faults)
    nested = ("tables", "models", "bias", "published")
    values = _values({k: v for k, v in sections.items() if k not in nested}, hints, faults)
    absent = Item({}, 0)
    tables = _tables(sections.get("tables", absent), path.parent, faults)
    models = _models(sections.get("models", absent), values.get("protocol"), faults)
    with faults.caught():
        if "bias" in sections:
            values["bias"] = _bias(sections["bias"], values.get("protocol"), faults)
    with faults.caught():
        values["published"] = _published(sections.get("published", absent), tables, models, faults)
    for name in values.get("lift") or ():
        if name not in models:
            faults.add(sections["lift"].line, f"No model is {name!r}. {suggestion(name, models)}")
    faults.raise_if_any()
    return Recipe(name=path.name.split(".")[0] or "recipe", tables=tables, models=models, **values)


def _document(path: Path, faults: Faults) -> Item:
    document = parse(read_text(path, limit=_MOST_CHARACTERS), faults)
    if not isinstance(document.value, dict):
        raise KgmlError(f"{path} is not a recipe, which is YAML with `tables:` and `models:`.")
    return document


def _hints(*classes: type, but: str = "") -> dict[str, Any]:
    """The types of the fields of dataclasses, which are the keys of a recipe."""
    hints = (get_type_hints(cls, include_extras=True) for cls in classes)
    return {name: hint for each in hints for name, hint in each.items() if name != but}


def _values(items: Mapping[str, Item], hints: Mapping[str, Any], faults: Faults) -> dict[str, Any]:
    values = {}
    for key, item in items.items():
        with faults.caught():
            many = any(get_origin(each) is tuple for each in (hints[key], *get_args(hints[key])))
            texts = [each.text() for each in (item.elements() if many else [item])]
            if key in _PARTS or _is_keyword(hints[key]):
                texts = [text.casefold() for text in texts]
            written = texts if many else texts[0]
            try:
                values[key] = TypeAdapter(hints[key]).validate_python(written)
            except ValidationError as error:
                problem = error.errors()[0]["msg"]
                raise FaultError(item.line, f"{key} cannot be {written!r}. {problem}.") from None
    return values


def _is_keyword(hint: Any) -> bool:
    """Whether a key takes words from a fixed list, whose letter case then means nothing."""
    return get_origin(hint) is Literal or any(map(_is_keyword, get_args(hint)))


def _read(item: Item, hints: Mapping[str, Any], faults: Faults) -> dict[str, Any]:
    return _values(item.fields([*hints], faults), hints, faults)


def _taken(values: dict[str, Any], cls: type) -> dict[str, Any]:
    """Remove and return the values that are fields of a dataclass."""
    return {each.name: values.pop(each.name) for each in fields(cls) if each.name in values}


def _tables(section: Item, beside: Path, faults: Faults) -> dict[str, Dataset]:
    tables: dict[str, Dataset] = {}
    if not section.elements():
        faults.add(section.line, "Name at least one table, as in `tables: [adult]`.")
    for item in section.elements():
        with faults.caught():
            name, dataset = _table(item, beside, faults)
            if name in tables:
                raise FaultError(item.line, f"Two tables are called {name!r}. Give one a `name`.")
            tables[name] = dataset
    return tables


def _table(item: Item, beside: Path, faults: Faults) -> tuple[str, Dataset]:
    if not isinstance(item.value, dict):
        name = item.text().casefold()
        if name not in DATASETS:
            own = "Write a file of your own as {file: PATH, target: COLUMN}."
            hint = own if "." in name else suggestion(name, DATASETS)
            raise FaultError(item.line, f"No table is called {item.value!r}. {hint}")
        return name, DATASETS[name]
    values = _read(item, {"file": Path, "name": str} | _hints(Roles, ReadOptions), faults)
    if not {"file", "target"} <= values.keys():
        raise FaultError(item.line, "A table of your own needs both `file` and `target`.")
    roles = Roles(**_taken(values, Roles))
    try:
        options = ReadOptions(**_taken(values, ReadOptions))
    except KgmlError as error:
        raise FaultError(item.line, str(error)) from None
    name = values.get("name", values["file"].name.split(".")[0])
    return name, OwnTable(values["file"], roles, options, beside)


def _models(section: Item, protocol: Protocol | None, faults: Faults) -> dict[str, Contender]:
    models: dict[str, Contender] = {}
    with faults.caught():
        if not section.entries():
            raise FaultError(section.line, "Name at least one model, as in `models: {WBDF: {}}`.")
        for name, item in section.entries().items():
            models[name] = Contender()  # so that a fault in it is not also one where it is named
            with faults.caught():
                models[name] = _model(item, protocol, faults)
    return models


def _model(item: Item, protocol: Protocol | None, faults: Faults) -> Contender:
    own = _read(item, _hints(Contender, Settings, but="settings"), faults)
    settings = _taken(own, Settings)
    model = Contender(settings, **own)
    if protocol != "bias" and (model.sees_bias or "generated" in model.train_on):
        raise FaultError(item.line, "Biased and generated rows need `protocol: bias`.")
    if "correct" in own and len(own) > 1:
        raise FaultError(item.line, "`correct` chooses its own rows. Drop `train_on` and `share`.")
    if "share" in own and "reference" not in model.train_on:
        raise FaultError(item.line, "`share` cuts the reference, which this model does not use.")
    try:
        model.under("default")
    except KgmlError as error:
        raise FaultError(item.line, str(error)) from None
    return model


def _bias(section: Item, protocol: Protocol | None, faults: Faults) -> Bias:
    if protocol != "bias":
        raise FaultError(section.key_line, "`bias` acts only with `protocol: bias`.")
    return Bias(**_read(section, _hints(Bias), faults))


def _published(
    section: Item, tables: Mapping[str, Dataset], models: Mapping[str, Contender], faults: Faults
) -> dict[str, dict[str, float]]:
    return {
        table: {model: item.number() for model, item in row.fields([*models], faults).items()}
        for table, row in section.fields([*tables], faults).items()
    }
