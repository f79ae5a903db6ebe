"""With a shared folder that stalls or fails, and a host that refuses threads."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support import CALLSIGN, PATIENCE, Faults, await_text, eventually, run, write

TASKS = """
    import os, time, callsign

    @callsign.function("pid")
    def pid(wait: float = 0) -> int:
        time.sleep(wait)
        return os.getpid()

    @callsign.function("other")
    def other(text: str = "") -> int:
        print(text, end="")
        return 1
"""
# It evaluates each line of its input.
DRIVER = """if True:
    import callsign, sys
    cluster = callsign.Cluster.connect(sys.argv[1], worker_timeout=2)
    for line in sys.stdin:
        try:
            print(eval(line), flush=True)
        except Exception as error:
            print(type(error).__name__, str(error).replace("\\n", " "), flush=True)
"""


class Shared:
    """A cluster whose directory, module and interpreter are on the file server."""

    def __init__(self, folder, stack):
        self.folder, self.lab, self._stack = folder, folder / "shared" / "lab", stack
        self.module = write(folder / "shared" / "tasks.py", TASKS)
        script = f'#!/bin/sh\nexec {sys.executable} "$@"'
        self.python = write(folder / "shared" / "python", script)
        self.python.chmod(0o755)

    def start(self, name, *command, **settings):
        faults = Faults(self.folder / name, self.folder / "shared")
        environment = {**os.environ, **faults.environment}
        process = subprocess.Popen([*map(str, command)], env=environment, text=True, **settings)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.faults = faults
        return process

    def worker(self, *flags):
        command = ["worker", "--module", self.module, "--python", self.python, "--cpus", 2]
        worker = self.start("worker", CALLSIGN, *command, "--cluster", self.lab, *flags)
        eventually(self.records)
        return worker

    def records(self):
        return list(self.lab.glob("workers/*.json"))

    def driver(self, name="driver"):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        driver = self.start(name, sys.executable, "-c", DRIVER, self.lab, **pipes)

        def ask(line):
            print(line, file=driver.stdin, flush=True)
            return driver.stdout.readline().strip()

        driver.ask = ask
        assert ask("cluster.submit('pid').result()").isdigit()
        return driver


@pytest.fixture
def shared(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Shared(tmp_path, stack)


def test_calls_go_on_while_the_file_server_stalls(shared):
    worker, driver = shared.worker(), shared.driver()
    for each in (worker, driver):
        each.faults.start("stall")
    # This needs a new executor, whose interpreter can't be loaded.
    driver.ask("(held := cluster.options(cpus=1).submit('pid', 12))")
    driver.ask("(waiting := cluster.options(retries=0).submit('pid'))")
    # A driver that joins has the worker look at its files. It refreshes its record after 10 s.
    assert run([CALLSIGN, "functions", "--cluster", shared.lab]).returncode == 0
    assert driver.ask("held.result() and held.record().attempts") == "1"
    driver.ask("(late := cluster.submit('other'))")
    for each in (worker, driver):
        each.faults.end("stall")
    assert driver.ask("waiting.result() and late.result()") == "1"
    assert "lost" not in driver.communicate()[1]


def test_a_worker_drains_and_a_driver_closes_while_the_file_server_stalls(shared):
    worker, driver = shared.worker(), shared.driver()
    for each in (worker, driver):
        each.faults.start("stall")
    driver.ask("(last := cluster.submit('pid', 3))")
    eventually(lambda: driver.ask("cluster.workers()[0].busy_cpus") == "1")
    worker.terminate()
    assert driver.ask("last.result() and last.record().attempts") == "1"
    driver.communicate(timeout=PATIENCE)
    assert (worker.wait(PATIENCE), driver.returncode) == (0, 0)


def test_stale_file_handles_end_nothing(shared):
    worker, driver = shared.worker(), shared.driver()
    for each in (worker, driver):
        each.faults.start("stale")
    assert (
        driver.ask("cluster.submit('pid', 3).result() and cluster.submit('other').result()") == "1"
    )
    assert run([CALLSIGN, "functions", "--cluster", shared.lab]).returncode == 0
    assert driver.communicate()[1] == "" and driver.returncode == 0
    assert worker.poll() is None and len(shared.records()) == 1


def test_a_host_that_refuses_threads_ends_nothing(shared):
    worker, driver = shared.worker(), shared.driver()
    for each in (worker, driver):
        each.faults.start("no_threads")
    # Its name must be looked up.
    (path,) = shared.records()
    record = json.loads(path.read_text()) | {"id": "other", "address": "localhost:1"}
    write(path.with_stem("other"), json.dumps(record | {"alternatives": []}))
    eventually(lambda: "can't be looked up" in driver.ask("cluster.workers()"))
    assert "cannot start a thread" in driver.ask("cluster.reload()")
    worker.faults.end("no_threads")
    assert "start new thread" in driver.ask("cluster.submit('pid', 1).add_done_callback(print)")
    assert driver.ask("cluster.submit('other', 'said').result()") == "1"
    assert "] said" in driver.communicate(timeout=PATIENCE)[1] and driver.returncode == 0


def test_what_a_loop_throws_ends_no_process(shared):
    worker, driver = shared.worker(), shared.driver()
    worker.faults.start("throw")
    assert driver.ask("cluster.submit('other').result()") == "1"
    assert not (worker.faults.folder / "throw").exists() and worker.poll() is None

    driver.ask("(unfinished := cluster.options(grace=0).submit('pid', 1000))")
    driver.faults.start("throw")
    for line in ("unfinished.result()", "cluster.submit('other').result()"):
        assert "an injected fault" in driver.ask(line)
    driver.communicate(timeout=PATIENCE)
    assert driver.returncode == 0


def test_a_worker_removes_only_its_own_hosts_abandoned_folders(shared, monkeypatch):
    if run(["unshare", "--uts", "true"]).returncode != 0:
        pytest.skip("namespaces can't be made")
    temporary, seen = shared.folder / "tmp", shared.folder / "seen"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    script = write(shared.folder / "wait.sh", f"echo $CALLSIGN_CHECKPOINT_DIR >{seen}; sleep 99")
    caller = shared.start("caller", CALLSIGN, "call", "f", "--program", f"f()=sh {script}")
    await_text(seen)
    (folder,) = temporary.iterdir()
    os.utime(folder, (time.time() - 60,) * 2)

    def start_worker(name, host):
        command = [CALLSIGN, "call", "f", "--program", "f()=true"]
        on_host = ["unshare", "--uts", "sh", "-c", f'hostname {host}; exec "$@"', "-"]
        faults = Faults(shared.folder / name, "/nowhere")
        faults.start("local_locks")
        assert run([*on_host, *command], env={**os.environ, **faults.environment}).returncode == 0

    start_worker("first", "elsewhere")
    assert folder.exists()
    # Here a free lock does show that its owner has gone.
    start_worker("second", os.uname().nodename)
    assert not folder.exists()
    caller.send_signal(signal.SIGKILL)
