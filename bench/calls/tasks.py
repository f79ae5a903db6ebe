"""What every system runs. It imports nothing heavy, so that no system's memory counts that."""

import functools
import time
from typing import Any

PAGE_BYTES = 4096
# The driver changes one byte of each of these for each call.
STAMP_BYTES = 1 << 20


def increment(x: int) -> int:
    return x + 1


def sum_of_pages(x: Any) -> int:
    """Reads each page, so that a mapping alone doesn't pass for a transfer. A stamp counts by its
    place too."""
    stamps = enumerate(x[::STAMP_BYTES].tolist())
    return int(x[::PAGE_BYTES].sum()) + sum(place * stamp for place, stamp in stamps)


@functools.cache
def _ones(size: int) -> Any:
    import numpy as np

    return np.ones(size, np.uint8)


def stamp(array: Any, call: int) -> int:
    """Makes the array differ from the last call's, and returns its `sum_of_pages`."""
    total = len(array) // PAGE_BYTES
    for place in range(len(array) // STAMP_BYTES):
        array[place * STAMP_BYTES] = mark = (call + place) % 251
        total += (1 + place) * mark - 1
    return int(total)


def stamped(size_and_call: int) -> Any:
    """Returns an array that it has already, as a caller that sends one does. The size is a multiple
    of STAMP_BYTES, and the call's number is added to it."""
    call = size_and_call % STAMP_BYTES
    array = _ones(size_and_call - call)
    stamp(array, call)
    return array


def work(steps: int) -> int:
    """Keeps a CPU busy for a time in proportion to `steps`."""
    done = 0
    while done < steps:
        done += 1
    return done


def sleep(micros: int) -> float:
    """Returns how long it took."""
    start = time.perf_counter()
    time.sleep(micros / 1e6)
    return time.perf_counter() - start
