"""Everyday values, arrays and registered types, in calls and in files."""

import datetime as dt
import pathlib
import random
import sys
import uuid
from decimal import Decimal

import numpy as np
import pytest
import safetensors
import scipy.sparse as sp
import value_tasks as tasks
from same import assert_same
from sample_values import ARRAYS, DENSE, EVERYDAY, NPY_ARRAYS, SPARSE, random_value, tables
from support import CALLSIGN, python, run

import callsign
from callsign import _core
from callsign._lowering import lower
from callsign._tagged import Tagged


@pytest.fixture(scope="module")
def values():
    with callsign.Cluster.local([tasks.__file__], cpus=1) as opened:
        yield opened


def lowered(value):
    return lower(value, False, False, False)


def opened(value):
    return _core.decode(_core.encode(value))


@pytest.mark.parametrize("value", [*EVERYDAY, *ARRAYS], ids=lambda value: type(value).__name__)
def test_a_value_travels_exactly(values, value, tmp_path):
    assert_same(values.submit(tasks.echo, value).result(), value)
    assert_same(values.submit("value_tasks.echo", values.put([value])).result(), [value])
    assert_same(list(values.stream(tasks.repeat, value, 2)), [value, value])
    assert_same(
        values.options(retry_exceptions=True).submit(tasks.through_checkpoint, [value]).result(),
        [value],
    )
    callsign.save(tmp_path / "saved", {"x": value})
    assert_same(callsign.load(tmp_path / "saved"), {"x": value})
    assert_same(callsign.load(tmp_path / "saved", like={"x": value}), {"x": value})


@pytest.mark.parametrize("seed", range(60))
def test_random_values_come_back_the_same(seed, tmp_path):
    value = random_value(random.Random(seed))
    assert_same(opened(value), value)
    callsign.save(tmp_path / "saved", value)
    assert_same(callsign.load(tmp_path / "saved", mmap=True), value)


def test_nothing_is_pickled(without_pickle):
    everything = [EVERYDAY, ARRAYS, tables()]
    assert_same(without_pickle(tasks).submit(tasks.echo, everything).result(), everything)


def test_a_generator_draws_and_spawns_as_its_original():
    original = np.random.default_rng(1)
    original.integers(9, dtype=np.uint32), original.spawn(2)
    drawn = [
        (g.integers(9999, size=3).tolist(), g.spawn(1)[0].random())
        for g in (opened(original), original)
    ]
    assert drawn[0] == drawn[1]


def test_annotations_check_and_convert(values):
    places = {dt.date(2020, 1, 2): tasks.Point(1, 2)}
    text = ("2024-01-02T03:04:05Z", "a/b", "1.10", str(uuid.UUID(int=1)), ["red"], places)
    when = dt.datetime(2024, 1, 2, 3, 4, 5, tzinfo=dt.timezone.utc)
    expected = [when, pathlib.Path("a/b"), Decimal("1.10"), uuid.UUID(int=1), True, places]
    assert_same(values.submit(tasks.typed, *text).result(), [*expected, pathlib.Path("out")])
    assert values.submit(tasks.typed, *text, out=None).result()[-1] is None
    with pytest.raises(callsign.SignatureMismatch, match="expected datetime, got date"):
        values.submit(tasks.typed, dt.date.min, *text[1:])
    with pytest.raises(callsign.SignatureMismatch, match="expected geo.Point"):
        values.submit(tasks.typed, *text[:-1], {dt.date.min: (1, 2)})
    with pytest.raises(callsign.NotData, match="'ten' is not a number"):
        values.submit(tasks.typed, *text[:2], "ten", *text[3:]).result()


