"""kgml train"""

import logging
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from kgml.errors import KgmlError

from .options import Device, Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, say

if TYPE_CHECKING:
    from kgml.classifiers.mix_sources import Source
    from kgml.classifiers.settings import Settings
    from kgml.model.model import Model
    from kgml.study.workspace import Workspace

logger = logging.getLogger(__name__)

T = TypeVar("T")


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Model and training")


@dataclass(frozen=True)
class SettingsFlags:
    """`Settings`, as typed. What is left out follows the shape of the data."""

    architecture: Annotated[
        str | None,
        _flag(
            "NAME",
            "wbdf (wide, broad, deep and factorized; the default), one of its parts alone (w, b, "
            "d, f), or a baseline: lr, wd, xdeepfm, dcn, fm, fnn, ipnn, fibinet, onn.",
        ),
    ] = None
    preset: Annotated[
        str | None, _flag("paper", "Use the method and settings as the paper describes them.")
    ] = None
    without: Annotated[
        str | None,
        _flag("PART,...", "The parts to leave out, of wide, broad, deep and factorized."),
    ] = None
    freeze: Annotated[
        str | None, _flag("PART,...", "The parts to keep as they are in the --start model.")
    ] = None
    broad: Annotated[
        str | None,
        _flag(
            "frozen|eq7|eq6",
            "Keep the tables of the Bayesian network (the BIN, or broad part) fixed, or train them "
            "by the paper's equation 7 or 6.",
        ),
    ] = None
    attention: Annotated[
        str | None,
        _flag(
            "gate|eq8|none",
            "How the parts are combined: by a learnt gate, by the paper's equation 8, or as a "
            "plain sum.",
        ),
    ] = None
    numbers: Annotated[
        str | None,
        _flag("piecewise|bins", "Embed a numeric column piecewise linearly, or by its bins."),
    ] = None
    weigh: Annotated[
        str | None,
        _flag(
            "sources|rows",
            "In a mix, give equal weight to each table (sources) or to each row (rows).",
        ),
    ] = None
    k: Annotated[
        int | None,
        _flag(
            "N",
            "The most parents of a column, besides the target, if the Bayesian network is learnt "
            "here.",
        ),
    ] = None
    embedding: Annotated[int | None, _flag("N", "Size of each column's embedding.")] = None
    hidden: Annotated[str | None, _flag("N,N,N", "Units in each deep layer.")] = None
    cin: Annotated[str | None, _flag("N,N,N", "Feature maps in each factorized layer.")] = None
    dropout: Annotated[float | None, _flag("SHARE", "Dropout in the deep layers.")] = None
    epochs: Annotated[
        int | None,
        _flag(
            "N",
            "Train for at most N epochs. An epoch shows the real rows about once, beside the "
            "generated rows that make up their share of the mix. If all are generated, it shows "
            "up to 100,000.",
        ),
    ] = None
    patience: Annotated[
        int | None, _flag("N", "Stop after N epochs without improvement; 0 never stops early.")
    ] = None
    batch_size: Annotated[int | None, _flag("N", "The number of rows in each training step.")] = (
        None
    )
    learning_rate: Annotated[float | None, _flag("RATE", "The optimiser's step size.")] = None

    def settings(self, *, network_given: bool, from_generated: bool) -> "Settings":
        from kgml.classifiers.settings import Settings
        from kgml.classifiers.wbdf.plan import paper_settings

        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & {"without", "freeze"}:
            given[name] = tuple(part.strip() for part in given[name].split(","))
        for name in given.keys() & {"hidden", "cin"}:
            sizes = given[name].split(",")
            if not all(size.strip().isdecimal() for size in sizes):
                raise KgmlError(f"--{name} takes sizes such as 64,64,64, not {given[name]!r}.")
            given[name] = tuple(map(int, sizes))
        preset = given.pop("preset", None)
        if preset not in (None, "paper"):
            raise KgmlError(f"There is no preset {preset!r}. The only one is 'paper'.")
        if preset is None:
            return Settings(**given)
        return paper_settings(network_given=network_given, from_generated=from_generated, **given)


