"""Hits in the cache of results, beside joblib.Memory. Usage: results.py [--quick]

Each side stores its entries first, in a temporary folder, and the two then take turns at hitting
them. A million entries take 4 GiB of disk, and may not all stay in the page cache.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from figures import number, print_table, spread

import callsign


@callsign.function("double", cache=True)
def double(x: int) -> int:
    return 2 * x


@callsign.function("last", cache=True)
def last(x: np.ndarray[Any, Any]) -> float:
    return float(x[-1])


def open_cluster(folder: str) -> callsign.Cluster:
    return callsign.Cluster.local([__file__], cpus=1, results=folder)


def hit(cluster: callsign.Cluster, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda argument: cluster.submit(function, argument).result()


def microseconds_each(
    call: Callable[[Any], Any], function: Callable[[Any], Any], arguments: Sequence[Any]
) -> float:
    start = time.perf_counter()
    results = [call(argument) for argument in arguments]
    taken = time.perf_counter() - start
    if results != [function(argument) for argument in arguments]:
        raise RuntimeError("a result is wrong")
    return 1e6 * taken / len(arguments)


def require_no_run(cluster: callsign.Cluster) -> None:
    time.sleep(1.5)  # A worker reports its counts once a second.
    if cluster.workers()[0].finished:
        raise RuntimeError("a call that should have been a hit has run")


def beside_joblib(
    label: str, function: Callable[[Any], Any], arguments: Sequence[Any], rounds: int
) -> list[str]:
    import joblib

    with tempfile.TemporaryDirectory() as folder:
        memorized = joblib.Memory(f"{folder}/joblib", verbose=0).cache(function)
        microseconds_each(memorized, function, arguments)
        with open_cluster(f"{folder}/ours") as cluster:
            microseconds_each(hit(cluster, function), function, arguments)
        with open_cluster(f"{folder}/ours") as cluster:
            turns = [
                [
                    microseconds_each(call, function, arguments)
                    for call in (hit(cluster, function), memorized)
                ]
                for _ in range(1 + rounds)
            ]
            require_no_run(cluster)
    ours, theirs = zip(*turns[1:], strict=True)
    ratio = statistics.median(theirs) / statistics.median(ours)
    return [label, spread(ours), spread(theirs), number(ratio)]


def by_size(sizes: Sequence[int], rounds: int) -> list[list[str]]:
    """Each round hits a thousand entries, chosen at random."""
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            with open_cluster(f"{folder}/{size}") as cluster:
                sum(cluster.map(double, range(size)))
        os.sync()
        times: list[list[float]] = [[] for _ in sizes]
        clusters = [open_cluster(f"{folder}/{size}") for size in sizes]
        for _ in range(1 + rounds):
            for size, cluster, taken in zip(sizes, clusters, times, strict=True):
                arguments = random.choices(range(size), k=1000)
                taken.append(microseconds_each(hit(cluster, double), double, arguments))
        for cluster in clusters:
            require_no_run(cluster)
            cluster.close()
    least = statistics.median(times[0][1:])
    return [
        [f"{size:,}", spread(taken[1:]), number(statistics.median(taken[1:]) / least)]
        for size, taken in zip(sizes, times, strict=True)
    ]


def main() -> None:
    calls, mebibytes, most, rounds = (
        (50, 1, 2000, 1) if "--quick" in sys.argv else (1000, 256, 10**6, 7)
    )
    array = np.random.default_rng(0).random(mebibytes * 2**17)
    table = [
        ["A hit", "Callsign, µs", "joblib.Memory, µs", "Times as fast"],
        beside_joblib("A small call", double, range(calls), rounds),
        beside_joblib(f"An argument of {mebibytes} MiB", last, [array], rounds),
    ]
    print_table("Cached results", table)
    sizes = by_size([1000, most], rounds)
    print_table("The cache's size", [["Entries", "A hit, µs", "Over the first"], *sizes])


if __name__ == "__main__":
    main()
