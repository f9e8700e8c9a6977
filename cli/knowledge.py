"""The flags that say what is known about the population. They mean the same to every command."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import ReaderFlags, RoleFlags

if TYPE_CHECKING:
    from kgml.study.workspace import Workspace

Data = Annotated[
    str | None,
    typer.Argument(
        metavar="DATA",
        help="The biased table. Rows without a label stand for the rest of the population.",
    ),
]


def _knowledge(name: str, text: str, metavar: str = "FILE") -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="What you know")


@dataclass(frozen=True)
class PopulationFlags:
    """The knowledge that needs no target."""

    reference: Annotated[
        list[str] | None,
        _knowledge("--reference", "An unbiased sample, with or without the target. One of each."),
    ] = None
    marginals: Annotated[
        list[str] | None,
        _knowledge("--marginals", "Some of the columns, with a count or share. Repeatable."),
    ] = None
    where: Annotated[
        list[str] | None,
        _knowledge("--where", "The slice of the marginals, as in geo=AT or age=18+.", "DIM=VALUE"),
    ] = None
    within: Annotated[
        list[str] | None,
        _knowledge("--within", "The marginals' shares add up within each level of it.", "COL"),
    ] = None
    spec: Annotated[
        str | None, _knowledge("--spec", "kgml's YAML, another tool's network file, or a network.")
    ] = None

    def sources(
        self,
        here: "Workspace",
        data: str | None,
        reader: ReaderFlags,
        lends: bool = True,
        /,
        **more: str | None,
    ) -> dict[str, Any]:
        """The library's arguments, with `more` tables. A study `lends` its `reference`."""
        from kgml.census.choices import open_marginals
        from kgml.spec.reading import open_spec
        from kgml.study.study import Study

        options, marginals = reader.options(), [here.use(path) for path in self.marginals or ()]
        if data is None:
            here.table(None, default="biased")  # outside a study, this asks for DATA
        lends = lends and isinstance(here, Study) and self == type(self)()
        references = ["reference"] if lends else self.reference or []
        named = {role: name for role, name in {"table": data or "biased", **more}.items() if name}
        tables = here.tables([*named.values(), *references], options, side_files=marginals)
        return dict(zip(named, tables, strict=False)) | {
            "reference": tables[len(named) :],
            "marginals": open_marginals(marginals, self.where, self.within, options),
            "spec": open_spec(here.use(self.spec), options.encoding) if self.spec else None,
        }


@dataclass(frozen=True)
class KnowledgeFlags(PopulationFlags):
    follow_up: Annotated[
        str | None,
        _knowledge(
            "--follow-up", "A labelled random sample of the table's rows that have no label."
        ),
    ] = None
    outside_odds: Annotated[
        list[str] | None,
        _knowledge(
            "--outside-odds",
            "How many times the odds of a class are in rows whose outcome was not seen.",
            "CLASS=LOW:HIGH",
        ),
    ] = None
    outside_shift: Annotated[
        str | None,
        _knowledge(
            "--outside-shift",
            "How far an amount is above that of like rows, in rows where it was not seen.",
            "LOW:HIGH",
        ),
    ] = None

    def inputs(
        self,
        here: "Workspace",
        data: str | None,
        roles: RoleFlags,
        reader: ReaderFlags,
        *,
        of_figures: bool = False,
        **more: str | None,
    ) -> dict[str, Any]:
        """`sources`, with the target and what is known of it.

        A command `of_figures` makes no model, so numbers that a study's models take as classes
        can still have a mean.
        """
        from kgml.study.study import Study

        found = self.sources(here, data, reader, follow_up=self.follow_up, **more)
        spec = None if isinstance(here, Study) else found["spec"]
        from_spec = {"target": spec.target} if spec and spec.target else {}
        target = (here.written_roles if of_figures else here.roles)(**from_spec | roles.given())
        return found | {"target": target} | self.outside

    @property
    def outside(self) -> dict[str, Any]:
        """What is stated of the outcomes that nobody saw."""
        return {"outside_odds": self.outside_odds, "outside_shift": self.outside_shift}
