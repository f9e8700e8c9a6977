"""WBDF beside TabM on unbiased rows, each with its defaults, on one device.

    python benchmarks/against_tabm.py --device cuda
    python benchmarks/against_tabm.py higgs adult --seconds 600

Each case prints log loss / accuracy / seconds, for training and predicting in this process. On a
CPU, one epoch of TabM on a large table takes minutes.
"""

import argparse
import math
from functools import partial

import numpy as np
import pandas as pd

import kgml
from suite import cases
from suite.cases import Case
from suite.scoring import by_class, line, over_others, score
from suite.tabm_rival import tabm


def wbdf(case: Case, device: str) -> np.ndarray:
    model = kgml.train(case.biased, case.target, device=device).to(device)
    return by_class(case, model.predict(case.test.drop(columns=case.target)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop TabM after so long")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(cases.PLAIN):
        parser.error(f"no case {', '.join(unknown)}; there are {', '.join(cases.PLAIN)}")
    methods = {
        "kgml": partial(wbdf, device=args.device),
        "tabm": partial(tabm, device=args.device, seconds=args.seconds),
    }
    results = {}
    for name in args.cases or cases.PLAIN:
        case = cases.PLAIN[name](0)
        results[name] = pd.DataFrame({m: score(case, method) for m, method in methods.items()}).T
        print(line(name, results[name]), flush=True)
    print(over_others(pd.concat(results)))


if __name__ == "__main__":
    main()
