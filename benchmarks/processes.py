"""`train` as a whole command: one process, one with workers, and two under torchrun.

    python benchmarks/processes.py DATA/tables/acs_income.parquet PINCP

A fifth of the rows test. The ways take turns, and each one's quickest run counts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import kgml

TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
WAYS = {
    "One process": ([], 1),
    "With a worker": ([], 2),
    "Two under torchrun": ([*TORCHRUN, "--nproc-per-node", "2"], 1),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("target")
    parser.add_argument("--epochs", default="3")
    parser.add_argument("--runs", type=int, default=2)
    args = parser.parse_args()
    rows = pd.read_parquet(args.table).sample(frac=1, random_state=0)
    test, seconds, losses = rows[: len(rows) // 5], dict.fromkeys(WAYS, float("inf")), {}
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "rows.parquet"), Path(folder, "model")
        rows[len(test) :].to_parquet(data, index=False)
        words = ["-m", "kgml.cli", "train", data, "--target", args.target, "--out", model]
        words += ["--epochs", args.epochs, "--device", "cpu"]
        for name in [*WAYS] * args.runs:
            launcher, threads = WAYS[name]
            env, start = os.environ | {"OMP_NUM_THREADS": str(threads)}, time.perf_counter()
            subprocess.run(
                [sys.executable, *launcher, *words], env=env, check=True, stdout=sys.stderr
            )
            seconds[name] = min(seconds[name], time.perf_counter() - start)
            losses[name] = kgml.evaluate(model, test).metrics.log_loss.value
    print("| Way | Seconds | Times as fast | Test log loss |\n| --- | --- | --- | --- |")
    for name in WAYS:
        ratio = seconds["One process"] / seconds[name]
        print(f"| {name} | {seconds[name]:.1f} | {ratio:.2f} | {losses[name]:.4f} |")