@flag_groups
def command(
    data: Annotated[str | None, typer.Argument(help="The table to train on.")] = None,
    *,
    mix: Annotated[
        str | None,
        typer.Option(
            metavar="A,B:3",
            help="Train on several tables. They get equal weight, unless a number after a colon "
            "gives a table more or less.",
        ),
    ] = None,
    network: Annotated[
        str | None,
        typer.Option(
            "--network",
            metavar="NETWORK",
            help="The Bayesian network (BIN) to use as the broad part. The default is the one that "
            "the generated rows came from.",
        ),
    ] = None,
    validation: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="Held-out rows that decide when training stops."),
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Continue training from this model.")
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="MODEL", help="The model's folder.")] = None,
    flags: SettingsFlags,
    reader: ReaderFlags,
    roles: RoleFlags,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a classifier on a table, or on a mix of tables. A killed run resumes if run again.

    Example:

        kgml train --mix generated,biased
    """
    from kgml.classifiers.mix_sources import Source
    from kgml.classifiers.wbdf.plan import chosen_parts
    from kgml.classifiers.wbdf.world import is_first_process
    from kgml.model.model import Model
    from kgml.model.training import train
    from kgml.network.network import Network
    from kgml.study.study import find_workspace

    here = find_workspace()
    shares = _parse_mix(data, mix)
    earlier = None if start is None else Model.load(here.model(start))
    if earlier is not None and roles.target is None:
        roles = replace(roles, target=earlier.target)
    columns = roles.resolve(here)
    tables = here.tables([*shares, *filter(None, [validation])], reader.options())
    sources = {
        name: Source(table, share, generated=here.is_generated(name))
        for (name, share), table in zip(shares.items(), tables, strict=False)
    }
    generated = [name for name, source in sources.items() if source.generated]
    if flags.preset and start:
        raise KgmlError(
            "The --start model already has its architecture, so --preset does not apply. Leave out "
            "one of them."
        )
    settings = flags.settings(network_given=bool(network), from_generated=bool(generated))
    bin_folder = None if network is None else here.network(network)
    if network is None and start is None and "broad" in chosen_parts(settings):
        bin_folder = _network_of(generated, here)
    bin_network = None if bin_folder is None else Network.load(bin_folder)
    if flags.preset:
        sources |= {name: _as_in_the_paper(name, sources[name], here, seed) for name in generated}
    stop_on = tables[-1] if validation else here.validation_for(shares)
    label = settings.label if earlier is None else f"{earlier.about['label']}-tuned"
    # A network of one's own choice is knowledge, so such a model is no baseline.
    learns_from = _without_paths(shares)
    learns_from |= {"network": max(shares.values())} if network and not generated else {}

    making = here.new_model(out, mix=learns_from, architecture=label)
    with making if is_first_process() else nullcontext() as output:
        folder = here.model_path(out, mix=learns_from, architecture=label)
        model = train(
            _without_paths(sources),
            columns,
            network=bin_network,
            validation=stop_on,
            settings=settings,
            start=earlier,
            on_epoch=None if output is None else _log_epoch,
            checkpoint=folder.resolve().with_name(f"{folder.resolve().name}.checkpoint"),
            device=device,
            seed=seed,
        )
        if output is None:
            return
        model.save(folder)
    _show(model, folder, None if stop_on is None else stop_on.name, as_json)


def _parse_mix(data: str | None, mix: str | None) -> dict[str, float]:
    if data is not None and mix is None:
        return {data: 1.0}
    if data is not None or mix is None:
        raise KgmlError("Give either a table or --mix, as in `kgml train --mix generated,biased`.")
    shares = {}
    for item in (item.strip() for item in mix.split(",")):
        name, colon, weight = item.rpartition(":")
        if not colon or Path(item).exists():
            name, weight = item, "1"
        if not name or name in shares:
            raise KgmlError(f"--mix {mix} has an empty or repeated name. Name each table once.")
        try:
            shares[name] = float(weight)
        except ValueError:
            raise KgmlError(f"In --mix, {item!r} needs a number after the colon.") from None
    return shares


def _without_paths(by_table: dict[str, T]) -> dict[str, T]:
    """Under the names that the model keeps. Files of one name in two folders are numbered."""
    from kgml.data.saving import shown_name

    names = [shown_name(table) for table in by_table]
    names = [f"{x} ({i})" if names.count(x) > 1 else x for i, x in enumerate(names, 1)]
    return dict(zip(names, by_table.values(), strict=True))


def _network_of(generated: list[str], here: "Workspace") -> Path | None:
    folders = {here.network_of(name) for name in generated}
    if len(folders) > 1:
        raise KgmlError("The generated tables come from different networks. Choose a --network.")
    return next(iter(folders), None)


def _as_in_the_paper(name: str, generated: "Source", here: "Workspace", seed: int) -> "Source":
    """Keep as many generated rows as their network was learnt from."""
    from kgml.data.table import open_table
    from kgml.network.network import Network

    folder, table = here.network_of(name), open_table(generated.table)
    about = {} if folder is None else Network.load(folder).about
    if about.get("k") != 3:
        logger.warning("The paper's BIN has k = 3, and this one has not. Use `kgml learn --k 3`.")
    if not 0 < about.get("rows", 0) < table.n_rows:
        return generated
    logger.info("As in the paper, using %s rows of %s.", f"{about['rows']:,}", name)
    return replace(generated, table=table.sample(about["rows"], seed))


def _log_epoch(epoch: dict[str, Any]) -> None:
    losses = (f"{k.replace('_', ' ')} {v:.4f}" for k, v in epoch.items() if k.endswith("_loss"))
    logger.info("Epoch %d: %s", epoch["epoch"], ", ".join(losses))


def _show(model: "Model", folder: Path, validation: str | None, as_json: bool) -> None:
    from kgml.report.training import training_summary

    if as_json:
        best = model.history[model.about["best_epoch"] - 1]
        print_json({"model": str(folder), "epochs": len(model.history), "best": best} | model.about)
        return
    for line in training_summary(model, str(folder), validation):
        say(line)
