"""driver.py SYSTEM: runs workloads as subject.py asks, checks every answer, and times them."""

import os
import sys
import time
from collections.abc import Callable

import tasks
from systems import SYSTEMS, Callsign, System


def check(answer: object, expected: object) -> None:
    if answer != expected:
        raise RuntimeError(f"an answer was {answer!r:.200}, not {expected!r:.200}")


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Workloads:
    """Each returns its figures, or None to be timed whole."""

    def __init__(self, system: System) -> None:
        self._system = system

    def start(self, workers: int) -> None:
        self._system.start(workers)
        self.round_trip(1)

    def round_trip(self, count: int) -> None:
        increment = self._system.remote(tasks.increment)
        for x in range(count):
            check(self._system.call(increment, x), x + 1)

    def submit(self, count: int) -> None:
        answers = self._system.submit_all(self._system.remote(tasks.increment), range(count))
        check(answers, list(range(1, count + 1)))

    def map(self, count: int) -> None:
        answers = self._system.map(self._system.remote(tasks.increment), range(count))
        check(list(answers), list(range(1, count + 1)))

    def chain(self, count: int) -> None:
        check(self._system.chain(self._system.remote(tasks.increment), count), count)

    def array(self, count: int, size: int) -> list[float]:
        import numpy as np

        function, array = self._system.remote(tasks.sum_of_pages), np.ones(size, np.uint8)

        def calls() -> None:
            for call in range(count):
                expected = tasks.stamp(array, call)
                check(self._system.call_with_array(function, array), expected)

        return [seconds_for(calls)]

    def result(self, count: int, size: int) -> list[float]:
        import numpy as np

        function, own = self._system.remote(tasks.stamped), np.ones(size, np.uint8)

        def calls() -> None:
            for call in range(count):
                total = tasks.sum_of_pages(self._system.call(function, size + call))
                check(total, tasks.stamp(own, call))

        return [seconds_for(calls)]

    def pending(self, count: int) -> list[float]:
        """Submits a map's rows while long tasks hold every CPU, and then cancels them."""
        assert isinstance(self._system, Callsign)
        self._system.hold_back(self._system.remote(tasks.increment), range(count))
        return [0]

    def work(self, count: int, steps: int) -> None:
        # They differ, so that no system can send one argument for all.
        arguments = [steps + at % 2 for at in range(count)]
        check(list(self._system.map(self._system.remote(tasks.work), arguments)), arguments)

    def work_here(self, count: int, steps: int) -> None:
        for at in range(count):
            tasks.work(steps + at % 2)

    def largest_share(self) -> list[float]:
        assert isinstance(self._system, Callsign)
        return [self._system.largest_share()]

    def sleep(self, *micros: int) -> list[float]:
        """The makespan, and then how long each task took."""
        function, lengths = self._system.remote(tasks.sleep), list[float]()
        return [seconds_for(lambda: lengths.extend(self._system.map(function, micros))), *lengths]


def main() -> None:
    # What a system prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    system = SYSTEMS[sys.argv[1]]()
    workloads = Workloads(system)
    try:
        for line in sys.stdin:
            name, *numbers = line.split()
            start = time.perf_counter()
            figures = getattr(workloads, name)(*map(int, numbers)) or [time.perf_counter() - start]
            print(*figures, file=answers, flush=True)
    finally:
        system.stop()


if __name__ == "__main__":
    main()
