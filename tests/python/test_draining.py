"""A worker whose every process is signalled, as Slurm does it."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest
from support import CALLSIGN, PATIENCE, Gate, await_text, children_of, eventually, is_running, write

import callsign

TASKS = """
    import concurrent.futures, os, pathlib, sys, time, callsign

    def hold(path):
        pathlib.Path(path).write_text(str(os.getpid()))
        while not os.path.exists(path + ".open"):
            time.sleep(0.01)

    @callsign.function("pooled")
    def pooled(path: str) -> int:
        if callsign.context().attempt == 0:
            time.sleep(0.3)
            with concurrent.futures.ProcessPoolExecutor(1) as pool:
                pool.submit(hold, path).result()
        return callsign.context().attempt

    @callsign.function("held")
    def held(path: str) -> int:
        hold(path)
        return callsign.context().attempt

    if __name__ == "__main__":
        attempt = int(os.environ["CALLSIGN_ATTEMPT"])
        if attempt == 0:
            with concurrent.futures.ProcessPoolExecutor(1) as pool:
                time.sleep(0.3), pool.submit(hold, sys.argv[1].removeprefix("--path=")).result()
        print('{"attempt": %d}' % attempt)
"""


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start_worker():
            module, before = (
                write(tmp_path / "tasks.py", TASKS),
                set(tmp_path.glob("lab/workers/*")),
            )
            flags = ["--cpus", "1", "--python", sys.executable, "--drain-time", "1000"]
            flags += ["--program", f"program(path: str)={sys.executable} {module}"]
            command = [CALLSIGN, "worker", "--module", module, "--cluster", tmp_path / "lab"]
            worker = stack.enter_context(subprocess.Popen([*command, *flags]))
            stack.callback(worker.kill)
            eventually(lambda: set(tmp_path.glob("lab/workers/*.json")) - before)
            return worker

        yield start_worker


@pytest.mark.parametrize(("name", "retries"), [("pooled", 0), ("pooled", 1), ("program", 1)])
def test_a_task_whose_child_dies_of_the_signal_runs_again(tmp_path, start, name, retries):
    worker, gate = start(), Gate(tmp_path)
    with callsign.Cluster.connect(tmp_path / "lab") as cluster:
        future = cluster.options(retries=retries).submit(name, gate.path)
        child = gate.await_arrival()
        start()
        executors = children_of(worker.pid)
        # The worst order: the worker hears last, once the child has gone.
        os.kill(child, signal.SIGTERM)
        while is_running(child):
            pass
        for pid in [*executors, worker.pid]:
            os.kill(pid, signal.SIGTERM)
        if retries:
            assert future.result() in (1, {"attempt": 1})
        else:
            with pytest.raises(callsign.TaskFailed, match="BrokenProcessPool"):
                future.result()
    assert worker.wait(PATIENCE) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_only_a_second_ctrl_c_cuts_a_drain_short(tmp_path, start, number):
    worker, gate = start(), Gate(tmp_path)
    with callsign.Cluster.connect(tmp_path / "lab") as cluster:
        future = cluster.submit("held", gate.path)
        await_text(tmp_path / "gate")
        worker.send_signal(number)
        eventually(lambda: cluster.workers()[0].problem)
        start()
        time.sleep(0.2)
        worker.send_signal(number)
        if number == signal.SIGINT:
            assert worker.wait(PATIENCE) == 0
        else:
            time.sleep(0.5)
        gate.open()
        assert future.result() == (1 if number == signal.SIGINT else 0)
