import asyncio
import bisect
import concurrent.futures as cf
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
import tasks
from support import PATIENCE, Gate, eventually, is_running, parent_of, python, write

import callsign


def test_an_expired_wait_leaves_the_task_running(cluster, tmp_path):
    gate = Gate(tmp_path)
    future = cluster.submit("gate", gate.path)
    for timeout in (0, 0.01):
        with pytest.raises(cf.TimeoutError):
            future.result(timeout=timeout)
    assert not future.done()
    gate.open()
    assert future.result() == gate.await_arrival()
    assert future.exception() is None and not future.cancel() and not future.cancelled()


def test_cancel_stops_a_running_task(cluster, tmp_path):
    gate = Gate(tmp_path)
    future = cluster.options(grace=0.1).submit("gate", gate.path)
    told = []
    future.add_done_callback(told.append)
    pid = gate.await_arrival()
    assert future.cancel() and future.cancelled() and future.cancel()
    for ask in (future.result, future.exception):
        with pytest.raises(cf.CancelledError) as caught:
            ask()
        assert isinstance(caught.value, callsign.Cancelled)
    assert cf.wait([future], timeout=0).done == {future}
    eventually(lambda: not is_running(pid))
    assert eventually(lambda: told) == [future]


def test_wait_and_as_completed_take_them_among_other_futures(cluster, tmp_path):
    gate = Gate(tmp_path)
    slow, failing = cluster.submit("gate", gate.path), cluster.submit("fail")
    assert cf.wait([slow, failing], return_when=cf.FIRST_EXCEPTION) == ({failing}, {slow})
    with cf.ThreadPoolExecutor(1) as threads:
        quick = [threads.submit(int), *(cluster.submit("add", n) for n in range(2000))]
        order = cf.as_completed([slow, *quick], timeout=PATIENCE)
        assert set(itertools.islice(order, len(quick))) == set(quick)
    gate.open()
    assert list(order) == [slow]


def test_each_callback_runs_once_though_threads_race_and_the_future_is_dropped(cluster):
    told = []

    def work(first):
        for number in range(first, first + 300):
            future = cluster.submit("echo", number)
            future.add_done_callback(lambda done: told.append(done.result()))
            if number % 2:
                assert future.result() == number
                assert cf.wait([future], timeout=0).done

    with cf.ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(0, 1200, 300)))
    eventually(lambda: len(told) >= 1200)
    assert sorted(told) == list(range(1200))


def test_callbacks_never_run_in_a_thread_that_only_looks_and_closing_waits_for_them(tmp_path):
    gate, lock, told = Gate(tmp_path), threading.Lock(), []

    def note(future):
        with lock:
            told.append(future.result())

    with callsign.Cluster.local("tasks", cpus=1) as cluster:
        futures = [cluster.submit("gate", gate.path) for _ in range(20)]
        for future in futures:
            future.add_done_callback(note)
        with lock:
            gate.open()
            assert all(future.result() and future.done() for future in futures)
    assert len(told) == 20


def test_await(cluster, tmp_path):
    gate = Gate(tmp_path)

    async def main():
        assert await asyncio.gather(*(cluster.submit("add", n) for n in range(3))) == [10, 11, 12]
        assert len((await asyncio.wait([cluster.submit("add", 1)]))[0]) == 1
        with pytest.raises(callsign.TaskFailed):
            await cluster.submit("fail")
        held = cluster.submit("gate", gate.path)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(held, 0.05)
        return held

    assert asyncio.run(main()).cancelled()


def test_waiting_lets_other_threads_run(cluster, tmp_path):
    gate = Gate(tmp_path)
    opener = threading.Thread(target=lambda: (gate.await_arrival(), gate.open()))
    opener.start()
    assert cluster.submit("gate", gate.path).result(timeout=PATIENCE / 2)
    opener.join()


@pytest.mark.parametrize(
    "wait",
    [
        "Cluster.local(tasks.__file__).submit('gate', path).result()",
        "list(Cluster.local(tasks.__file__).map('gate', [path]))",
        "Cluster.local('hangs.py')",
        "c = Cluster.local('later.py'); shutil.copy('hangs.py', 'later.py'); c.reload()",
    ],
)
def test_ctrl_c_ends_a_wait_and_leaves_no_process(tmp_path, wait):
    gate = Gate(tmp_path)
    write(tmp_path / "hangs.py", f"import tasks; tasks.gate({gate.path!r})")
    write(tmp_path / "later.py", "")
    script = f"""
import shutil, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path[:] = {sys.path!r}
import tasks
from callsign import Cluster
path = {gate.path!r}
{wait}"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as driver:
        pid = gate.await_arrival()
        driver.send_signal(signal.SIGINT)
        assert driver.communicate(timeout=PATIENCE / 2)[1].endswith("KeyboardInterrupt\n")
    eventually(lambda: not is_running(pid))


def test_the_interpreter_exits_cleanly_with_work_in_flight(tmp_path):
    gate = Gate(tmp_path)
    script = f"""
import os, threading, time, callsign
cluster = callsign.Cluster.local({tasks.__file__!r}, cpus=1)
futures = [cluster.submit("gate", {gate.path!r}) for _ in range(100)]
futures[0].add_done_callback(lambda future: future.cancelled())
results = cluster.map("add", iter(int, 1))
def wait():
    while True:
        cluster_is_closed = futures[1].done() or futures[1]._task.wait(0.001)
        callsign.rebuild(1, like=cluster_is_closed + 0)
threading.Thread(target=wait, daemon=True).start()
while not os.path.exists({gate.path!r}):
    time.sleep(0.01)
