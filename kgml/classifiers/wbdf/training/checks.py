"""Refuse a request to train that could not do what it says, before the work starts."""

import logging
from dataclasses import fields

import pandas as pd

from kgml.classifiers.protocol import Classifier
from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.classifier import Wbdf
from kgml.classifiers.wbdf.plan import chosen_parts
from kgml.classifiers.wbdf.world import World
from kgml.data.columns import UNKNOWN
from kgml.data.roles import Roles
from kgml.data.schema import Schema
from kgml.errors import KgmlError
from kgml.network.network import Network

logger = logging.getLogger(__name__)

_FREE_AFTER_START = {"freeze", "weigh", "epochs", "patience", "batch_size", "learning_rate"}


def check_settings(settings: Settings, network: Network | None) -> None:
    parts = chosen_parts(settings)
    untrained = set(settings.freeze) - {"broad"}
    if untrained:
        raise KgmlError(
            f"The {min(untrained)} part would be frozen before it has learnt anything. Name a "
            "model to start from with --start, or leave the part out with --without."
        )
    if network is not None and "broad" not in parts:
        raise KgmlError("This model has no broad part, so it cannot use a network. Drop it.")
    if network is not None and settings.k is not None:
        raise KgmlError(
            "The network is already learnt, so k has no effect. Give k to `learn` instead."
        )


def checked_start(
    start: Classifier, settings: Settings, roles: Roles, network: Network | None
) -> Wbdf:
    if not isinstance(start, Wbdf):
        raise KgmlError(f"A {start.kind} classifier cannot be trained further. Leave out --start.")
    given = [f.name for f in fields(settings) if getattr(settings, f.name) != f.default]
    fixed = [name for name in given if name not in _FREE_AFTER_START]
    if fixed or network is not None:
        raise KgmlError(f"The model to start from fixes {(*fixed, 'network')[0]!r}. Drop it.")
    unknown = set(settings.freeze) - set(start.design.parts)
    if unknown:
        raise KgmlError(f"The model to start from has no part {min(unknown)!r} to freeze.")
    if roles.target != start.schema.target:
        raise KgmlError(
            f"The model to start from predicts {start.schema.target!r}, not {roles.target!r}."
        )
    barred = {*roles.ignore, *roles.not_predictors}
    if roles.strata is not None and roles.strata not in roles.keep:
        barred.add(roles.strata)
    barred &= set(start.schema.features)
    if barred:
        raise KgmlError(
            f"The model to start from reads {min(barred)!r}. To do without it, train a new one."
        )
    return start


def check_same_run(
    world: World, options: object, network: Network | None, start: Classifier | None
) -> None:
    """Refuse processes that differ. Each fits its own bins, and they only average their weights."""
    models = [
        network and (network.schema.to_json(), network.parents),
        start and start.record.history,
    ]
    if world.size > 1 and not world.all_have(repr((options, models)).encode()):
        raise KgmlError(
            f"The {world.size} processes were given different tables, options or models. Start "
            "each with the same command, on the same files."
        )


def check_network(network: Network, schema: Schema, sample: pd.DataFrame) -> None:
    """A BIN sums out what it cannot read, so one that matches nothing would be silently idle."""
    if network.schema.target != schema.target:
        raise KgmlError(
            f"The network's target is {network.schema.target!r}, not {schema.target!r}. "
            "Learn it again with this target."
        )
    shared = [name for name in network.schema.features if name in schema.features]
    readable = []
    for name in shared:
        column, cells = network.schema[name], sample[name].dropna()
        unknown = column.encode(cells) == UNKNOWN
        if 2 * unknown.sum() <= len(cells):
            readable.append(name)
            continue
        logger.warning(
            "The network has no state for most values of %r, such as %r; its own include %r.",
            *(name, str(cells[unknown].iloc[0]), column.states[0]),
        )
    if not readable:
        raise KgmlError(
            "The network can read none of the table's predictors. Its columns are "
            f"{', '.join(network.schema.features[:12])}: use the same names and levels."
        )