def test_a_model_is_validated_once(values):
    sent = tasks.Settings(name="a", inner=[tasks.Inner()])
    found = values.submit(tasks.configure, sent).result()
    assert (found, found.model_fields_set) == (sent, {"name", "inner"})
    special = tasks.Special(site="http://localhost/", token="t")
    assert values.submit(tasks.paint, special).result() == special
    made = values.submit(tasks.configure, {"name": "b", "day": "2021-02-03"}).result()
    assert made == tasks.Settings(name="b", day=dt.date(2021, 2, 3))
    with pytest.raises(callsign.SignatureMismatch, match="name"):
        values.submit(tasks.configure, {"name": 1})


def test_a_registered_type_needs_both_ends(values, tmp_path):
    assert values.submit(tasks.echo, tasks.Counter(3)).result().count == 3

    class Local:
        pass

    with pytest.raises(callsign.NotData, match=r'register_type\("its.name", Local'):
        values.submit(tasks.echo, Local())
    callsign.register_type("only.Here", Local)
    with pytest.raises(callsign.NotData, match="unknown type only.Here"):
        values.submit(tasks.echo, Local()).result()
    callsign.save(tmp_path / "saved", [tasks.Point(1, 2)])
    script = f"import callsign; print(callsign.load({str(tmp_path / 'saved')!r}, plain=%s))"
    assert "plain=True" in python("-c", script % False).stderr
    assert python("-c", script % True).stdout == "[{'tag': 'geo.Point', 'data': (1, 2)}]\n"
    for name, kind in (("a b", Local), ("a.b", int), ("geo.Point", Local), ("a.b", Decimal)):
        with pytest.raises(callsign.BadOption):
            callsign.register_type(name, kind)


def test_signatures_gather_arguments_and_need_no_name(values):
    found = values.submit("value_tasks.gather", 1, "red", tasks.Color.RED, scale=2, rest=3, b=4)
    assert found.result() == (1, ["RED", "RED"], 2.0, {"rest": 3, "b": 4})
    assert list(values.map(tasks.gather, [1], ["red"], z=0)) == [(1, ["RED"], 1.0, {"z": 0})]
    with pytest.raises(callsign.SignatureMismatch, match=r'options\["b"\]: expected int'):
        values.submit(tasks.gather, 1, b="x")
    with values.actor("value_tasks.Holder", "a", {1}) as holder:
        assert holder.submit("get", 1).result() == {1}


def test_the_command_gives_gathered_arguments():
    words = [
        "value_tasks.gather",
        "1",
        "red",
        "scale=3",
        "extra=4",
        "--module",
        tasks.__file__,
        "--python",
        sys.executable,
    ]
    done = run([CALLSIGN, "call", *words])
    assert "".join(done.stdout.split()) == '[1,["RED"],3.0,{"extra":4}]', done.stderr


def test_a_script_names_its_functions_and_classes_by_its_stem(tmp_path):
    (tmp_path / "my-script.py").write_text(
        "import callsign\nclass Mine(ValueError): pass\n@callsign.function\n"
        "def f(): raise Mine(1)\nif __name__ == '__main__':\n"
        "  with callsign.Cluster.local([__file__], cpus=1) as c:\n"
        "    print(c.functions()[0].name, isinstance(c.submit(f).exception(), Mine))\n"
    )
    done = python(tmp_path / "my-script.py")
    assert done.stdout == "my_script.f True\n", done.stderr


@pytest.mark.parametrize("array", NPY_ARRAYS, ids=lambda array: str(array.dtype)[:12])
def test_numpy_files_hold_any_dtype(array, tmp_path):
    np.save(tmp_path / "theirs.npy", array)
    np.savez_compressed(tmp_path / "theirs.npz", x=array)
    assert_same(callsign.load(tmp_path / "theirs.npy"), array)
    assert_same(callsign.load(tmp_path / "theirs.npz"), {"x": array})
    callsign.save(tmp_path / "ours.npy", array)
    callsign.save(tmp_path / "ours.npz", {"x": array})
    assert_same(np.load(tmp_path / "ours.npy"), array)
    assert_same(np.load(tmp_path / "ours.npz")["x"], array)


