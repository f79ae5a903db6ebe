import json
import os
import signal

import numpy as np
import pytest
import tasks
from support import BUILD, ROOT, Gate, parent_of, python

import callsign


def test_calls_by_name_function_position_and_keyword(cluster):
    assert cluster.submit("add", 1).result() == 11
    assert cluster.submit(tasks.add, b=2, a=1, scale=2).result() == 6
    assert cluster.submit(tasks.later, 1).result() == 2
    assert cluster.submit("probe.row", name="n", learning_rate=1).result()[:2] == ("n", 1.0)
    assert cluster.submit("probe.dot", np.float32([1, 2]), np.float32([3, 4])).result() == 11


def test_wrong_calls_are_refused_before_they_are_sent(cluster):
    with pytest.raises(callsign.SignatureMismatch, match=r"expected f32\[n\], got f64\[3\]"):
        cluster.submit("mean", np.zeros(3))
    with pytest.raises(callsign.SignatureMismatch, match="no parameter scal; did you mean scale"):
        cluster.submit("add", 1, scal=2)
    with pytest.raises(callsign.SignatureMismatch, match="expected 1 argument, got 2"):
        cluster.submit("echo", 1, 2)
    with pytest.raises(callsign.UnknownFunction, match="did you mean mean"):
        cluster.submit("maen", 1)
    with pytest.raises(callsign.NotData, match="a lambda is not registered"):
        cluster.submit(lambda: 1)
    with pytest.raises(callsign.BadOption, match="number of seconds, not True"):
        cluster.options(grace=True)
    with pytest.raises(callsign.BadOption, match="timeout must be a positive number"):
        cluster.options(timeout="soon")


def test_an_exception_comes_back_with_its_traceback(cluster):
    error = cluster.submit("fail").exception()
    assert isinstance(error, callsign.TaskFailed)
    assert str(error).splitlines()[0].endswith("threw ValueError: the rate is négative \\udc80")
    for part in ('tasks.py", line', "in deep", "raise ValueError(", "KeyError: 'missing'"):
        assert part in str(error)
    with pytest.raises(callsign.TaskFailed, match="SystemExit: 3"):
        cluster.submit("fail", "exit").result()
    with pytest.raises(callsign.SignatureMismatch, match="broke its own signature"):
        cluster.submit("wrong_result").result()


def test_a_crash_costs_one_task_and_shows_where_python_was(cluster):
    with pytest.raises(callsign.TaskCrashed, match=r"(?s)SIGSEGV.*tasks.py.* in fail"):
        cluster.options(retries=0).submit("fail", "segfault").result()
    assert cluster.submit("add", 1).result() == 11


def test_the_authors_options_hold_unless_the_caller_gives_others(cluster, tmp_path):
    assert cluster.submit("wide").result() == 2
    assert cluster.options(cpus=1).submit("wide").result() == 1
    crashed = cluster.submit("wide", crash=True).exception()
    assert isinstance(crashed, callsign.TaskCrashed) and not str(crashed).startswith("after")
    retried = cluster.options(retries=1).submit("wide", crash=True)
    assert str(retried.exception()).startswith("after 2 attempts")
    with pytest.raises(callsign.TaskTimeout):
        cluster.submit("hurried", Gate(tmp_path).path).result()


def test_a_retry_resumes_from_the_checkpoint(cluster):
    future = cluster.submit(tasks.resume)
    attempt, point, array = future.result()
    assert (attempt, point, array.max()) == (1, tasks.Point(1, 2), 1)
    assert future.record().attempts == 2


def test_reports_reach_the_driver_and_a_repeated_step_replaces_what_it_names(cluster):
    future = cluster.submit(tasks.reporting)
    future.result()
    assert future.reports() == {
        0: {"loss": 0.5, "accuracy": 0},
        1: {"loss": float("inf"), "accuracy": 1, "self": 1},
        2: {},
    }
    refused = cluster.submit(tasks.reporting, 65)
    assert "at most 64 metrics" in str(refused.exception())
    assert list(refused.reports()) == [0, 1]


def test_a_report_is_checked_even_outside_a_task():
    callsign.context().report(step=1, loss=0.2)
    for step, loss in ((1.5, 0), (2**63, 0), (1, "0.2"), (1, np.ones(2)), (1, None)):
        with pytest.raises(callsign.BadOption, match="step|loss"):
            callsign.context().report(step=step, loss=loss)


def test_a_task_hands_back_on_a_drain_and_goes_on_elsewhere(tmp_path):
    with callsign.Cluster.local("tasks", workers=2, cpus=1) as cluster:
        gate = Gate(tmp_path)
        future = cluster.submit("until_drained", gate.path)
        os.kill(parent_of(gate.await_arrival()), signal.SIGTERM)
        assert future.result() == 41


def test_the_command_serves_python_and_cpp_drivers_both_kinds_of_function(tmp_path):
    def command(*arguments):
        done = python("-m", "callsign", *arguments, "--cluster", tmp_path / "lab", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = ROOT / "examples" / "hello" / "stats.cpp"
    command("up", "--module", tasks.__file__, BUILD / "lib" / "probe.so", source, "--local", 1)
    try:
        assert command("call", "mean", "[1, 2]") == "1.5\n"
        shape = json.dumps(
            {"corners": [{"x": 1, "y": 2}], "fill": "solid", "unit": "mm", "inside": None}
        )
        assert json.loads(command("call", "grow", shape, '{"x": 1}'))["corners"][0]["x"] == 2
        with callsign.Cluster.connect(tmp_path / "lab") as cluster:
            assert cluster.submit("stats.mean", np.float32([1, 2])).result() == 1.5
            assert cluster.submit("probe.add", 1).result() == 11
            assert {each.module for each in cluster.functions()} == {
                "tasks.py",
                "probe.so",
                "stats.cpp",
            }
    finally:
        command("down")


def test_map_does_not_take_a_keyword_that_may_be_the_functions(cluster):
    with pytest.raises(
        callsign.BadOption, match="timeout= could be for map or for the parameter of"
    ):
        cluster.map("fetch", [1], timeout=None)
    assert list(cluster.map("fetch", [1], [5], timeout=60)) == [5]
