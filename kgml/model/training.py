"""`train`: from tables to a model."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.amounts import AmountLearner
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import Learner
from kgml.classifiers.settings import Settings
from kgml.data.roles import Roles, as_roles, row_weights, with_kind_of_target
from kgml.data.schema import Schema
from kgml.data.table import TableLike, open_table
from kgml.errors import KgmlError
from kgml.model.model import Model
from kgml.model.profile import ROWS, Rows
from kgml.network.network import Network
from kgml.notes import each_note_once
from kgml.stats.design import cluster_codes, effective_size, normalised


@each_note_once()
def train(
    data: TableLike | Mapping[str, TableLike | Source],
    target: str | Roles | None = None,
    *,
    network: Network | None = None,
    validation: TableLike | None = None,
    settings: Settings | None = None,
    classes: Sequence[object] = (),
    start: Model | None = None,
    on_epoch: Callable[[dict[str, Any]], None] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Model:
    """Train a classifier on one table, or on a mix of named ones.

    A target of over 20 different numbers is an amount, unless `Roles` name it as categorical.

    Args:
        data: A table, or tables by name. They weigh equally unless a `Source` gives a share.
        target: The column to predict, or `Roles` for the other columns too. `start` knows its own.
        network: The Bayesian network (BIN) of the broad part. By default it is learnt from `data`.
        validation: Rows that decide when to stop. Without them, some real rows are held out.
        settings: The architecture, sizes and schedule.
        classes: Classes to predict though no row may have them.
        start: A model to go on training, with its bins and BIN. It is left unchanged.
        on_epoch: Called with each epoch's entry in the history.
        checkpoint: A folder for the run's state. The same call resumes from it.
        device: auto, cpu or cuda.
        seed: The same seed gives the same model on one machine.
    """
    from kgml.classifiers.wbdf.ensemble import Ensemble
    from kgml.classifiers.wbdf.training.fitting import WbdfLearner
    from kgml.classifiers.wbdf.world import joined_world

    if start is not None and start.steps:
        raise KgmlError("A corrected model cannot be trained further. Run `kgml correct` again.")
    if target is None:
        if start is None:
            raise KgmlError("Give `target`, the column to predict.")
        target = start.target

    def opened(name: str, given: TableLike | Source) -> Source:
        """With its columns spelt as in the model or the network that came with it."""
        source = given if isinstance(given, Source) else Source(given)
        table = open_table(source.table, name=name)
        if start is not None:
            table = start.open(table)
        elif network is not None:
            table = table.aligned(network.schema.names)
        with joined_world(device) as world:
            return replace(source, table=world.shared(table))

    earlier = None if start is None else start.learnt
    earlier = earlier.nets[0] if isinstance(earlier, Ensemble) else earlier
    learner: Learner = WbdfLearner(
        settings or Settings(), device, network, validation, earlier, on_epoch, checkpoint
    )
    named = data if isinstance(data, Mapping) else {"data": data}
    sources = {name: opened(name, given) for name, given in named.items()}
    brought = network if start is None else start
    roles = _with_kind(
        as_roles(target), sources, None if brought is None else brought.schema, classes
    )
    if roles.is_amount:
        learner = AmountLearner(learner, validation=validation)
    model = Model(learner.fit(sources, roles, classes, seed))
    return model.profiled([_population(model, sources.values())])


def _population(model: Model, sources: Collection[Source]) -> Rows:
    """A sample of the mix. Where it has generated rows, they alone stand for the population."""
    sources = [source for source in sources if source.generated] or sources
    roles, frames, weights, clusters = Roles(**model.about["roles"]), [], [], []
    for source in sources:
        table = open_table(source.table)
        if set(model.predictors) <= set(map(table.find, model.predictors)):
            table = model.open(table)
        frame = table.sample(ROWS // len(sources), 0)
        own = row_weights(frame, roles.weight if roles.weight in frame.columns else None)
        frames.append(frame.reindex(columns=list(model.predictors)))
        weights.append(source.share * normalised(own))
        units = frame[roles.group] if roles.group in frame.columns else frame.index
        clusters.append(np.bincount(cluster_codes(pd.Series(units)), weights[-1]))
    size = effective_size(np.concatenate(clusters))
    return Rows(pd.concat(frames, ignore_index=True), np.concatenate(weights), size)


def _with_kind(
    roles: Roles, sources: Mapping[str, Source], earlier: Schema | None, classes: Sequence[object]
) -> Roles:
    """The target is of the kind that an `earlier` model or network has, or else by the rule."""
    if not sources:
        return roles
    table = open_table(min(sources.values(), key=lambda source: source.generated).table)
    if earlier is None or earlier.target is None:
        roles = with_kind_of_target(table, roles.of_classes if len(classes) else roles)
        if roles.is_amount and len(classes):
            raise KgmlError(
                f"{roles.target!r} is an amount, so `classes` does not apply. Leave it out."
            )
        return roles
    named = {role for role in ("numeric", "categorical") if roles.target in getattr(roles, role)}
    if named - {"numeric" if earlier.is_amount else "categorical"}:
        raise KgmlError(
            f"{roles.target!r} {'is an amount' if earlier.is_amount else 'has classes'} in the "
            f"model or network that was given. Leave out --{min(named)} {roles.target}."
        )
    if earlier.is_amount and not named:
        return replace(roles, numeric=(*roles.numeric, roles.target))
    return roles
