"""Time and peak memory of `train`, `learn` and `generate` on synthetic Criteo-shaped rows.

python benchmarks/scale.py SCRATCH_FOLDER             # 4.5 and 45 million: about 30 GB of disk
python benchmarks/scale.py SCRATCH_FOLDER --rows 1e6
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from ctr_data import write_parts


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float  # of the command and its workers together
    peak: float  # gigabytes, of the largest process


def measure(*words: object) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", "kgml.cli", *map(str, words)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=float, nargs="+", default=[4.5e6, 45e6])
    args = parser.parse_args()
    print("| Command | Rows | Processor seconds | For a million rows | Peak GB |")
    print("| --- | --- | --- | --- | --- |")
    for n in map(int, args.rows):
        folder = args.folder / str(n)
        write_parts(folder / "rows", n)
        table = [folder / "rows", "--target", "click"]
        commands = {
            "train": [*table, "--epochs", 1, "--out", folder / "model"],
            "learn": [*table, "--k", 1, "--out", folder / "network"],
            "generate": ["--network", folder / "network", "--n", n, "--out", folder / "g.parquet"],
        }
        for command, words in commands.items():
            _, seconds, peak = measure(command, *words)
            each = seconds / n * 1e6
            print(f"| {command} | {n:,} | {seconds:.0f} | {each:.0f} | {peak:.2f} |", flush=True)