raise RuntimeError("the end")
"""
    done = python("-X", "dev", "-c", script)
    assert done.returncode == 1
    assert done.stderr.startswith("Traceback") and done.stderr.endswith("RuntimeError: the end\n")


def test_a_forked_child_is_told_and_leaves_its_parents_cluster_alone():
    script = f"""
import os, sys, callsign
cluster = callsign.Cluster.local({tasks.__file__!r}, cpus=1)
if os.fork() == 0:
    try:
        cluster.submit("add", 1)
    except callsign.BadOption as error:
        print(error)
    sys.exit()
print(os.wait()[1], cluster.submit("add", 1).result())
"""
    assert python("-c", script).stdout.splitlines() == [
        "a cluster can't be used after a fork; open another in the child",
        "0 11.0",
    ]


def test_a_cluster_lives_as_long_as_it_or_an_unread_future_does():
    cluster = callsign.Cluster.local("tasks", cpus=1)
    worker = cluster.workers()[0].pid
    future = cluster.options(retries=0).submit("add", 1)
    del cluster
    gc.collect()
    assert future.result() == 11
    eventually(lambda: not is_running(worker))


def test_map_gives_results_in_order(cluster):
    assert list(cluster.map(tasks.add, range(3000), itertools.repeat(1), scale=2)) == [
        2 * (n + 1) for n in range(3000)
    ]
    assert list(cluster.map("add", [])) == []


def test_map_reads_an_endless_input_only_a_bounded_way_ahead(cluster, tmp_path):
    numbers = itertools.count()
    results = cluster.map("echo", numbers)
    assert list(itertools.islice(results, 5000)) == list(range(5000))
    assert next(numbers) <= 5000 + 2 * 256

    gates = [Gate(tmp_path, str(number)) for number in range(10)]
    paths = iter(gate.path for gate in gates)
    held = cluster.options(grace=0.1).map("gate", paths, buffersize=3)
    pid = gates[0].await_arrival()
    assert next(paths) == gates[3].path
    held.close()
    eventually(lambda: not is_running(pid))


def test_map_holds_back_by_the_size_of_its_arguments(cluster, tmp_path):
    gate = Gate(tmp_path)
    blocker = cluster.options(cpus=2).submit("gate", gate.path)
    counter = itertools.count()
    results = cluster.map("mean", (np.zeros(1 << 24, np.float32) for _ in counter))
    assert next(counter) == 4
    results.close()
    gate.open()
    blocker.result()


def test_map_gives_what_came_before_an_error(cluster, tmp_path):
    results = cluster.map("add", [1, 2, "three", 4])
    assert [next(results), next(results)] == [11, 12]
    with pytest.raises(callsign.SignatureMismatch):
        next(results)
    assert list(results) == []
    with pytest.raises(callsign.UnknownFunction):
        cluster.map("absent", [1])
    gate = Gate(tmp_path)
    with pytest.raises(cf.TimeoutError):
        list(cluster.map("gate", [gate.path], timeout=0.01))
    gate.open()


def test_map_shows_progress(cluster, capsys, monkeypatch):
    list(cluster.map("add", range(7), progress=True))
    assert capsys.readouterr().err.startswith("add: [####################] 7/7, ")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(cluster.map("add", iter(range(7)), progress=True))
    shown = capsys.readouterr().err
    assert shown.startswith("\radd: 0") and "\radd: 7, " in shown


def test_joblib_runs_registered_functions_on_the_workers(cluster, tmp_path):
    calls = [joblib.delayed(tasks.add)(n, scale=2) for n in range(500)]
    expected = [2 * (n + 10) for n in range(500)]
    gate = Gate(tmp_path)
    gate.open()
    with cluster.joblib():
        assert joblib.Parallel()(calls) == expected
        assert list(joblib.Parallel(batch_size=7, return_as="generator")(calls)) == expected
        with pytest.raises(callsign.TaskFailed, match="ValueError"):
            joblib.Parallel()([*calls, joblib.delayed(tasks.fail)()])
        with pytest.raises(callsign.NotData, match="the function parent_of is not registered"):
            joblib.Parallel()([*calls, joblib.delayed(parent_of)(1)])
    with joblib.parallel_config(backend="callsign", cluster=cluster):
        [pid] = joblib.Parallel(n_jobs=1)([joblib.delayed(tasks.gate)(gate.path)])
    assert pid != tasks.gate(gate.path)


def test_joblib_runs_a_librarys_own_calls_here(cluster):
    numbers = []
    with cluster.joblib():
        assert joblib.Parallel()(joblib.delayed(abs)(-n) for n in range(3000)) == [*range(3000)]
        joblib.Parallel()(joblib.delayed(bisect.insort)(numbers, n) for n in (3, 1, 2))
        assert joblib.Parallel(n_jobs=2)([joblib.delayed(os.getpid)()]) == [os.getpid()]
        with pytest.raises(np.linalg.LinAlgError):
            joblib.Parallel()([joblib.delayed(np.linalg.inv)(np.zeros((2, 2)))])
    assert numbers == [1, 2, 3]


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_joblib_bears_calls_that_end_before_it_looks(cluster, monkeypatch, batch_size):
    submit = callsign.Cluster._submit_by_value

    def submit_and_wait(*arguments):
        future = submit(*arguments)
        future.exception()
        return future

    monkeypatch.setattr(callsign.Cluster, "_submit_by_value", submit_and_wait)
    calls = (joblib.delayed(tasks.add)(n) for n in range(2000))
    with cluster.joblib():
        assert joblib.Parallel(batch_size=batch_size)(calls) == [n + 10 for n in range(2000)]
