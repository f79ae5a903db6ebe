import collections
import dataclasses
import enum
import re
import types

import ml_dtypes
import numpy as np
import pytest
import tasks
from support import assert_same_array, python

import callsign

DTYPES = [*"?bhilqBHILQefdFD", ml_dtypes.bfloat16]


@pytest.mark.parametrize("function", ["echo", "probe.echo"])
def test_values_come_back_as_they_went(cluster, function):
    value = {
        "none": None,
        7: [True, -(2**63), 2**63, -(2**130), 0.1, float("inf"), "né\0\U0001f600", b"\xff\0"],
        "nested": ((), [], {}, ("a", {"b": (1,)})),
    }
    assert repr(cluster.submit(function, value).result()) == repr(value)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_arrive_whatever_their_layout(cluster, dtype):
    whole = (np.random.default_rng(0).random((6, 5, 4)) * 100 - 20).astype(int).astype(dtype)
    raw = np.frombuffer(b"." + whole.tobytes(), whole.dtype, offset=1)
    views = [whole, whole.T, whole[::-2, 1:, ::3], whole[:0], whole[0, 0, 0, ...], raw]
    views += [np.broadcast_to(whole[0, 0], (3, 4)), np.tile(whole, (200, 1, 1))[::-1]]
    if whole.dtype.kind != "V":
        views.append(whole.T.astype(whole.dtype.newbyteorder(">")))
    for function in ("echo", "probe.echo"):
        for found, view in zip(cluster.submit(function, views).result(), views, strict=True):
            assert_same_array(found, view)


def test_bf16_passes_through_where_ml_dtypes_is_missing(tmp_path):
    array = np.arange(4).astype(ml_dtypes.bfloat16)
    callsign.save(tmp_path / "a", array)
    script = "import sys, callsign as c; sys.modules['ml_dtypes'] = None; c.save('b', c.load('a'))"
    assert python("-c", script, cwd=tmp_path).stderr == ""
    assert_same_array(callsign.load(tmp_path / "b"), array)


def test_numpy_scalars_and_arrays_of_rank_zero_are_numbers(cluster):
    assert cluster.submit("add", np.int8(1), np.array(2), scale=np.float32(0.5)).result() == 1.5
    assert cluster.submit("probe.complement", np.uint64(2**64 - 2)).result() == 1
    scalars = [np.True_, np.uint16(3), np.float16(0.5), ml_dtypes.bfloat16(2), np.str_("a")]
    assert cluster.submit("describe", scalars).result() == "[True, 3, 0.5, 2.0, 'a']"
    assert cluster.submit("double_in_place", np.float32(2)).result()[0].dtype == np.float32
    with pytest.raises(callsign.SignatureMismatch, match="expected int, got float 1.5"):
        cluster.submit("add", np.float64(1.5))


def test_subclasses_of_containers_arrive_as_the_builtin(cluster):
    class Level(enum.IntEnum):
        HIGH = 2

    value = [
        collections.OrderedDict({np.int64(1): Level.HIGH}),
        types.MappingProxyType({"a": bytearray(b"b")}),
        collections.deque([np.dtype("float32"), np.int8]),
        tasks.Point(1, 2),
    ]
    expected = [{1: 2}, {"a": b"b"}, ["float32", "int8"], {"x": 1, "y": 2}]
    assert repr(cluster.submit("echo", value).result()) == repr(expected)
    assert cluster.submit("pair_sum", tasks.Point(1, 2)).result() == 3


def test_records_are_rebuilt_from_the_receivers_annotation(cluster):
    @dataclasses.dataclass
    class Lookalike:
        corners: list
        fill: str = "solid"
        unit: str = "in"
        inside: object = None

    inner = tasks.Shape([tasks.Point(0, 0)], tasks.Fill.NONE)
    sent = Lookalike([{"x": 1, "y": 2}], inside=inner)
    grown = cluster.submit(tasks.grow, sent, {"x": 1}).result()
    assert grown == tasks.Shape([tasks.Point(2, 2)], unit="in", inside=inner)
    assert cluster.submit("grow", sent, {"x": 1, "y": 1}).result()["corners"] == [{"x": 2, "y": 3}]

    with pytest.raises(callsign.SignatureMismatch, match=r'shape\["corners"\]\[0\].*no key "y"'):
        cluster.submit("grow", Lookalike([{"x": 1}]), {"x": 1})
    for shape, margin, message in [
        (
            Lookalike([], unit="ft"),
            {"x": 1},
            r"""shape\["unit"\]: expected one of \['mm', 'in'\]""",
        ),
        (sent, {"y": 1}, "argument by: expected a Margin"),
        (sent, {"x": "wide"}, r'argument by\["x"\]: expected float'),
        (Lookalike([], inside=3), {"x": 1}, r'shape\["inside"\]: expected {corners: '),
    ]:
        with pytest.raises(callsign.SignatureMismatch, match=message):
            cluster.submit("grow", shape, margin).result()


def test_fields_dtypes_and_defaults_are_what_a_direct_call_sees(cluster):
    for keywords in ({}, {"dtype": np.uint8}, {"dtype": np.dtype("float16")}):
        arguments = tasks.Scaled(0.1), np.dtype("uint8")
        direct = tasks.own_objects(*arguments, **keywords)
        assert cluster.submit("own_objects", *arguments, **keywords).result() == direct


@dataclasses.dataclass
class Optimizer:
    schedule: object


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        (lambda step: 0.1, ["is a lambda", "@callsign.function"]),
        (tasks.add, ["is the function add", "by name"]),
        (np, ["is the module numpy"]),
        (Optimizer, ["is the class Optimizer"]),
        (object(), ["an object of type object", "register_type", "dataclass"]),
        (iter([1]), ["type list_iterator", "send a list"]),
        (np.zeros(1, {"names": ["a", "b"], "formats": ["i4"] * 2, "offsets": [0, 0]}), ["astype"]),
        ("\ud800", ["lone surrogate"]),
    ],
)
def test_what_is_not_data_is_refused_at_submit_with_its_path(cluster, thing, words):
    with pytest.raises(callsign.NotData) as caught:
        cluster.submit("probe.score", 1, config={"opt": Optimizer(thing)})
    assert str(caught.value).startswith('probe.score: argument config["opt"].schedule ')
    assert all(word in str(caught.value) for word in words), caught.value


def test_a_result_that_is_not_data_fails_its_task(cluster):
    with pytest.raises(callsign.NotData, match=re.escape('result["model"][0] is a lambda')):
        cluster.submit("fail", "lambda").result()


def test_values_without_an_end_are_refused(cluster):
    cycle = []
    cycle.append(cycle)
    with pytest.raises(callsign.LimitExceeded, match="contains itself"):
        cluster.submit("echo", cycle)
    doubling = [0] * 1000
    for _ in range(50):
        doubling = [doubling, doubling]
    with pytest.raises(callsign.LimitExceeded, match="items"):
        cluster.submit("echo", doubling)


@pytest.mark.parametrize("size", [4, 3000, 1 << 20])
def test_neither_the_caller_nor_a_task_can_change_what_others_see(cluster, size):
    array = np.ones(size)
    futures = [cluster.submit("double_in_place", array) for _ in range(4)]
    array[:] = -1
    for future in futures:
        doubled, misalignment, owns = future.result()
        assert (doubled == 2).all() and misalignment == 0 and not owns
        doubled[0] = 5


def test_a_large_array_is_used_where_it_lies_in_shared_memory(cluster):
    assert "memfd:callsign" in cluster.submit("mapping_of", np.ones(1 << 20)).result()
