"""A task's exception is raised in the driver as its own class."""

import copy
import errno
import sys

import pytest
import value_tasks as tasks

import callsign
from callsign import _core, _exceptions


@pytest.fixture(scope="module")
def values():
    with callsign.Cluster.local([tasks.__file__], cpus=2) as opened:
        yield opened


def test_an_error_keeps_its_class_args_cause_and_traceback(values):
    with pytest.raises(ValueError, match="value_tasks.fail") as caught:
        values.submit(tasks.fail, "caused").result()
    error = caught.value
    assert isinstance(error, callsign.TaskFailed) and error.args == ("bad value", 7)
    assert isinstance(error.__cause__, KeyError) and error.__cause__.args == ("key",)
    assert 'raise ValueError("bad value", 7) from error' in error.remote_traceback
    assert error.remote_traceback.endswith("ValueError: ('bad value', 7)")
    assert copy.copy(error).args == error.args


def test_the_traceback_has_its_frames_though_no_handler_saw_the_error(values):
    assert "in fail_at_once" in values.submit(tasks.fail_at_once).exception().remote_traceback


def test_attributes_that_are_data_arrive_without_the_constructor(values):
    quota, file, decode, large = (
        values.submit(tasks.fail, how).exception() for how in ("quota", "file", "decode", "large")
    )
    assert isinstance(quota, tasks.QuotaError) and quota.args == ("ada is over quota",)
    assert quota.used.tolist() == [0, 1, 2] and not hasattr(quota, "callback")
    assert isinstance(file, FileNotFoundError)
    assert (file.errno, file.filename) == (errno.ENOENT, "a.csv")
    assert isinstance(decode, UnicodeDecodeError) and (decode.object, decode.end) == (b"\xff", 1)
    assert isinstance(large, ValueError) and large.args[1] == "<built-in function print>"


def test_a_class_that_the_driver_lacks_arrives_as_its_nearest_base(values):
    assert type(values.submit(tasks.fail, "local").exception()).__bases__[-1] is ArithmeticError


@pytest.mark.parametrize(("how", "kind"), [("stop", StopIteration), ("ours", callsign.WorkerLost)])
def test_an_error_that_steers_control_flow_is_only_a_task_failure(values, how, kind):
    error = values.submit(tasks.fail, how).exception()
    assert isinstance(error, callsign.TaskFailed) and not isinstance(error, kind)


def test_streams_and_dependents_raise_it_too(values):
    items = []
    with pytest.raises(LookupError):
        for item in values.stream(tasks.fail_later, 2):
            items.append(item)
    assert items == [0, 1]
    with pytest.raises(ZeroDivisionError):
        values.submit(tasks.echo, values.submit(tasks.invert, 0)).result()


def test_a_map_names_its_row_or_goes_on(values):
    with pytest.raises(ZeroDivisionError, match="in row 1 of the map"):
        list(values.map(tasks.invert, [1, 0, 2]))
    with pytest.raises(callsign.SignatureMismatch, match="in row 2 of the map"):
        list(values.map(tasks.invert, [1, 2, "x"]))
    lenient = values.options(return_exceptions=True).options(retries=0)
    found = list(lenient.map(tasks.invert, ["x", 0, 2]))
    assert isinstance(found[0], callsign.SignatureMismatch) and "in row 0" in str(found[0])
    assert isinstance(found[1], ZeroDivisionError) and found[2] == 0.5


def test_a_message_imports_and_replaces_nothing():
    described = _core.decode(_exceptions.encode(ValueError(1)))
    described["classes"] = ["antigravity:Error", "builtins:SystemExit", "builtins:ValueError"]
    described["attributes"] = dict.fromkeys(["__class__", "with_traceback"], _core.encode(1))
    error = _exceptions._rebuild(described, "message")
    assert isinstance(error, ValueError) and not isinstance(error, SystemExit)
    assert callable(error.with_traceback) and "antigravity" not in sys.modules


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups came in Python 3.11")
def test_a_group_keeps_its_members():
    group = ExceptionGroup("both", [KeyError(1), OSError(2, "x")])  # noqa: F821
    error = _exceptions._rebuild(_core.decode(_exceptions.encode(group)), "message")
    assert error.message == "both" and error.subgroup(OSError).exceptions[0].errno == 2
