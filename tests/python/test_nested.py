"""Tasks that make calls of their own."""

import json
import os
import signal

import nested_folds
import numpy as np
import pytest
import shape_tasks as tasks
from support import BUILD, CALLSIGN, Gate, eventually, is_running, run, write

import callsign


@pytest.fixture(scope="module")
def one(private_directories):
    """One CPU, so that a parent that kept it would hang."""
    modules = [tasks.__file__, BUILD / "lib" / "probe.so"]
    with callsign.Cluster.local(modules, cpus=1, gpus=1) as cluster:
        yield cluster
        cluster.close(cancel=True)


def has_ended(gate):
    return eventually(lambda: os.path.exists(gate.path + ".ended"))


def test_a_tree_of_ten_thousand_tasks_needs_a_process_for_each_level_only(one):
    total, processes = one.submit(tasks.tree, 0, 5001).result()
    assert total == sum(range(5001)) and len(processes) <= 16


@pytest.mark.parametrize("how", ["result", "wait", "poll", "await", "callback", "thread", "future"])
def test_every_way_to_wait_lends_out_the_cpu(one, how):
    assert one.submit(tasks.call, "square", [7], how=how).result() == 49


def test_a_task_maps_streams_and_calls_another_language(one):
    assert one.submit(tasks.squares, 3000).result() == sum(x * x for x in range(3000))
    assert one.submit(tasks.read_stream, 500).result() == sum(range(500))
    assert one.submit(tasks.call, "probe.add", [2, 3]).result() == 5


def test_a_returned_future_stands_for_its_value_and_frees_the_process(one):
    assert "-> int" in next(each.signature for each in one.functions() if each.name == "countdown")
    assert one.submit(tasks.countdown, 2000).result() == sum(range(2001))
    assert one.submit(tasks.call, "square", [3], how="inside").result() == {"inside": [9]}
    large = one.submit(tasks.call, "ones", [100_000], how="future")
    assert one.submit(tasks.total, large).result() == large.result().sum() == 100_000
    rows = one.map(tasks.call, ["ones"] * 2, [[5], [100_000]], how="future")
    assert [len(row) for row in rows] == [5, 100_000]
    with pytest.raises(callsign.SignatureMismatch, match="expected str, got int 9"):
        one.submit(tasks.claims_a_str).result()


def test_a_childs_error_reaches_its_parent_and_the_program_as_itself(one):
    assert one.submit(tasks.catch).result() == "a key"
    for how in ("result", "future"):
        with pytest.raises(KeyError, match="lost"):
            one.submit(tasks.call, "refuse", ["lost"], how=how).result()
    with pytest.raises(callsign.TaskFailed, match="no worker has a function named squar.*square"):
        one.submit(tasks.call, "squar", [1]).result()
    with pytest.raises(callsign.TaskFailed, match="expected int, got str"):
        one.submit(tasks.call, "square", ["one"]).result()


@pytest.mark.parametrize("transport", ["local", "tcp"])
def test_references_pass_through_tasks_and_are_freed(monkeypatch, transport):
    monkeypatch.setenv("CALLSIGN_TRANSPORT", transport)
    with callsign.Cluster.local(tasks.__file__, workers=2, cpus=1) as cluster:
        for given in (cluster.put(np.ones(50_000)), cluster.submit(tasks.ones, 50_000)):
            sums = cluster.submit(tasks.large_values, given).result()
            assert sums == [50_000, 300_000, 400_000, 300_000, 50_000, 300_000, 400_000]
        assert cluster.get(cluster.put({"a": 1})) == {"a": 1}
        assert cluster.get(cluster.put(np.ones(50_000))).sum() == 50_000
        with pytest.raises(callsign.SignatureMismatch, match="expected ref.*\n.*cluster.put"):
            cluster.submit(tasks.large_values, np.ones(3))
        del given
        eventually(lambda: sum(worker.objects for worker in cluster.workers()) == 0)


def test_an_actor_lives_until_the_tasks_that_were_given_it_end(one, tmp_path):
    gate = Gate(tmp_path)
    with one.actor(tasks.Tally, 100) as tally:
        process = tally.submit("pid").result()
        assert sorted(one.map(tasks.add_to, [tally] * 20, [1] * 20)) == list(range(101, 121))
        late = one.submit(tasks.add_to, tally, 5, gate.path)
    with pytest.raises(callsign.Cancelled, match="released"):
        one.submit(tasks.add_to, tally, 1)
    gate.await_arrival()
    gate.open()
    assert late.result() == 125
    eventually(lambda: not is_running(process))