@pytest.mark.parametrize("matrix", SPARSE, ids=lambda matrix: type(matrix).__name__)
def test_sparse_files_are_scipys(matrix, tmp_path):
    sp.save_npz(tmp_path / "theirs.npz", matrix)
    assert_same(callsign.load(tmp_path / "theirs.npz"), matrix)
    callsign.save(tmp_path / "ours.npz", matrix)
    assert_same(sp.load_npz(tmp_path / "ours.npz"), matrix)


def test_only_a_file_with_a_new_value_has_the_new_format(tmp_path):
    def format_of(value):
        callsign.save(tmp_path / "saved", value)
        with safetensors.safe_open(tmp_path / "saved", "np") as file:
            return file.metadata()["callsign.format"]

    assert [format_of({"a": [DENSE], 1: (2.5,)}), format_of({"a": {1}})] == ["1", "2"]


def test_the_gaps_of_a_record_are_not_sent():
    records = np.full(16, 0xAB, np.uint8).view(np.dtype("i1,i8", align=True))
    records[0] = (0, 0)
    assert not opened(records).view(np.uint8).any()


def test_optional_libraries_are_not_imported_until_used():
    script = (
        "import callsign, datetime, sys\nfrom callsign import _core\n"
        "_core.decode(_core.encode({datetime.date.min: {1}}))\n"
        "print({'pandas', 'pyarrow', 'polars', 'scipy', 'sklearn', 'pydantic'} & set(sys.modules))"
    )
    assert python("-c", script).stdout == "set()\n"


def sparse_with(layout, **changed):
    tagged = lowered(sp.csr_array(DENSE).asformat(layout))
    tagged["data"]["members"].update({name: np.array(each) for name, each in changed.items()})
    return tagged


def generator_at(position):
    tagged = lowered(np.random.RandomState(0))
    tagged["data"]["state"]["state"]["pos"] = position
    return tagged


EIGHT = np.zeros(8, np.uint8)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (Tagged("os.system", "true"), "unknown type os.system"),
        (Tagged("future", 1), "unknown type future"),
        (Tagged("array", {"descr": "|O", "shape": [1], "data": EIGHT}), "dtype is object"),
        (Tagged("array", {"descr": [("a", "|O")], "shape": [1], "data": EIGHT}), "its dtype"),
        (Tagged("array", {"descr": "<U1", "shape": [3], "data": EIGHT}), "doesn't match"),
        (Tagged("datetime", "2020-01-01[../../etc/passwd]"), "is no time zone"),
        (Tagged("user.Counter", {"__class__": 1}), "has the attribute"),
        (sparse_with("csr", indices=[1, 0, 4]), "out of range"),
        (sparse_with("csc", indices=[1, 0, -1]), "out of range"),
        (sparse_with("csr", indptr=[0, 4, 3]), "don't rise"),
        (sparse_with("coo", row=[0, 1, 2]), "out of range"),
        (sparse_with("dia", offsets=[-1, 1, 2**40]), "too far"),
        (generator_at(-5), "out of range"),
    ],
)
def test_a_hostile_value_is_refused(values, value, problem):
    with pytest.raises(callsign.NotData, match=problem):
        values.submit(tasks.echo, value).result()


@pytest.mark.parametrize("seed", range(4))
def test_damaged_values_open_or_give_our_error(seed):
    """A crash here is the failure that matters most."""
    rng, refused = random.Random(seed), 0
    encoded = [
        _core.encode(value) for value in [*EVERYDAY, *ARRAYS, *tables()[:1], *tables()[-14:]]
    ]
    for _ in range(1500):
        damaged = bytearray(rng.choice(encoded))
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            value = _core.decode(bytes(damaged))
        except callsign.Error:
            refused += 1
        else:
            if sp.issparse(value) and max(value.shape) < 1000:
                value.toarray()
    assert 100 < refused < 1400
