"""The verb that compares generated rows with real ones."""

import os
from collections.abc import Mapping

from kgml.data.table import TableLike, open_table
from kgml.diagnosis import checking
from kgml.network.network import Network
from kgml.notes import each_note_once
from kgml.report.generated import GeneratedCheck


@each_note_once()
def check_generated(
    generated: TableLike,
    data: TableLike,
    *,
    network: Network | str | os.PathLike[str],
    weight: str | None = None,
    group: str | None = None,
    given: Mapping[str, object] | None = None,
    seed: int = 0,
) -> GeneratedCheck:
    """Compare generated rows with real ones, as `kgml generate --check` does.

    It is a measurement, and no guarantee of privacy. Both tables are streamed.

    Args:
        generated: The rows to check.
        data: Real rows: those that the network learnt from, to look for copies of rare ones, or
            others from the same population, for a fair measure of how alike the rows are.
        network: The network that the rows came from, or its folder.
        weight: The real rows' weights. By default, the column that the network was learnt with.
        group: Likewise, the column that says which person or cluster each real row belongs to.
        given: The values that were fixed when the rows were drawn. Only real rows that have them
            are compared.
        seed: Chooses the rows of a large table on which likeness is measured.
    """
    network = network if isinstance(network, Network) else Network.load(network)
    rows = checking.generated_chunks(open_table(generated, name="the generated table"), network)
    found = checking.check_generated(
        rows, open_table(data), network, weight=weight, group=group, given=given, seed=seed
    )
    return GeneratedCheck.of(found, network)