def test_a_task_builds_an_actor_that_ends_with_it(one):
    count, process = one.submit(tasks.own_actor, 0).result()
    assert count == 16
    eventually(lambda: not is_running(process))


def test_an_actor_keeps_handles_and_futures_between_its_calls(one, tmp_path):
    with one.options(cpus=1).actor(tasks.Tally) as asker:
        asker.submit("meet", one.actor(tasks.Tally, 100))
        assert [asker.submit("ask_peer").result() for _ in range(2)] == [136, 172]
        gate = Gate(tmp_path)
        waiting = asker.submit("delegate", gate.path)
        gate.await_arrival()
        assert waiting.cancel() and has_ended(gate)
        assert asker.submit("ask_peer").result() == 208


def test_a_child_that_can_never_be_placed_fails_with_the_reason(one):
    with pytest.raises(callsign.TaskFailed, match="square can never start: it needs 2 CPUs"):
        one.submit(tasks.call, "square", [2], {"cpus": 2}).result()
    with_gpu = one.options(gpus=1)
    with pytest.raises(callsign.TaskFailed, match="can never start: it needs 1 CPU, 1 GPU.*wait"):
        with_gpu.submit(tasks.call, "square", [2], {"gpus": 1}).result()
    assert with_gpu.submit(tasks.call, "square", [2], {"gpus": 1}, "future").result() == 4
    with pytest.raises(callsign.TaskFailed, match="(?s)add_to can never start.*cpus=0"):
        one.submit(tasks.own_actor, 1).result()


def test_wide_parents_of_slow_children_do_not_each_get_a_process():
    with callsign.Cluster.local(tasks.__file__, cpus=2, resources={"licence": 1}) as cluster:
        needs = {"resources": {"licence": 1}}
        parents = [cluster.submit(tasks.call, "pid", [], needs) for _ in range(300)]
        assert len({parent.result() for parent in parents}) <= 6


@pytest.mark.parametrize("how", ["result", "future"])
def test_cancelling_a_parent_cancels_its_descendants(one, tmp_path, how):
    gate = Gate(tmp_path)
    root = one.submit(tasks.call, "call", ["hold", [gate.path]], how=how)
    gate.await_arrival()
    assert root.cancel() and has_ended(gate)
    timed = Gate(tmp_path, "timed")
    with pytest.raises(callsign.TaskTimeout):
        one.options(run_timeout=2).submit(tasks.call, "hold", [timed.path]).result()
    assert has_ended(timed)


def test_a_lost_parent_loses_its_children_and_runs_again(one, tmp_path):
    gate = Gate(tmp_path)
    root = one.submit(tasks.call, "hold", [gate.path])
    child = gate.await_arrival()
    worker = one.workers()[0].pid
    with open(f"/proc/{worker}/task/{worker}/children") as file:
        others = [int(each) for each in file.read().split() if int(each) != child]
    for process in others:
        os.kill(process, signal.SIGKILL)
    assert has_ended(gate)
    gate.open()
    assert root.record().attempts == 2


def test_a_parent_is_not_retried_once_a_task_below_it_has_no_retries(one, tmp_path):
    log = tmp_path / "log"
    below = ["mark", [str(log), "once"], {"retries": 0}]
    with pytest.raises(callsign.TaskCrashed, match="started a task with retries=0"):
        one.submit(tasks.call, "call", below, how="crash").result()
    assert log.read_text() == "once\n"


def test_closing_waits_for_the_children_that_a_task_has_left(tmp_path):
    with callsign.Cluster.local(tasks.__file__, cpus=1) as cluster:
        cluster.submit(tasks.call, "mark", [str(tmp_path / "log"), "ran"], how="leave")
    assert (tmp_path / "log").read_text() == "ran\n"


def test_a_child_is_of_its_parents_build_after_a_reload(tmp_path):
    def module(answer):
        text = f"""
            import os, time, callsign
            @callsign.function("answer")
            def answer() -> int: return {answer}
            @callsign.function("ask")
            def ask(path: str) -> int:
                with open(path, "w") as file: file.write("1")
                while not os.path.exists(path + ".open"): time.sleep(0.005)
                return callsign.context().cluster.submit("answer").result()
        """
        return write(tmp_path / "built.py", text)

    gate = Gate(tmp_path)
    with callsign.Cluster.local(module(1), cpus=2) as cluster:
        old = cluster.submit("ask", gate.path)
        gate.await_arrival()
        module(2)
        cluster.reload()
        gate.open()
        assert (old.result(), cluster.submit("ask", gate.path).result()) == (1, 2)


