"""Networks of the population, counted from weighted rows and bent to the knowledge."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kgml.correction.evidence import Evidence
from kgml.correction.rows import Rows
from kgml.data.columns import Categorical
from kgml.data.roles import Roles
from kgml.data.table import open_table
from kgml.knowledge.learning import learn
from kgml.network.network import Network


def learn_network(evidence: Evidence, rows: Rows, names: Sequence[str], seed: int = 0) -> Network:
    """Over the columns `names`, which include the target and all that the knowledge mentions."""
    target, known = evidence.target.name, evidence.layout.known
    weight = "weight" + "_" * max(map(len, names))  # longer than any column's name
    features = tuple(name for name in names if name != target)
    text = tuple(name for name in features if isinstance(known[name], Categorical))
    frame = rows.frame[list(names)].assign(**{weight: rows.weights})
    return learn(
        open_table(frame, name=evidence.table.name),
        Roles(target, weight, keep=features, categorical=text),
        spec=evidence.spec,
        marginals=evidence.marginals,
        biased=False,
        seed=seed,
    )


@contextmanager
def quietly(name: str, *, below: int) -> Iterator[None]:
    """Hold back the messages of one logger and its children, which would only repeat ours."""
    logger = logging.getLogger(name)
    earlier = logger.level
    logger.setLevel(below)
    try:
        yield
    finally:
        logger.setLevel(earlier)
