"""A DataFrame as an argument and as a result beside Ray, and a small grid search beside joblib's
own processes. Usage: tables.py [--quick]

Each round times both sides, after calls that warm them, and each ratio is taken within a round.
Whoever receives the frame sums its numbers and compares its strings, so that it is really read.
"""

import functools
import logging
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from figures import print_table, spread

import callsign

Sides = tuple[Callable[[], object], Callable[[], object]]


@functools.cache
def frame_of(mebibytes: int) -> pd.DataFrame:
    """A row has 64 bytes: four numbers, and two strings of 8 letters with their offsets."""
    rows, random = mebibytes << 14, np.random.default_rng(0)
    words = pd.array([f"word{number:04}" for number in range(10_000)], dtype="str")
    numbers = {name: random.random(rows) for name in "ab"}
    counts = {name: random.integers(1000, size=rows) for name in "cd"}
    strings = {name: words.take(random.integers(len(words), size=rows)) for name in "ef"}
    return pd.DataFrame(numbers | counts | strings)


@callsign.function
def summarise(frame: pd.DataFrame) -> float:
    numbers = sum(float(frame[name].sum()) for name in "abcd")
    return numbers + sum(int((frame[name] == "word0007").sum()) for name in "ef")


@callsign.function
def make(mebibytes: int) -> pd.DataFrame:
    return frame_of(mebibytes)


def compare(label: str, peer: str, sides: Sides, rounds: int) -> list[str]:
    times: list[list[float]] = [[], []]
    warming = 2
    for _ in range(warming + rounds):
        answers = []
        for side, taken in zip(sides, times, strict=True):
            start = time.perf_counter()
            answers.append(side())
            taken.append(1000 * (time.perf_counter() - start))
        if answers[0] != answers[1]:
            raise RuntimeError(f"{label}: the answers differ: {answers}")
    ours, theirs = (taken[warming:] for taken in times)
    ratios = [other / own for own, other in zip(ours, theirs, strict=True)]
    return [label, peer, spread(ours), spread(theirs), spread(ratios)]


def compare_frames(mebibytes: int, rounds: int) -> list[list[str]]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    import tables as here

    frame = frame_of(mebibytes)
    ray.init("local", num_cpus=1, include_dashboard=False, logging_level=logging.ERROR)
    # Ray sends an imported module's functions by name, so its worker keeps the frame, as ours does.
    ray_summarise = ray.remote(lambda given: here.summarise(given))
    ray_make = ray.remote(lambda size: here.make(size))
    try:
        with callsign.Cluster.local([__file__], cpus=1) as cluster:
            as_argument: Sides = (
                lambda: cluster.submit(summarise, frame).result(),
                lambda: ray.get(ray_summarise.remote(frame)),
            )
            as_result: Sides = (
                lambda: summarise(cluster.submit(make, mebibytes).result()),
                lambda: summarise(ray.get(ray_make.remote(mebibytes))),
            )
            return [
                compare(f"{mebibytes} MiB DataFrame as an argument", "Ray", as_argument, rounds),
                compare(f"{mebibytes} MiB DataFrame as a result", "Ray", as_result, rounds),
            ]
    finally:
        ray.shutdown()


def compare_searches(rounds: int) -> list[str]:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.tree import DecisionTreeClassifier

    x, y = load_digits(return_X_y=True)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    grid = {"decisiontreeclassifier__max_depth": range(1, 13)}

    def search() -> Any:
        scores = GridSearchCV(model, grid, n_jobs=-1).fit(x, y).cv_results_["mean_test_score"]
        return scores.tolist()

    with callsign.Cluster.local(["callsign.sklearn"]) as cluster:

        def search_on_cluster() -> Any:
            with cluster.joblib():
                return search()

        return compare("Grid search, 60 fits", "joblib", (search_on_cluster, search), rounds)


def main() -> None:
    mebibytes, rounds = (16, 2) if "--quick" in sys.argv else (256, 9)
    rows = [*compare_frames(mebibytes, rounds), compare_searches(rounds)]
    header = ["Work", "Peer", "Callsign, ms", "The peer, ms", "Times as fast"]
    print_table("Tables and estimators", [header, *rows])


if __name__ == "__main__":
    main()
