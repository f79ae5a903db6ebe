"""A program under measurement: driver.py, driver.cpp or echo.cpp, with all that it starts."""

import contextlib
import os
import select
import subprocess
import sys
from pathlib import Path

import psutil

HERE = Path(__file__).parent
PATIENCE_SECONDS = 600
CPP, PYTHON, ECHO, SOCKET = "Callsign C++", "Callsign Python", "CURVE echo", "TCP socket"
CPP_TCP, PYTHON_TCP = f"{CPP}, TCP", f"{PYTHON}, TCP"
PEERS = ("Ray", "Dask", "ProcessPool", "HyperQueue")
# Each with its argument for echo.cpp.
FLOORS = {
    ECHO: "curve",
    "CURVE echo, relayed": "relayed",
    "ZeroMQ tcp": "tcp",
    "ZeroMQ ipc": "ipc",
    SOCKET: "socket",
}


class Subject:
    def __init__(self, name: str, programs: Path, workers: int = 2) -> None:
        self.name = name
        self.workers = workers
        environment = {**os.environ, "PYTHONPATH": f"{programs.parent / 'python'}:{HERE}"}
        environment.pop("CALLSIGN_TRANSPORT", None)
        if name in (CPP_TCP, PYTHON_TCP):
            environment["CALLSIGN_TRANSPORT"] = "tcp"
        command: list[str | Path] = [programs / "bench_driver"]
        if name in FLOORS:
            command = [programs / "bench_echo", FLOORS[name]]
        elif not name.startswith(CPP):
            command = [sys.executable, HERE / "driver.py", name.split()[0]]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        # Once the driver has died, what it started can't be found from it.
        self._seen: set[psutil.Process] = set()
        try:
            self.start_seconds = self.seconds("start", workers)
        except BaseException:
            self._stop()
            raise
        self._tree()

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._stop() != 0 and exception[0] is None:
            raise RuntimeError(f"{self.name} failed as it stopped")

    def ask(self, workload: str, *numbers: int) -> list[float]:
        assert self._process.stdin and self._process.stdout
        print(workload, *numbers, file=self._process.stdin, flush=True)
        answers = self._process.stdout
        if select.select([answers], [], [], PATIENCE_SECONDS)[0] and (line := answers.readline()):
            return [float(each) for each in line.split()]
        raise RuntimeError(f"{self.name} failed at the workload {workload}")

    def seconds(self, workload: str, *numbers: int) -> float:
        return self.ask(workload, *numbers)[0]

    def memory_bytes(self) -> int:
        """PSS: a page that processes share counts once in the sum."""
        return sum(process.memory_full_info().pss for process in self._tree())

    def peak_bytes_of_driver(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text().split()
        return 1024 * int(status[status.index("VmHWM:") + 1])

    def cpu_seconds(self, driver_only: bool = False) -> float:
        """Of the threads that are alive, to the nanosecond."""
        total = 0
        for process in self._tree()[: 1 if driver_only else None]:
            for thread in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
                with contextlib.suppress(OSError):
                    total += int(thread.read_text().split()[0])
        return total / 1e9

    def _tree(self) -> list[psutil.Process]:
        if self._process.poll() is not None:
            return []
        driver = psutil.Process(self._process.pid)
        tree = [driver, *driver.children(recursive=True)]
        self._seen.update(tree)
        return tree

    def _stop(self) -> int:
        self._tree()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=60)
        for process in self._seen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return self._process.wait()
