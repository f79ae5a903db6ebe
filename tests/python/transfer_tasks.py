import os
import time

import numpy as np

import callsign

kept = []


@callsign.function("full")
def full(size: int, byte: int) -> np.ndarray:
    return np.full(size, byte, np.uint8)


@callsign.function("total")
def total(array: np.ndarray) -> int:
    return int(array.sum(dtype=np.int64))


@callsign.function("keep")
def keep(array=None) -> list[int]:
    """Returns the totals of all that this process has kept."""
    kept.extend([] if array is None else [array])
    return [total(each) for each in kept]


@callsign.function("hang")
def hang(array: np.ndarray) -> None:
    time.sleep(3600)


@callsign.function("pid")
def pid() -> int:
    return os.getpid()
