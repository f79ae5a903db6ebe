"""What is measured of one subject, in one round."""

import dataclasses
import math
import time

from subject import CPP, CPP_TCP, FLOORS, PYTHON_TCP, Subject

MIB = 1 << 20

START, MEMORY, IDLE = "Start to first result", "Idle memory", "Idle use of a core"
ROUND_TRIP, SUBMIT, MAP, CHAIN = (
    "Round trip",
    "Tasks by `submit`",
    "Tasks by `map`",
    "Chain, a link",
)
SMALL, LARGE, COLD = "1 MiB argument", "256 MiB argument", "256 MiB, the first call"
SMALL_RESULT, LARGE_RESULT = "1 MiB result", "256 MiB result"
SHORTEST, WHOLE = "Shortest task at 50% efficiency", "256 MiB in one frame"
UNITS = {
    ROUND_TRIP: "µs",
    SUBMIT: "/s",
    MAP: "/s",
    CHAIN: "µs",
    SMALL: "GB/s",
    LARGE: "GB/s",
    COLD: "GB/s",
    SMALL_RESULT: "GB/s",
    LARGE_RESULT: "GB/s",
    WHOLE: "GB/s",
    START: "ms",
    MEMORY: "MiB",
    IDLE: "%",
    SHORTEST: "µs",
}


@dataclasses.dataclass(frozen=True)
class Sizes:
    rounds: int = 5
    # A workload is repeated for at least this long.
    seconds: float = 1.0
    tasks: int = 5000
    links: int = 500
    large_bytes: int = 256 * MIB


QUICK = Sizes(1, 0.01, 200, 20, 4 * MIB)


def seconds_each(subject: Subject, sizes: Sizes, workload: str, count: int, *more: int) -> float:
    seconds, done = 0.0, 0
    while seconds < sizes.seconds:
        seconds += subject.seconds(workload, count, *more)
        done += count
    return seconds / done


def in_turn(subject: Subject, sizes: Sizes, workload: str, *more: int) -> float:
    """Seconds for each of many calls, back to back."""
    guess = subject.seconds(workload, 4, *more) / 4
    return seconds_each(subject, sizes, workload, math.ceil(sizes.seconds / 4 / guess), *more)


def shortest_efficient_task(subject: Subject, sizes: Sizes, overhead: float) -> float:
    """The length of task at which the workers do half as much as they would with no overhead. It
    is found by halving or doubling, and then by interpolation."""
    step_seconds = min(subject.seconds("work_here", 1, 100_000) for _ in range(3)) / 100_000

    def attempt(seconds: float) -> tuple[float, float]:
        steps, count = math.ceil(seconds / step_seconds), max(8, int(sizes.seconds / 2 / seconds))
        alone = subject.seconds("work_here", count // 4, steps) / (count // 4)
        return alone, alone * count / subject.workers / subject.seconds("work", count, steps)

    seconds = subject.workers * overhead
    before = attempt(seconds)
    for _ in range(12):
        seconds *= 2 if before[1] < 0.5 else 0.5
        after = attempt(seconds)
        if (before[1] < 0.5) != (after[1] < 0.5):
            share = (0.5 - before[1]) / (after[1] - before[1])
            return math.exp(math.log(before[0]) + share * math.log(after[0] / before[0]))
        before = after
    raise RuntimeError(f"{subject.name} never crosses 50% efficiency")


def measure(subject: Subject, sizes: Sizes) -> dict[str, float]:
    is_whole = subject.name not in (*FLOORS, CPP_TCP, PYTHON_TCP)
    found = {}
    subject.ask("submit", 100)
    if subject.name not in FLOORS:
        time.sleep(sizes.seconds)
        found[START] = 1e3 * subject.start_seconds
        found[MEMORY] = subject.memory_bytes() / MIB
        used = subject.cpu_seconds()
        time.sleep(2 * sizes.seconds)
        found[IDLE] = 100 * max(0, subject.cpu_seconds() - used) / (2 * sizes.seconds)
    found[ROUND_TRIP] = 1e6 * in_turn(subject, sizes, "round_trip")
    found[SUBMIT] = 1 / seconds_each(subject, sizes, "submit", sizes.tasks)
    if is_whole:
        found[MAP] = 1 / seconds_each(subject, sizes, "map", sizes.tasks)
        found[CHAIN] = 1e6 * seconds_each(subject, sizes, "chain", sizes.links)
    found[SMALL] = MIB / 1e9 / in_turn(subject, sizes, "array", MIB)
    # It refuses a message of this size, and has no task that is quick to start and busy for a time.
    if subject.name == "HyperQueue":
        return found
    found[COLD] = sizes.large_bytes / 1e9 / subject.seconds("array", 1, sizes.large_bytes)
    large = seconds_each(subject, sizes, "array", 4, sizes.large_bytes)
    found[LARGE] = sizes.large_bytes / 1e9 / large
    if subject.name not in (*FLOORS, CPP, CPP_TCP):
        found[SMALL_RESULT] = MIB / 1e9 / in_turn(subject, sizes, "result", MIB)
        subject.ask("result", 2, sizes.large_bytes)
        large = seconds_each(subject, sizes, "result", 2, sizes.large_bytes)
        found[LARGE_RESULT] = sizes.large_bytes / 1e9 / large
    if subject.name in FLOORS:
        found[WHOLE] = sizes.large_bytes / 1e9 / subject.seconds("frame", 1, sizes.large_bytes)
    if is_whole and sizes is not QUICK:
        found[SHORTEST] = 1e6 * shortest_efficient_task(subject, sizes, 1 / found[MAP])
    elif is_whole:
        # Whether a busy machine ever crosses 50% is a matter of time, which CI doesn't judge.
        subject.ask("work_here", 4, 100)
        subject.ask("work", 4, 100)
    return found
