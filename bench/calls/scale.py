"""Whether Callsign's costs stay flat as tasks and workers multiply, and how well it packs tasks."""

import argparse
import heapq
import random
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from figures import number, print_table, spread
from subject import CPP, PYTHON, Subject


def ratios(larger: list[float], smaller: list[float]) -> str:
    return spread([a / b for a, b in zip(larger, smaller, strict=True)])


def compare(
    title: str, rounds: int, sizes: tuple[int, int], measure: Callable[[str, int], dict[str, float]]
) -> None:
    rows = [["Driver", "Of the tasks", *(f"{size:,}" for size in sizes), "Ratio"]]
    for name in (CPP, PYTHON):
        found = [[measure(name, size) for size in sizes] for _ in range(rounds)]
        for what in found[0][0]:
            small, large = ([each[at][what] for each in found] for at in (0, 1))
            rows.append([name, what, spread(small), spread(large), ratios(large, small)])
    print_table(f"{title}: median (range) of {rounds}", rows)


def cost_of_tasks(programs: Path, name: str, workers: int, tasks: int) -> dict[str, float]:
    """They are all submitted, and then gathered."""
    with Subject(name, programs, workers) as subject:
        subject.ask("sleep", *[20_000] * workers)
        subject.ask("submit", tasks // 100)
        peak, used = subject.peak_bytes_of_driver(), subject.cpu_seconds(driver_only=True)
        seconds = subject.seconds("submit", tasks)
        return {
            "µs each": 1e6 * seconds / tasks,
            "Driver's CPU, µs": 1e6 * (subject.cpu_seconds(driver_only=True) - used) / tasks,
            "Driver's memory, bytes": max(1, subject.peak_bytes_of_driver() - peak) / tasks,
            "Busiest worker's part, %": 100 * subject.seconds("largest_share"),
        }


def greedy_makespan(lengths: Sequence[float], workers: int) -> float:
    """Each task, in order, goes at no cost to the first worker that is free."""
    free_at = [0.0] * workers
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def print_makespans(programs: Path, rounds: int, seconds: float) -> None:
    """The tasks sleep, so that more workers than cores can be measured. Each round has a seed."""
    rows = [["Workers", "Shortest task", CPP, "By length asked", PYTHON, "By length asked"]]
    for workers, least_micros in ((2, 100), (2, 2000), (8, 500), (8, 5000)):
        rows.append([str(workers), f"{least_micros / 1000:g} ms"])
        for name in (CPP, PYTHON):
            found, by_asked = [], []
            with Subject(name, programs, workers) as subject:
                subject.ask("sleep", *[20_000] * workers)
                for seed in range(rounds):
                    chance, micros = random.Random(seed), list[int]()
                    while sum(micros) < 1e6 * seconds * workers:
                        length = least_micros * chance.paretovariate(1.1)
                        micros.append(int(min(length, 1e6 * seconds / 4)))
                    makespan, *lengths = subject.ask("sleep", *micros)
                    if sum(lengths) > makespan * workers or any(
                        1e6 * took < asked for took, asked in zip(lengths, micros, strict=True)
                    ):
                        raise RuntimeError("tasks were cut short, or shared a worker")
                    found.append(makespan / greedy_makespan(lengths, workers))
                    by_asked.append(1e6 * makespan / greedy_makespan(micros, workers))
            rows[-1] += [spread(found), spread(by_asked)]
    print_table(f"Makespan over an ideal greedy scheduler's: median (range) of {rounds}", rows)


def print_simulated(programs: Path, sizes: list[tuple[int, int]]) -> None:
    kinds = {"plain": "A CPU", "gpu": "A CPU and a GPU", "shared": "A CPU and a shared object"}
    rows = [["Workers", "Tasks", *kinds.values()]]
    for workers, tasks in sizes:
        rows.append([f"{workers:,}", f"{tasks:,}"])
        for kind in kinds:
            micros = subprocess.check_output(
                programs / "bench_simulated", input=f"{kind} {workers} {tasks}", text=True
            )
            rows[-1].append(number(float(micros)))
    print_table("Simulated: the scheduler's µs for each task, by what it needs", rows)


def main() -> None:
    parts = ("tasks", "workers", "makespan", "simulated")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin directory")
    parser.add_argument("--quick", action="store_true", help="only see that it runs")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    programs, quick = options.programs.resolve(), options.quick
    rounds, tasks = (1, 200) if quick else (5, 100_000)
    if "tasks" in options.only:
        compare(
            "Tasks, on two workers",
            rounds,
            (tasks, 10 * tasks),
            lambda name, size: cost_of_tasks(programs, name, 2, size),
        )
    if "workers" in options.only:
        compare(
            f"Workers, for {10 * tasks:,} tasks",
            min(rounds, 3),
            (1, 3) if quick else (10, 100),
            lambda name, size: cost_of_tasks(programs, name, size, 10 * tasks),
        )
    if "makespan" in options.only:
        print_makespans(programs, rounds, 0.01 if quick else 1.5)
    if "simulated" in options.only:
        sizes = [(10, 10**6), (100, 10**6), (1000, 10**6), (10_000, 10**6), (10_000, 10**7)]
        sizes.append((100_000, 3 * 10**6))
        print_simulated(programs, [(50, 2000)] if quick else sizes)


if __name__ == "__main__":
    main()
