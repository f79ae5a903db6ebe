"""Pools of actors, actors with less than a CPU, and the options `priority` and `fresh_process`."""

import itertools
import os
import signal

import numpy as np
import pool_inference
import pytest
import shape_tasks as tasks
from support import Gate, eventually, is_running

import callsign


@pytest.fixture(scope="module")
def two(private_directories):
    with callsign.Cluster.local(tasks.__file__, workers=2, cpus=1) as cluster:
        yield cluster
        cluster.close(cancel=True)


def occupy(pool, folder, count):
    """Holds that many replicas, and returns their gates and processes."""
    gates = [Gate(folder, str(number)) for number in range(count)]
    for gate in gates:
        pool.submit("hold", gate.path)
    return gates, [gate.await_arrival() for gate in gates]


def test_calls_go_to_a_free_replica_and_all_end_with_the_handle(two, tmp_path):
    with two.options(replicas=3).actor(tasks.Tally) as pool:
        gates, processes = occupy(pool, tmp_path, 3)
        gates[1].open()
        assert {pool.submit("pid").result() for _ in range(20)} == {processes[1]}
        for gate in gates:
            gate.open()
    assert len(set(processes)) == 3
    eventually(lambda: not any(map(is_running, processes)))


def test_map_is_ordered_and_bounded_and_shows_progress(two, capsys):
    with two.options(replicas=2, cpus=1).actor(tasks.Tally, 5) as pool:
        assert list(pool.map("__call__", range(5000), progress=True)) == list(range(5, 5005))
        assert "Tally.__call__: [####################] 5000/5000" in capsys.readouterr().err
        rows = itertools.count()
        endless = pool.map("__call__", rows, buffersize=8)
        assert [next(endless) for _ in range(3)] == [5, 6, 7] and next(rows) <= 11
        unread = pool.map("__call__", range(3000))
    assert list(unread) == list(range(5, 3005))


def test_calls_behind_a_slow_one_move_to_a_free_replica(two, tmp_path):
    gate = Gate(tmp_path)
    with two.options(replicas=2).actor(tasks.Tally) as pool:
        list(pool.map("slow", [gate.path] * 40, range(40)))
        futures = [pool.submit("slow", gate.path, row) for row in range(300)]
        assert [each.result()[0] for each in futures[51:]] == list(range(51, 300))
        gate.open()


def test_a_lost_replicas_calls_go_to_the_others(two, tmp_path):
    with two.options(replicas=2).actor(tasks.Tally) as pool:
        rows = pool.map("die_once", [str(tmp_path / "died")] * 1000, range(1000))
        assert list(rows) == list(range(1000))
        os.kill(pool.submit("pid").result(), signal.SIGKILL)
        with pytest.raises(callsign.TaskCrashed, match="its actor is gone.*SIGKILL"):
            pool.submit("pid").result()


def test_a_replica_is_restarted_and_one_with_no_room_is_done_without(two, tmp_path):
    with two.options(replicas=3, cpus=1, restarts=1).actor(tasks.Tally) as pool:
        gates, processes = occupy(pool, tmp_path, 2)
        os.kill(processes[0], signal.SIGKILL)
        eventually(lambda: gates[0].await_arrival() != processes[0])
        for gate in gates:
            gate.open()
    assert two.submit(tasks.square, 3).result() == 9


def test_a_pool_can_be_given_to_tasks(two):
    with two.options(replicas=2).actor(tasks.Tally) as pool:
        assert len(list(two.map(tasks.add_to, [pool] * 30, [0] * 30))) == 30


def test_actors_hold_no_cpu_or_a_share_of_one(two, tmp_path):
    gates = [Gate(tmp_path, name) for name in "ab"]
    busy = [two.submit(tasks.hold, gate.path) for gate in gates]
    for gate in gates:
        gate.await_arrival()
    assert two.actor(tasks.Tally).submit("add", 1).result() == 1
    thirds = [two.options(cpus=1 / 3).actor(tasks.Tally) for _ in range(3)]
    gates[0].open()
    assert [each.submit("add", 1).result() for each in thirds] == [1, 1, 1]
    task = two.submit(tasks.square, 4)
    assert two.actor(tasks.Tally).submit("add", 1).result() == 1 and not task.done()
    del thirds
    assert task.result() == 16 and not busy[1].done()
    gates[1].open()
    with pytest.raises(callsign.BadOption, match="square is not an actor, so its cpus"):
        two.options(cpus=0.5).submit(tasks.square, 1)
    with pytest.raises(callsign.BadOption, match="whole number, or a share of one"):
        two.options(cpus=1.5)


def test_a_higher_priority_leaves_the_driver_first(tmp_path):
    gate, log = Gate(tmp_path), tmp_path / "log"
    with callsign.Cluster.local(tasks.__file__, cpus=1) as cluster:
        cluster.submit(tasks.hold, gate.path)
        gate.await_arrival()
        for name, priority in (("c", None), ("e", -1), ("b", 1), ("d", 0), ("a", 5)):
            cluster.options(priority=priority).submit(tasks.mark, str(log), name)
        cluster.workers()
        gate.open()
    assert log.read_text().split() == list("abcde")


def test_a_fresh_process_runs_nothing_before_or_after(two):
    shared = set(two.map("call", ["pid"] * 10, [[]] * 10))
    fresh = [two.options(fresh_process=True).submit(tasks.pid) for _ in range(4)]
    shared |= {two.submit(tasks.pid).result() for _ in range(10)}
    processes = {each.result() for each in fresh}
    assert len(processes) == 4 and not processes & shared
    eventually(lambda: not any(map(is_running, processes)))


def test_example_pool_inference():
    with callsign.Cluster.local(pool_inference.__file__, workers=2, cpus=1) as cluster:
        found = pool_inference.main(cluster, 20)
    expected = pool_inference.Embedder(0)(np.vstack([pool_inference.batch(k) for k in range(20)]))
    np.testing.assert_allclose(found, expected)


def test_replicas_that_find_no_room_leave_a_lent_cpu_to_the_lenders_child(two):
    with two.options(replicas=4, cpus=1).actor(tasks.Tally) as pool:
        assert list(pool.map("square_elsewhere", range(20))) == [x * x for x in range(20)]
