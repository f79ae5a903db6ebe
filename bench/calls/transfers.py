"""Large values from Python: as results, at first, beside small calls, and to many workers."""

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import registered
import tasks
from driver import check, seconds_for
from figures import print_table, spread
from measures import MIB
from subject import PYTHON, Subject

import callsign

MODULE = registered.__file__


def result_over_argument(programs: Path, size: int) -> float:
    count = max(2, min(200, 2048 * MIB // size))
    with Subject(PYTHON, programs) as subject:
        for workload in ("array", "result"):
            subject.ask(workload, 4, size)
        return subject.seconds("array", count, size) / subject.seconds("result", count, size)


def first_over_later(programs: Path, size: int) -> float:
    with Subject(PYTHON, programs) as subject:
        subject.ask("array", 4, MIB)
        first = subject.seconds("array", 1, size)
        return subject.seconds("array", 4, size) / 4 / first


def bytes_for_pending_row(programs: Path, rows: int) -> float:
    with Subject(PYTHON, programs) as subject:
        before = subject.peak_bytes_of_driver()
        subject.ask("pending", rows)
        return (subject.peak_bytes_of_driver() - before) / rows


@contextlib.contextmanager
def by_tcp(port: int = 0) -> Iterator[callsign.Cluster]:
    """A worker of two CPUs. With a port named, it has no bulk connection."""
    os.environ["CALLSIGN_TRANSPORT"] = "tcp"
    with callsign.Cluster.up([MODULE], cpus=2, listen=f"127.0.0.1:{port}") as cluster:
        yield cluster


def median_seconds(action: Callable[[], object], goes_on: Callable[[int], bool]) -> float:
    times = [seconds_for(action)]
    while goes_on(len(times)):
        times.append(seconds_for(action))
    return statistics.median(times)


def sum_of_ones(size: int) -> int:
    return size // tasks.PAGE_BYTES + sum(range(size // tasks.STAMP_BYTES))


def send(cluster: callsign.Cluster, array: np.ndarray) -> None:
    check(cluster.submit("bench.sum_of_pages", array).result(), sum_of_ones(len(array)))


def bulk_over_chunks(count: int) -> float:
    def seconds(port: int) -> float:
        array = np.ones(MIB, np.uint8)
        with by_tcp(port) as cluster:
            return median_seconds(lambda: send(cluster, array), lambda done: done < count)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    return seconds(free_port) / seconds(0)


def busy_over_idle(size: int) -> float:
    """The small calls are timed from when `submit` has copied the array, until its result."""
    array = np.ones(size, np.uint8)
    with by_tcp() as cluster:

        def small_call() -> None:
            check(cluster.submit("bench.increment", 1).result(), 2)

        # So that both executors have started.
        list(cluster.map("bench.sleep", [100_000, 100_001]))
        idle = median_seconds(small_call, lambda done: done < 1000)
        large = cluster.submit("bench.sum_of_pages", array)
        busy = median_seconds(small_call, lambda _: not large.done())
        check(large.result(), sum_of_ones(size))
        return busy / idle


def shell(script: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "bash", "-ec", f"PATH=$PATH:/usr/sbin; {script}"], check=True)


@contextlib.contextmanager
def hosts(programs: Path, count: int, megabits: int) -> Iterator[callsign.Cluster]:
    """A worker in each of `count` networks. Every link sends at the same rate, the driver's too."""
    limit = f"root tbf rate {megabits}mbit burst 256kb latency 10ms"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "lab")
        shell(f"""ip link add hub type bridge; ip address add 10.78.0.1/24 dev hub
                  ip link set hub up; tc qdisc add dev hub {limit}""")
        stack.callback(shell, "ip link delete hub")
        for host in range(count):
            address = f"10.78.0.{2 + host}"
            worker: list[str | Path] = [
                programs / "callsign",
                "worker",
                "--cluster",
                folder,
                "--module",
                MODULE,
            ]
            worker += ["--python", sys.executable, "--cpus", "1", "--listen", address]
            process = subprocess.Popen(
                ["unshare", "--net", "bash", "-c", 'echo; read -r; exec "$@"', "-", *worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            assert process.stdin and process.stdout
            process.stdout.readline()
            link = f"host{process.pid}"
            shell(f"""ip link add {link} type veth peer name eth0 netns {process.pid}
                      ip link set {link} master hub up; tc qdisc add dev {link} {limit}""")
            shell(
                f"""ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up
                    tc qdisc add dev eth0 {limit}""",
                ("nsenter", "--net", "--target", str(process.pid)),
            )
            process.stdin.close()
        deadline = time.monotonic() + 60
        while len(list(folder.glob("workers/*.json"))) < count and time.monotonic() < deadline:
            time.sleep(0.05)
        yield stack.enter_context(callsign.Cluster.connect(folder))


def many_over_one(programs: Path, size: int, count: int) -> float:
    with hosts(programs, count, 800) as cluster:

        def seconds(workers: int) -> float:
            array = np.ones(size, np.uint8)
            # So that it is another object.
            array[1] = workers
            ref = cluster.put(array)
            start = time.perf_counter()
            calls = [cluster.submit("bench.sum_of_pages", ref) for _ in range(workers)]
            for call in calls:
                check(call.result(), sum_of_ones(size))
            took = time.perf_counter() - start
            check(len({call.record().worker for call in calls}), workers)
            return took

        return seconds(count) / seconds(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the build's bin directory")
    parser.add_argument("--quick", action="store_true", help="only see that it runs")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    programs, scale = options.programs.resolve(), 64 if options.quick else 1
    measures: list[tuple[str, str, Callable[[], float]]] = [
        (
            "4 MiB as a result, over an argument",
            "0.6",
            lambda: result_over_argument(programs, 4 * MIB),
        ),
        (
            "64 MiB as a result, over an argument",
            "0.6",
            lambda: result_over_argument(programs, 64 * MIB // scale),
        ),
        (
            "A first 256 MiB argument, over a later one",
            "0.5",
            lambda: first_over_later(programs, 256 * MIB // scale),
        ),
        (
            "The driver's bytes for a pending row",
            "At most 100",
            lambda: bytes_for_pending_row(programs, 10**6 // scale),
        ),
        ("1 MiB by the bulk connection, over CURVE", "3", lambda: bulk_over_chunks(400 // scale)),
        (
            "A round trip while 1 GiB is sent, over an idle one",
            "At most 10",
            lambda: busy_over_idle(1024 * MIB // scale),
        ),
    ]
    # It changes the network that it is in, so that must be its own.
    if len(socket.if_nameindex()) == 1 and not options.quick:
        measures.append(
            (
                "256 MiB to 8 workers, over 1",
                "At most 1.5",
                lambda: many_over_one(programs, 256 * MIB, 8),
            )
        )
    rounds = 1 if options.quick else options.rounds
    rows = [
        [name, spread([measure() for _ in range(rounds)]), aim] for name, aim, measure in measures
    ]
    print_table(f"Transfers: median (range) of {rounds}", [["Measure", "Found", "Aim"], *rows])


if __name__ == "__main__":
    main()
