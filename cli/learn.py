"""`kgml learn`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from kgml.errors import KgmlError

from .options import Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from kgml.learning.shaping import Search
    from kgml.network.network import Network


@flag_groups
def command(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="The rows to learn from. In a study, the default is its reference table.",
        ),
    ] = None,
    *,
    k: Annotated[
        int | None,
        typer.Option(
            "--k",
            metavar="N",
            help="The most parents that a column may get in the graph. With kdb, the target is one "
            "more.",
            show_default="chosen on held-out rows",
        ),
    ] = None,
    structure: Annotated[
        str | None,
        typer.Option(
            metavar="nb|tan|kdb|hill-climb",
            help="The kind of graph: naive Bayes, tree-augmented naive Bayes, k-dependence Bayes, "
            "or one found by hill climbing.",
            show_default="kdb",
        ),
    ] = None,
    spec: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="An expert's knowledge: a YAML spec of facts and probabilities, another tool's "
            "Bayesian network file, or a kgml network's folder.",
        ),
    ] = None,
    marginals: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="A published table of counts or shares that the network must match. Repeatable.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DIM=VALUE",
            help="Read only this part of the published tables, as in geo=AT or age=18+. "
            "Repeatable.",
        ),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="The published shares add up to 100% within each level of this column, as row "
            "percentages do. Repeatable.",
        ),
    ] = None,
    biased: Annotated[
        bool | None,
        typer.Option(
            "--biased/--unbiased",
            help="Whether DATA is a biased sample. By default it is taken to be one if there are "
            "marginals or facts, or if the spec names selection columns.",
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="NETWORK", help="A folder, or a .yaml file to get an editable spec."),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    roles: RoleFlags,
    reader: ReaderFlags,
) -> None:
    """Learn a Bayesian network from rows, an expert's spec and census tables, in any mix.

    Example: kgml learn loans.csv --target default --marginals census.csv --out network
    """
    from kgml.data.option_checks import check_options
    from kgml.data.roles import Roles
    from kgml.data.saving import check_file_replaceable
    from kgml.learning.learning import learn
    from kgml.spec.exporting import SUFFIXES, export, is_export
    from kgml.spec.reading import open_spec
    from kgml.study.study import Study, find_workspace

    if roles.not_predictors:
        raise KgmlError("A network describes every column. Give --not-predictor to `kgml train`.")
    here, options = find_workspace(), reader.options()
    in_study = isinstance(here, Study)
    data = "reference" if data is None and in_study else data
    if biased is None and in_study:
        biased = {"reference": False, "biased": True}.get(data or "")
    tables = [here.table_path(name) for name in [*filter(None, [data]), *(marginals or ())]]
    check_options(replace(options, encoding=None) if spec else options, tables)
    opened = None if spec is None else open_spec(here.use(spec), options.encoding)
    given = roles.given()
    if opened is not None and opened.target is not None and not in_study:
        given = {"target": opened.target} | given

    exported = Path(out) if out is not None and Path(out).suffix.lower() in SUFFIXES else None
    if exported is not None:
        here.refuse_input(exported)
        check_file_replaceable(exported, is_export)
    with nullcontext() if exported else here.new_network(out) as output:
        target: Roles | None = here.roles(**given) if given or data else None
        network = learn(
            None if data is None else tables[0],
            target,
            k=k,
            structure=cast("Search | None", structure),
            spec=opened,
            marginals=tables[data is not None :],
            where=where,
            within=within,
            biased=biased,
            options=options,
            seed=seed,
        )
        if output is None:
            path = Path(out or "")
            export(network, path)
        else:
            path = output.path
            network.save(path)
    if as_json:
        print_json(_summary(network) | {"out": path})
    else:
        _show(network)
        say(f"\nWrote {path}.")


def _summary(network: "Network") -> dict[str, Any]:
    nodes = {
        node: {"states": table.n_states, "parents": table.parents, "sources": table.sources}
        for node, table in network.tables.items()
    }
    return {"target": network.schema.target, **network.about, "nodes": nodes}


def _show(network: "Network") -> None:
    about = network.about
    facts = [f"{len(network.tables)} columns", f"structure {about['structure']}"]
    facts += [f"k = {about['k']}"] if about["k"] is not None else []
    facts += [f"{about['rows']:,} rows"] if about["rows"] else []
    print_table(
        ["Column", "States", "Parents", "Table from"],
        [
            [node, table.n_states, ", ".join(table.parents), ", ".join(table.sources)]
            for node, table in network.tables.items()
        ],
        title=f"A network of {', '.join(facts)}\n",
    )
    for marginal in about["marginals"]:
        print_table(
            [*marginal["columns"], "Wanted", "Achieved"],
            [
                [*cell["labels"], f"{cell['wanted']:.2%}", f"{cell['achieved']:.2%}"]
                for cell in marginal["cells"]
            ],
            title=f"\n{marginal['name']}\n",
        )
