"""What every system runs. It imports nothing heavy, so that no system's memory counts that."""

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
