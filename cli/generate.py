"""`kgml generate`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Annotated

import typer

from kgml.errors import KgmlError
from kgml.progress import progress

from .options import Json, NetworkName, ReaderFlags, Seed, flag_groups
from .output import print_json, say

if TYPE_CHECKING:
    import pandas as pd

    from kgml.data.table import Table
    from kgml.network.network import Network
    from kgml.study.workspace import Workspace

MAX_ROWS = 10**11
_ROWS_WITHOUT_DATA = 10_000


@flag_groups
def command(
    *,
    network: NetworkName = None,
    n: Annotated[
        str | None,
        typer.Option(
            "--n",
            metavar="N",
            help="How many rows: 1e6, 1000000 or 1_000_000.",
            show_default=f"as many as the network was learnt from, else {_ROWS_WITHOUT_DATA:,}",
        ),
    ] = None,
    given: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=VALUE", help="Draw only rows with this value. Repeatable."),
    ] = None,
    shard: Annotated[
        str | None,
        typer.Option(
            metavar="I/M",
            help="Write only part I of M, to split the work. Together the parts hold the same rows "
            "for any M.",
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Where to write. In a study, the default is its generated table."
        ),
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(
            metavar="DATA",
            help="Compare the generated rows with these real ones, and count how often they copy "
            "one.",
        ),
    ] = None,
    weight: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The column of sampling weights in the --check rows.",
            show_default="as the network was learnt",
        ),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The column that says which person or cluster each --check row belongs to.",
            show_default="as the network was learnt",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Draw synthetic rows from a Bayesian network, in the original columns, types and units.

    Example: kgml generate --n 1e6 --given city=Milltown
    """
    from kgml.data.writing import check_table_path, write_table
    from kgml.network.network import Network
    from kgml.study.study import Study, find_workspace

    asked, (part, n_parts) = None if n is None else _count(n), _shard(shard)
    if shard is not None and out is None:
        raise KgmlError("Give each shard a file of its own, such as --out rows/part-1.parquet.")
    if check is None and (weight or group or reader != ReaderFlags()):
        raise KgmlError(
            "--weight, --group and the flags for reading files describe the real rows of --check. "
            "Give --check DATA, or leave them out."
        )
    # A workspace of its own, so that the rows do not go out of date when this table changes.
    checking = find_workspace()
    real = None if check is None else checking.table(check, reader.options())
    if network is None and find_workspace().lacks_network():
        _learn(find_workspace(), seed)
    here = find_workspace()
    source = Network.load(here.network(network))
    values = _values(given or [], source.schema.names)
    total = asked or source.about.get("rows") or _ROWS_WITHOUT_DATA
    n_rows = total * (part + 1) // n_parts - total * part // n_parts

    def rows(task: str) -> "Iterator[pd.DataFrame]":
        """The same rows each time."""
        chunks = source.generate_chunks(total, seed=seed, given=values, shard=(part, n_parts))
        return _with_progress(task, chunks, n_rows)

    details = {"rows": n_rows, "seed": seed, "given": values, "shard": shard}
    only_checks = real is not None and out is None and not isinstance(here, Study)
    making = (
        nullcontext() if only_checks else here.new_table(out, default="generated", by="generate")
    )
    with making as output:
        if output is not None:
            checking.refuse_input(output.path)
            check_table_path(output.path, n_rows)
        checked = None
        if real is not None:  # first, so that a fault in the table leaves earlier rows in place
            from kgml.diagnosis.checking import check_generated
            from kgml.report.generated import GeneratedCheck

            found = check_generated(
                rows("Checking"),
                real,
                source,
                weight=weight or _studys("weight", here, source, real),
                group=group or _studys("group", here, source, real),
                given=values,
                seed=seed,
            )
            checked = GeneratedCheck.of(found, source)
        if output is not None:
            write_table(rows("Generating"), output.path)
            output.details.update(details)
    if as_json:
        result = details | {"out": output and output.path}
        print_json(result if checked is None else result | {"check": checked.to_json()})
        return
    if checked is not None:
        say(f"{checked}\n")
    say(f"Wrote {n_rows:,} rows to {output.path}." if output else "To keep the rows, give --out.")


def _studys(role: str, here: "Workspace", network: "Network", table: "Table") -> str | None:
    """The table's column for one of a study's roles, where the network has not recorded it."""
    from kgml.study.study import Study

    name = here.file.roles.get(role) if isinstance(here, Study) else None
    return None if name is None or role in network.about else table.find(name)


def _learn(study: "Workspace", seed: int) -> None:
    from kgml.learning.learning import learn

    reference = study.table("reference")
    with study.new_network() as output:
        network = learn(reference, study.roles(), biased=False, seed=seed)
        network.save(output.path)
    typer.echo(f"Learnt a network from reference, with k = {network.about['k']}.", err=True)


def _count(text: str) -> int:
    try:
        number = Decimal(text.replace(",", "") if re.fullmatch(r"\d+(,\d{3})+", text) else text)
        if 1 <= number <= MAX_ROWS and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise KgmlError(f"--n is {text!r}. Give a whole number from 1 to {MAX_ROWS:.0e}, such as 1e6.")


def _shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise KgmlError(
            f"--shard is {text!r}. Give the part, counted from 1, and the number of parts, as in "
            "2/4."
        )
    return int(match[1]) - 1, int(match[2])


def _values(pairs: list[str], names: tuple[str, ...]) -> dict[str, str]:
    """Names and values may both hold "=", so the split is where a column's name ends.

    age>=65 is short for age=>=65.
    """
    spelling = {name.casefold(): name for name in names} | {name: name for name in names}
    values: dict[str, str] = {}
    for pair in pairs:
        splits = [
            (pair[: m.start()].strip(), _value(pair[m.start() :]))
            for m in re.finditer("[=<>]", pair)
        ]
        if not splits:
            raise KgmlError(f"--given is {pair!r}. Write it as COL=VALUE.")
        known = [(spelling.get(a) or spelling.get(a.casefold()), b) for a, b in splits]
        name, value = next(((a, b) for a, b in reversed(known) if a), splits[0])
        if values.setdefault(name, value) != value:
            raise KgmlError(f"--given has two values for {name!r}, and no row has both. Keep one.")
    return values


def _value(rest: str) -> str:
    return rest[1:].strip() if rest.startswith("=") else re.sub(r"^([<>]=?) +", r"\1", rest)


def _with_progress(
    task: str, chunks: "Iterable[pd.DataFrame]", n_rows: int
) -> "Iterator[pd.DataFrame]":
    with progress(task, n_rows) as advance:
        for chunk in chunks:
            yield chunk
            advance(len(chunk))
