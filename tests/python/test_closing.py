"""Work that was accepted is done, and its results outlast the cluster."""

import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tasks
from support import PATIENCE, Gate, eventually, python

import callsign

MIB = 1 << 17  # Of float64.


def local(cpus=1):
    return callsign.Cluster.local("tasks", cpus=cpus)


def script(body):
    return f"import callsign, sys\nc = callsign.Cluster.local({tasks.__file__!r}, cpus=1)\n{body}"


def touched(folder):
    return len(list(folder.glob("*.done")))


def paths(folder, count):
    return [str(folder / f"{number}.done") for number in range(count)]


def test_leaving_the_block_finishes_calls_and_what_their_callbacks_submit(tmp_path):
    rest = paths(tmp_path, 40)
    with local() as cluster:

        def submit_next(_=None):
            if rest:
                cluster.submit("touch", rest.pop()).add_done_callback(submit_next)

        for _ in range(5):
            submit_next()
    assert touched(tmp_path) == 40


@pytest.mark.parametrize(
    "ending", ["", "c.close()", "del c", "with c: sys.exit(0)", "c.map('add', range(9))"]
)
def test_the_programs_end_finishes_its_calls(tmp_path, ending):
    done = python("-c", script(f"for p in {paths(tmp_path, 20)}: c.submit('touch', p)\n{ending}"))
    assert (done.returncode, done.stderr, touched(tmp_path)) == (0, "", 20)


@pytest.mark.parametrize(
    "ending", ["1 / 0", "with c: 1 / 0", "with c: sys.exit(3)", "c.close(cancel=True)"]
)
def test_a_failure_or_cancel_waits_for_nothing(tmp_path, ending):
    calls = f"c.submit('gate', {Gate(tmp_path).path!r}); r = c.map('touch', {paths(tmp_path, 300)})"
    done = python("-c", script(f"{calls}\n{ending}"))
    assert touched(tmp_path) == 0 and "Exception ignored" not in done.stderr


def test_ctrl_c_ends_the_wait_at_the_programs_end(tmp_path):
    gate = Gate(tmp_path)
    body = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    # Only closing takes the second row.
    body += f"def rows(): yield {gate.path!r}; print('ending', flush=True)\n"
    body += "results = c.map('gate', rows(), buffersize=1)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script(body)], **pipes) as driver:
        assert driver.stdout.readline() == "ending\n"
        executor = gate.await_arrival()
        driver.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in driver.communicate(timeout=PATIENCE / 2)[1]
    eventually(lambda: not psutil.pid_exists(executor))


def test_idle_actors_and_unread_streams_do_not_hold_up_closing():
    with local(cpus=2) as cluster:
        walker = cluster.actor(tasks.Walker, tasks.Point(0, 0))
        step = walker.submit("walk")
        stream = cluster.stream("points", 10**9)
        next(stream)
        wide = cluster.options(cpus=2).submit("add", 1)
    assert (step.result().x, wide.result()) == (1, 11)
    with pytest.raises(callsign.Cancelled, match="closed"):
        list(stream)


def test_closing_lets_an_endless_sweep_finish_the_trials_that_it_has_started():
    config = {"method": "random", "function": "add", "parameters": {"a": {"min": 0, "max": 9}}}
    with local() as cluster:
        study = cluster.sweep(config, wait=False)
        eventually(lambda: study.trials)
    assert {trial.state for trial in study.trials} == {"complete"}


def test_closing_waits_for_a_sweep():
    config = {"method": "grid", "function": "add", "parameters": {"a": {"values": [*range(50)]}}}
    with local() as cluster:
        study = cluster.sweep(config, wait=False)
    assert [trial.result for trial in study.trials] == [*range(10, 60)]


@pytest.mark.parametrize("form", [list, iter])
def test_a_map_that_nobody_reads_runs_every_row(tmp_path, form):
    with local() as cluster:
        cluster.map("touch", form(paths(tmp_path, 700)))
        eventually(lambda: touched(tmp_path) == 700)
        held = cluster.map("echo", form(range(700)))
    assert list(held) == [*range(700)]


def test_a_partly_read_map_is_finished_only_if_its_input_has_a_length():
    with local() as cluster:
        sized = cluster.map("echo", range(2000))
        endless = cluster.map("echo", itertools.count(), buffersize=5)
        assert (next(sized), next(endless)) == (0, 0)
    assert list(sized) == [*range(1, 2000)]
    assert [*itertools.islice(endless, 4)] == [1, 2, 3, 4]
    with pytest.raises(callsign.Cancelled, match="closed before the map's input ended"):
        next(endless)


def results_on_disk(folder):
    return Path("/proc/self/maps").read_text().count(str(folder))


@pytest.mark.parametrize("cancel", [False, True])
def test_held_results_outlast_the_cluster_and_large_ones_go_to_disk(tmp_path, monkeypatch, cancel):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cluster = local()
    futures = [cluster.submit("ones", 64 * MIB, scale) for scale in range(6)]
    assert futures[-1].exception() is None
    cluster.close(cancel=cancel)
    assert results_on_disk(tmp_path) == 3
    for scale, future in enumerate(futures):
        array = future.result(timeout=0)
        array += 1
        assert np.all(array == scale + 1)
    del futures, future, array
    assert results_on_disk(tmp_path) == 0 and not os.listdir(tmp_path)


def test_a_finished_future_needs_no_time_to_give_a_large_result(cluster):
    future = cluster.submit("ones", 16 * MIB)
    future.exception()
    assert future.result(timeout=0).sum() == 16 * MIB


def test_a_slow_reader_of_a_map_holds_few_results_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rows = itertools.count()
    with local() as cluster:
        results = cluster.map("ones", (2 * MIB for _ in rows))
        # Of its first 256 rows, 127 fit in 256 MiB with their headers.
        eventually(lambda: results_on_disk(tmp_path) == 256 - 127)
        assert all(array.sum() == 2 * MIB for array in itertools.islice(results, 100))
        assert next(rows) == 256
        results.close()
