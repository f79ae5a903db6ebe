"""One task leaves nothing to the next, and executors end as programs do."""

import os
import re
import signal
import subprocess
import sys

import leftovers
import pytest
from support import CALLSIGN, PATIENCE, Gate, eventually, write

import callsign


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with callsign.Cluster.local([leftovers.__file__], cpus=1) as opened:
        yield opened


def test_a_tasks_directory_does_not_reach_the_next_but_an_actors_lasts(cluster, tmp_path):
    places = list(cluster.map(leftovers.enter, ["a", "b", "c"]))
    assert places == [str(tmp_path / name) for name in "abc"]
    with cluster.actor(leftovers.Diary, "diary") as diary:
        diary.submit("enter", "d")
        assert diary.submit("enter", "e").result() == str(tmp_path / "d" / "e")


@pytest.mark.parametrize("max_calls", [None, 7])
def test_buffers_are_flushed_and_atexit_runs(tmp_path, monkeypatch, max_calls):
    monkeypatch.chdir(tmp_path)
    with callsign.Cluster.local([leftovers.__file__], cpus=2, max_calls=max_calls) as cluster:
        cluster.map(leftovers.log, range(30))
    logs = [path.read_text().split() for path in tmp_path.glob("*.rows")]
    assert all(log.pop() == "end" for log in logs)
    assert sorted(int(row) for log in logs for row in log) == [*range(30)]


def test_a_released_actor_is_finalised(cluster, tmp_path):
    with cluster.actor(leftovers.Diary, "diary") as diary:
        diary.submit("write", "an entry")
        diary.submit("keep_open", "open")
    path = tmp_path / "diary"
    eventually(lambda: path.exists() and path.read_text() == "an entry, and the end")
    assert (tmp_path / "open").read_text() == "buffered"


@pytest.mark.parametrize("how", ["own context", "given context", "thread of a thread"])
def test_a_thread_that_an_earlier_task_left_cannot_speak_for_this_one(cluster, how):
    cluster.submit(leftovers.leave_thread, how).result()
    future = cluster.submit(leftovers.wake_thread)
    assert future.result() == ["Cancelled", "Cancelled", how == "given context"]
    assert future.reports() == {}


def test_a_tasks_own_threads_can_report_and_so_can_a_pool_that_it_gives_its_context(cluster):
    for _ in range(2):
        future = cluster.submit(leftovers.report_from_threads)
        future.result()
        assert future.reports() == {1: {"own": 1}, 2: {"pooled": 1}}


def test_an_actors_thread_serves_all_its_calls(cluster):
    with cluster.actor(leftovers.Diary, "diary") as diary:
        future = diary.submit("report_from_pool")
        future.result()
        assert future.reports() == {1: {"pooled": 1}}


def test_a_forked_child_reads_its_context_and_is_told_that_it_cannot_report(cluster):
    facts, refusal = cluster.options(retries=1).submit(leftovers.ask_in_child).result()
    assert facts == [1, 1, 0, False, False, "saved"]
    assert "forked" in refusal


@pytest.mark.parametrize("cancel", [False, True])
def test_a_cancelled_task_has_its_grace_to_clean_up_while_the_cluster_closes(
    cluster, tmp_path, cancel
):
    gate = Gate(tmp_path)
    future = cluster.submit(leftovers.clean_up_slowly, gate.path, looks=cancel)
    gate.await_arrival()
    assert future.cancel() and future.cancelled()
    cluster.close(cancel=cancel)
    assert (tmp_path / "cleaned").exists()


def test_a_killed_task_that_used_joblib_leaves_nothing_in_shared_memory(cluster, tmp_path):
    gate = Gate(tmp_path)
    future = cluster.options(grace=0).submit(leftovers.use_joblib, gate.path)
    gate.await_arrival()
    executor = (tmp_path / "executor").read_text()

    def its_files():
        return [name for name in os.listdir("/dev/shm") if executor in re.split("[-_]", name)]

    assert any(name.startswith("joblib") for name in its_files())
    future.cancel()
    cluster.close(cancel=True)
    assert its_files() == []


def test_a_spawned_child_reads_its_context_and_is_told_that_it_cannot_report(cluster):
    grid = {"method": "grid", "parameters": {"x": {"values": [1, 2]}}}
    results = [each.result for each in cluster.sweep(grid, function="ask_in_spawned_child").trials]
    assert [result["own"][0] for result in results] == [0, 1]
    for result in results:
        assert result["answers"][0] == result["own"] and "spawned" in result["answers"][1]


@pytest.mark.parametrize("command", ["call", "map"])
def test_ctrl_c_lets_a_commands_task_clean_up(tmp_path, command):
    gate = Gate(tmp_path)
    rows = [write(tmp_path / "rows.csv", "looks\ntrue\ntrue\n")]
    words = [command, "clean_up_slowly", *(rows if command == "map" else ["looks=true"])]
    words += [f"gate={gate.path}", "--module", leftovers.__file__, "--python", sys.executable]
    with subprocess.Popen([CALLSIGN, *words], cwd=tmp_path, stdout=subprocess.PIPE) as driver:
        gate.await_arrival()
        driver.send_signal(signal.SIGINT)
        assert driver.communicate(timeout=PATIENCE)[0] == b""
    assert driver.returncode == -signal.SIGINT and (tmp_path / "cleaned").exists()
