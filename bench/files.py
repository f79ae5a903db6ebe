"""Saving and loading a model, beside safetensors and numpy.savez. Usage: files.py PROGRAM [--quick]

Each round times every side on the same tensors and file system, and each ratio is taken within a
round. A time is the best of three in a row, because whoever goes first pays for memory that the
system has yet to touch. A save makes a new file, and a load finds its file in the page
cache.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

Model = dict[str, Any]

COMPARISONS = [
    ("save", "safetensors save"),
    ("save", "numpy.savez"),
    ("map with checksums", "safetensors load"),
    ("map with checksums", "numpy.load"),
    ("load", "safetensors load"),
    ("load", "numpy.load"),
    ("save npz", "numpy.savez"),
    ("load npz", "numpy.load"),
    ("save with checksums", "save"),
    ("save with checksums and fsync", "save"),
    ("save with checksums and fsync", "safetensors save and fsync"),
]


def time_once(
    path: Path, model: Model, save: Callable[[Path], object], load: Callable[[Path], Model]
) -> tuple[float, float, float]:
    """The seconds to save, then to fsync, and to load."""
    start = time.perf_counter()
    save(path)
    saved = time.perf_counter()
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    synced = time.perf_counter()
    loaded = load(path)
    done = time.perf_counter()
    path.unlink()
    if not all(np.array_equal(loaded[name], array) for name, array in model.items()):
        raise RuntimeError("the model came back changed")
    return saved - start, synced - saved, done - synced


def time_peer(
    path: Path, model: Model, save: Callable[[Path], object], load: Callable[[Path], Model]
) -> tuple[float, float, float]:
    saves, syncs, loads = zip(*(time_once(path, model, save, load) for _ in range(3)), strict=True)
    return min(saves), min(syncs), min(loads)


def run_round(program: str, folder: Path, model: Model) -> dict[str, float]:
    ours = subprocess.check_output([program, folder / "source", folder / "ours"])
    times: dict[str, float] = json.loads(ours)
    save, sync, load = time_peer(folder / "a", model, lambda to: save_file(model, to), load_file)
    times |= {"safetensors save": save, "safetensors save and fsync": save + sync}
    times["safetensors load"] = load
    times["numpy.savez"], _, times["numpy.load"] = time_peer(
        folder / "b.npz", model, lambda to: np.savez(to, **model), lambda path: dict(np.load(path))
    )
    return times


def main() -> None:
    quick = "--quick" in sys.argv
    random = np.random.default_rng(0)
    model: Model = {}
    for layer in range(2 if quick else 64):
        model[f"layer{layer}.weight"] = random.random((1024, 1024), dtype=np.float32)
        model[f"layer{layer}.bias"] = random.random(1024, dtype=np.float32)
    with tempfile.TemporaryDirectory() as name:
        save_file(model, Path(name, "source"))
        rounds = [run_round(sys.argv[1], Path(name), model) for _ in range(1 if quick else 5)]

    mebibytes = sum(array.nbytes for array in model.values()) / 2**20
    print(f"{len(model)} tensors, {mebibytes:.0f} MiB; medians of {len(rounds)} rounds")
    for ours, other in COMPARISONS:
        ratios = [times[ours] / times[other] for times in rounds]
        ms = {
            key: 1000 * statistics.median(times[key] for times in rounds) for key in (ours, other)
        }
        print(
            f"{ours:<30}{ms[ours]:5.0f} ms  {other:<27}{ms[other]:5.0f} ms  "
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