def test_children_show_under_their_parent(tmp_path):
    gate, path, home = Gate(tmp_path), tmp_path / "timeline.json", tmp_path / "lab"
    cluster = callsign.Cluster.up(tasks.__file__, cluster=home, cpus=2, timeline=path)
    try:
        root = cluster.submit(tasks.call, "call", ["hold", [gate.path]])
        gate.await_arrival()
        lines = run([CALLSIGN, "status", "--cluster", home]).stdout.splitlines()
        rows = [line for line in lines if "call  " in line or "hold  " in line]
        assert [row.partition("  ")[0] for row in rows[:2]] == ["call", "└ call"]
        assert rows[2].startswith("  └ hold") and "waits for children" in rows[0]
        gate.open()
        root.result()
    finally:
        cluster.close(cancel=True)
        callsign.Cluster.down(home)
    events = json.loads(path.read_text())
    runs = {each["args"]["task"]: each for each in events if each.get("cat") == "run"}
    assert [runs[task]["args"].get("parent") for task in (1, 2, 3)] == [None, 1, 2]
    for arrow in (each for each in events if each.get("cat") == "child"):
        on = runs[arrow["id"] - (arrow["ph"] == "s")]
        assert arrow["tid"] == on["tid"] and on["ts"] <= arrow["ts"] <= on["ts"] + on["dur"]
    assert sum(each.get("cat") == "child" for each in events) == 4


def test_a_trial_fans_out_its_folds(one, tmp_path):
    config = {
        "function": "folds",
        "method": "grid",
        "metric": {"name": "value", "goal": "minimize"},
        "parameters": {"rate": {"values": [0.1, 0.3, 0.9]}},
    }
    best = one.sweep(config, tmp_path / "study").best
    assert (best.params, best.value) == ({"rate": 0.3}, 1)


def test_outside_a_task_the_context_has_the_open_cluster(one):
    assert tasks.squares(4) == 14


def test_example_nested_folds():
    with callsign.Cluster.local(nested_folds.__file__, cpus=1) as cluster:
        errors = nested_folds.main(cluster)
    expected = np.mean([nested_folds.fold_error(nested_folds.make_data(), 10, k) for k in range(5)])
    assert errors[10] == pytest.approx(expected) and min(errors, key=errors.get) == 10


def test_a_child_may_wait_for_its_parents_gpu_while_a_sibling_runs(tmp_path):
    gate = Gate(tmp_path)
    with callsign.Cluster.local(tasks.__file__, cpus=2, gpus=1) as cluster:
        parent = cluster.options(gpus=1).submit(tasks.return_after, gate.path)
        gate.await_arrival()
        with pytest.raises(TimeoutError):
            parent.result(timeout=1)
        gate.open()
        assert parent.result() == 9


def test_a_call_behind_a_method_that_needs_the_callers_gpu_is_no_deadlock(one, tmp_path):
    gate = Gate(tmp_path)
    with one.actor(tasks.Tally) as tally:
        caller = one.options(gpus=1).submit(tasks.add_to, tally, 1, gate.path)
        gate.await_arrival()
        method = tally.submit("with_gpu")
        gate.open()
        assert "can never start" in str(method.exception()) and caller.result() == 1


def test_an_actor_outlives_the_failed_method_that_made_it(one):
    with one.actor(tasks.Tally) as tally:
        assert isinstance(tally.submit("make_peer_and_fail").exception(), KeyError)
        assert tally.submit("ask_peer").result() == 8


def test_a_method_that_waits_for_its_own_actor_is_reported(capfd):
    with callsign.Cluster.local(tasks.__file__, cpus=1) as cluster:
        tally = cluster.actor(tasks.Tally)
        tally.submit("meet", tally)
        tally.submit("ask_peer")
        eventually(lambda: "of Tally waits for Tally.add" in capfd.readouterr().err)
        cluster.close(cancel=True)


def test_closing_frees_the_room_of_actors_that_hold_each_other():
    with callsign.Cluster.local(tasks.__file__, cpus=2) as cluster:
        first, second = (cluster.options(cpus=1).actor(tasks.Tally) for _ in range(2))
        first.submit("keep", second).result()
        second.submit("keep", first).result()
        last = cluster.submit(tasks.square, 4)
    assert last.result() == 16


def test_the_timeout_of_a_returned_future_says_so(one, tmp_path):
    late = one.options(timeout=2).submit(tasks.call, "hold", [Gate(tmp_path).path], how="future")
    assert "the task whose future it had returned" in str(late.exception())


def test_recursion_a_hundred_deep_finishes_on_one_cpu(one):
    assert one.submit(tasks.descend, 100).result() == 100
