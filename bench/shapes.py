"""Nested tasks, a gang's start and a pool's map, beside Ray. Usage: shapes.py [--quick] [--alone]

Both sides have this host's CPUs. Each work gets a new cluster while the other side is stopped, and
its first run, which warms the processes, is not counted. A gang is timed until its ranks have
summed a number, so its teardown doesn't count. `--alone` leaves out Ray and the gang.
"""

import contextlib
import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from figures import number, print_table, spread

import callsign

CPUS = max(2, len(os.sched_getaffinity(0)))
# Does something once, and returns its answer and the time at which it had that.
Work = Callable[[], tuple[int, float]]


@callsign.function("tree.waiting")
def waiting_tree(depth: int) -> int:
    if depth == 0:
        return 1
    cluster = callsign.context().cluster
    halves = [cluster.submit(waiting_tree, depth - 1) for _ in range(2)]
    return 1 + sum(half.result() for half in halves)


@callsign.function("tree.join")
def join(left: int, right: int) -> int:
    return 1 + left + right


@callsign.function("tree.returning")
def returning_tree(depth: int) -> int | callsign.Future[int]:
    if depth == 0:
        return 1
    cluster = callsign.context().cluster
    return cluster.submit(join, *(cluster.submit(returning_tree, depth - 1) for _ in range(2)))


@callsign.actor("pool.Identity")
class Identity:
    def same(self, x: int) -> int:
        return x


def sum_over_ranks(path: str) -> None:
    """Leaves the sum, and the time at which it was known, in the file."""
    import torch

    ones = torch.ones(1)
    torch.distributed.all_reduce(ones)
    if torch.distributed.get_rank() == 0:
        Path(path).write_text(f"{int(ones)} {time.monotonic()}")


@callsign.function("gang.meet")
def meet(path: str) -> None:
    import torch

    torch.distributed.init_process_group("gloo")
    sum_over_ranks(path)
    torch.distributed.destroy_process_group()


def timed(work: Callable[[], int]) -> Work:
    return lambda: (work(), time.monotonic())


def timed_by_ranks(run: Callable[[str], object]) -> Work:
    def work() -> tuple[int, float]:
        with tempfile.TemporaryDirectory() as folder:
            run(f"{folder}/sum")
            answer, ended = Path(folder, "sum").read_text().split()
        return int(answer), float(ended)

    return work


@contextlib.contextmanager
def on_callsign(name: str, size: int) -> Iterator[Work]:
    with callsign.Cluster.local([__file__], cpus=CPUS, show_output=False) as cluster:
        if name == "gang":
            yield timed_by_ranks(
                lambda path: cluster.options(ranks=size).submit(meet, path).result()
            )
        elif name == "pool":
            with cluster.options(replicas=CPUS).actor(Identity) as pool:
                yield timed(lambda: sum(pool.map("same", range(size))))
        else:
            yield timed(lambda: cluster.submit(f"tree.{name}", size).result())


@contextlib.contextmanager
def on_ray(name: str, size: int) -> Iterator[Work]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    def waiting_body(levels: int) -> Any:
        return 1 + sum(ray.get([waiting.remote(levels - 1) for _ in range(2)])) if levels else 1

    # Ray doesn't take a returned reference for its value, so the join does that.
    def joined_body(*halves: Any) -> Any:
        return 1 + sum(half if isinstance(half, int) else ray.get(half) for half in halves)

    def returning_body(levels: int) -> Any:
        return joined.remote(*(returning.remote(levels - 1) for _ in range(2))) if levels else 1

    waiting, joined, returning = map(ray.remote, (waiting_body, joined_body, returning_body))

    def train(path: str) -> None:
        from ray.train import RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        where, scale = (
            RunConfig(storage_path=os.path.dirname(path)),
            ScalingConfig(num_workers=size),
        )
        TorchTrainer(lambda: sum_over_ranks(path), scaling_config=scale, run_config=where).fit()

    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    ray.init("local", num_cpus=CPUS, include_dashboard=False, **quiet)
    try:
        if name == "gang":
            yield timed_by_ranks(train)
        elif name == "pool":
            pool = ray.util.ActorPool(
                [ray.remote(num_cpus=1)(Identity).remote() for _ in range(CPUS)]
            )
            yield timed(lambda: sum(pool.map(lambda actor, x: actor.same.remote(x), range(size))))
        elif name == "waiting":
            yield timed(lambda: ray.get(waiting.remote(size)))
        else:
            yield timed(lambda: ray.get(ray.get(returning.remote(size))))
    finally:
        ray.shutdown()


def measure(side: contextlib.AbstractContextManager[Work], right: int, rounds: int) -> list[float]:
    """In milliseconds."""
    times = []
    with side as work:
        for _ in range(1 + rounds):
            start = time.monotonic()
            answer, end = work()
            if answer != right:
                raise RuntimeError(f"the answer is {answer}, not {right}")
            times.append(1000 * (end - start))
    return times[1:]


def main() -> None:
    depth, rows, rounds = (4, 1000, 1) if "--quick" in sys.argv else (8, 10_000, 5)
    tasks, is_alone = 2 ** (depth + 1) - 1, "--alone" in sys.argv
    works = [
        ("waiting", f"A tree of {tasks} tasks, whose parents wait", depth, tasks),
        ("returning", "The same, whose parents return a join's future", depth, tasks),
        ("pool", f"A pool's map of {rows:,} rows", rows, sum(range(rows))),
        ("gang", "Starting two ranks of PyTorch", 2, 2),
    ]
    table = [["Work", "Callsign, ms", "Ray, ms", "Times as fast"]]
    for name, label, size, right in works[:-1] if is_alone else works:
        ours = measure(on_callsign(name, size), right, rounds)
        theirs = [] if is_alone else measure(on_ray(name, size), right, rounds)
        ratio = number(statistics.median(theirs) / statistics.median(ours)) if theirs else ""
        table.append([label, spread(ours), spread(theirs) if theirs else "", ratio])
    print_table("Shapes of work", table)


if __name__ == "__main__":
    main()
