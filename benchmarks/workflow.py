"""The researcher's five lines, as typed, beside the baselines that `evaluate` asks for.

    python benchmarks/workflow.py DATA                      # Adult, both methods, three seeds
    python benchmarks/workflow.py DATA --tables kdd99 higgs --methods shap --seeds 0

DATA is a folder that holds adult.parquet, kdd99.parquet and higgs.parquet.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

TARGETS = {"adult": "income", "kdd99": "attack", "higgs": "label"}
MIX = "biased+generated-wbdf"


def run_study(source: Path, method: str, seed: int, baselines: list[str]) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:

        def kgml(line: str) -> dict:
            words = [sys.executable, "-m", "kgml.cli", *line.split(), f"--seed={seed}", "--json"]
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"kgml {line} failed:\n{done.stderr}")
            return json.loads(done.stdout)

        data = f"{source.stem}.csv"
        pd.read_parquet(source).to_csv(Path(folder, data), index=False)
        start = time.perf_counter()
        kgml(f"init {data} --target {TARGETS[source.stem]}")
        removal = kgml(f"make-biased --method {method}")
        kgml("generate --n 1e6")
        kgml("train --mix generated,biased")
        kgml("evaluate")
        seconds = time.perf_counter() - start
        for baseline in baselines:
            kgml(f"train --mix {baseline}")
        models = kgml("evaluate")["models"]

    print(source.stem, method, seed, [v["value"] for v in removal["values"]], file=sys.stderr)
    named = {baseline: models[f"{baseline}-wbdf"] for baseline in baselines} | {"mix": models[MIX]}
    return {
        "table": source.stem,
        "method": method,
        "seed": str(seed),
        "rows kept %": 100 * removal["rows_after"] / removal["rows_before"],
        **{f"{name} accuracy %": 100 * found["accuracy"] for name, found in named.items()},
        "lift %": 100 * models[MIX]["lift"],
        **{f"{name} log loss": found["log_loss"] for name, found in named.items()},
        "five lines, s": round(seconds),
    }


def print_row(row: dict[str, object]) -> None:
    cells = (
        f"{value:.{3 if 'loss' in name else 2}f}" if isinstance(value, float) else str(value)
        for name, value in row.items()
    )
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", choices=TARGETS, default=["adult"])
    parser.add_argument("--methods", nargs="+", choices=["shap", "rf"], default=["shap", "rf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--reference", action="store_true", help="also train on the reference")
    args = parser.parse_args()

    baselines = ["biased", "reference"] if args.reference else ["biased"]
    headed = False
    for table, method in itertools.product(args.tables, args.methods):
        rows = []
        for seed in args.seeds:
            rows.append(run_study(args.data / f"{table}.parquet", method, seed, baselines))
            if not headed:
                print_row({name: name for name in rows[0]})
                print_row(dict.fromkeys(rows[0], "---"))
                headed = True
            print_row(rows[-1])
        if len(rows) > 1:
            means = pd.DataFrame(rows).mean(numeric_only=True).to_dict()
            print_row(rows[0] | means | {"seed": "mean", "five lines, s": ""})


if __name__ == "__main__":
    main()
