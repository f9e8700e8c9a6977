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
        help="The biased table. Rows whose target is blank stand for the rest of the population.",
    ),
]


def _knowledge(name: str, text: str, metavar: str = "FILE") -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="What you know")


@dataclass(frozen=True)
class PopulationFlags:
    """The knowledge that needs no target."""

    reference: Annotated[
        list[str] | None,
        _knowledge(
            "--reference",
            "An unbiased sample of the population. You can give one that has the target and one "
            "that does not.",
        ),
    ] = None
    marginals: Annotated[
        list[str] | None,
        _knowledge(
            "--marginals",
            "A published table, as from a census: some of the data's columns, and a count or share "
            "for each of its cells. Repeatable.",
        ),
    ] = None
    where: Annotated[
        list[str] | None,
        _knowledge(
            "--where",
            "Read only this part of the published tables, as in geo=AT or age=18+. Repeatable.",
            "DIM=VALUE",
        ),
    ] = None
    within: Annotated[
        list[str] | None,
        _knowledge(
            "--within",
            "The published shares add up to 100% within each level of this column, as row "
            "percentages do. Repeatable.",
            "COL",
        ),
    ] = None
    spec: Annotated[
        str | None,
        _knowledge(
            "--spec",
            "An expert's knowledge: a YAML spec of facts and probabilities, another tool's "
            "Bayesian network file, or a kgml network's folder.",
        ),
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
            "--follow-up",
            "A random sample of the table's unlabelled rows whose labels you obtained later, such "
            "as rejected applicants who were funded as a test.",
        ),
    ] = None
    outside_odds: Annotated[
        list[str] | None,
        _knowledge(
            "--outside-odds",
            "Assume that rows whose outcome was not seen have LOW to HIGH times the odds of CLASS, "
            "compared with similar labelled rows.",
            "CLASS=LOW:HIGH",
        ),
    ] = None
    outside_shift: Annotated[
        str | None,
        _knowledge(
            "--outside-shift",
            "Assume that a numeric target is LOW to HIGH higher in rows where it was not seen, "
            "compared with similar labelled rows.",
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
