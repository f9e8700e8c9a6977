"""A process that takes stretches of training for another: see `workers.py`.

It reads one order a line, and answers each with an empty line. It ends when its input does, so it
never outlives the process that started it.
"""

import gc
import json
import mmap
import sys
from typing import Any

import torch

from kgml.classifiers.wbdf.training.parts import PartTrainer, Stretch, keep_memory_mapped


def mapped_parts(path: str) -> dict[str, PartTrainer]:
    """With their tensors in the file itself, so that every process sees each change.

    The file is this run's own, in its private scratch folder.
    """
    shared: Any = torch.serialization.set_default_mmap_options
    with shared(mmap.MAP_SHARED):
        return dict(torch.load(path, mmap=True, weights_only=False))


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(1)
    keep_memory_mapped()
    gc.freeze()  # searching the libraries' many objects for garbage is slow
    print(file=answers, flush=True)
    path, parts = None, {}
    for line in sys.stdin:
        order = json.loads(line)
        if order["path"] != path:
            path, parts = order["path"], mapped_parts(order["path"])
        stretch = Stretch(**order["stretch"])
        parts[stretch.part].run(stretch)
        print(file=answers, flush=True)


if __name__ == "__main__":
    main()
