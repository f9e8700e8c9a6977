"""Train on a biased table, with what you know about the population.

The names in `__all__` are the public interface. Each loads its libraries when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgml.errors import KgmlError

if TYPE_CHECKING:
    from kgml.api import (
        check_generated,
        choose,
        correct,
        diagnose,
        distil,
        estimate,
        evaluate,
        explain,
        export,
        learn,
        make_biased,
        predict,
        train,
        weigh,
    )
    from kgml.classifiers.mix_sources import Source
    from kgml.classifiers.settings import Settings
    from kgml.data.options import ReadOptions
    from kgml.data.roles import Roles
    from kgml.data.table import open_table
    from kgml.exchange.pgmpy_adapter import from_pgmpy, to_pgmpy
    from kgml.model.model import Model
    from kgml.network.network import Network
    from kgml.sklearn import BINClassifier, CorrectedClassifier, CorrectedRegressor, WBDFClassifier
    from kgml.study.splits import split

__version__ = "0.3.0"
__all__ = [
    "BINClassifier",
    "CorrectedClassifier",
    "CorrectedRegressor",
    "KgmlError",
    "Model",
    "Network",
    "ReadOptions",
    "Roles",
    "Settings",
    "Source",
    "WBDFClassifier",
    "check_generated",
    "choose",
    "correct",
    "diagnose",
    "distil",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "from_pgmpy",
    "learn",
    "make_biased",
    "open_table",
    "predict",
    "split",
    "to_pgmpy",
    "train",
    "weigh",
]

# Every other name is in kgml.api.
_HOMES = {
    "BINClassifier": "sklearn",
    "CorrectedClassifier": "sklearn",
    "CorrectedRegressor": "sklearn",
    "Model": "model.model",
    "Network": "network.network",
    "ReadOptions": "data.options",
    "Roles": "data.roles",
    "Settings": "classifiers.settings",
    "Source": "classifiers.mix_sources",
    "WBDFClassifier": "sklearn",
    "from_pgmpy": "exchange.pgmpy_adapter",
    "open_table": "data.table",
    "split": "study.splits",
    "to_pgmpy": "exchange.pgmpy_adapter",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kgml' has no attribute {name!r}")
    return getattr(import_module(f"kgml.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
