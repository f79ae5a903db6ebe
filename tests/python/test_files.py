import collections
import dataclasses
import shutil

import numpy as np
import pytest
import tasks
from support import ROOT, assert_same_array

import callsign


@dataclasses.dataclass
class Run:
    shape: tasks.Shape
    weights: collections.OrderedDict
    best: np.float32
    step: int


def run(scale):
    weights = collections.OrderedDict(w=np.full((2, 3), scale, np.float32).T)
    shape = tasks.Shape([tasks.Point(scale, 2)], tasks.Fill.NONE if scale else tasks.Fill.SOLID)
    return Run(shape, weights, np.float32(scale / 3), 2**40 * scale)


@pytest.mark.parametrize(("options", "total"), [({}, 40960), ({"mmap": True}, 0)])
def test_only_a_mapped_array_follows_its_file(tmp_path, options, total):
    callsign.save(tmp_path / "best", np.ones(40960))
    callsign.save(tmp_path / "last", np.zeros(40960))
    best = callsign.load(tmp_path / "best", **options)
    shutil.copy(tmp_path / "last", tmp_path / "best")
    assert best.sum() == total


def test_a_saved_tree_loads_plain_or_into_a_template(tmp_path):
    callsign.save(tmp_path / "run.safetensors", run(1))
    plain = callsign.load(tmp_path / "run.safetensors")
    assert plain["shape"]["corners"] == [{"x": 1, "y": 2}] and plain["step"] == 2**40
    template = run(0)
    for loaded in (
        callsign.load(tmp_path / "run.safetensors", like=template),
        callsign.rebuild(plain, like=template),
        callsign.rebuild(run(1), like=template),
    ):
        assert repr(loaded) == repr(run(1))
    assert repr(template) == repr(run(0))
    assert callsign.load(tmp_path / "run.safetensors", entry="shape/unit") == "mm"


def test_every_difference_from_a_template_is_listed(tmp_path):
    callsign.save(tmp_path / "a", {"w": np.zeros(3), "old": 1})
    like = {"w": np.zeros(4), "new": 1}
    for attempt in (
        lambda: callsign.load(tmp_path / "a", like=like),
        lambda: callsign.rebuild(callsign.load(tmp_path / "a"), like=like),
    ):
        with pytest.raises(callsign.StructureMismatch) as caught:
            attempt()
        for line in ("w: expected f64[4], found f64[3]", "new: missing", "old: extra"):
            assert line in str(caught.value)


def test_numbers_and_arrays_of_rank_zero_stand_for_each_other_if_nothing_is_lost():
    assert callsign.rebuild([np.array(3, np.int32)], like=[0]) == [3]
    assert_same_array(callsign.rebuild(3, like=np.zeros((), np.int8)), np.array(3, np.int8))
    for number, dtype in [(300, np.int8), (0.5, np.int8), (1e300, np.float32)]:
        with pytest.raises(callsign.StructureMismatch, match="doesn't fit the template's"):
            callsign.rebuild({"step": number}, like={"step": np.zeros((), dtype)})


def test_writing_to_a_loaded_array_leaves_the_file_alone(tmp_path):
    callsign.save(tmp_path / "a", np.ones(1 << 16))
    callsign.load(tmp_path / "a")[:] = 2
    assert (callsign.load(tmp_path / "a") == 1).all()


def test_numpy_files_and_generator_states(tmp_path):
    digits = ROOT / "examples" / "digits" / "digits.npz"
    assert_same_array(callsign.load(digits)["images"], np.load(digits)["images"])
    callsign.save(tmp_path / "a.npy", np.eye(3)[::-1])
    assert_same_array(np.load(tmp_path / "a.npy"), np.eye(3)[::-1])

    generator, other = np.random.default_rng(1), np.random.default_rng(2)
    callsign.save(tmp_path / "rng", generator.bit_generator.state)
    other.bit_generator.state = callsign.load(tmp_path / "rng")
    assert other.random() == generator.random()


def test_a_failed_save_keeps_the_old_file_and_a_pickle_is_refused(tmp_path):
    callsign.save(tmp_path / "a", 1)
    with pytest.raises(callsign.NotData, match=r'value\["f"\] is a lambda'):
        callsign.save(tmp_path / "a", {"f": lambda: 0})
    assert callsign.load(tmp_path / "a") == 1
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(callsign.BadFile, match="pickle"):
        callsign.load(tmp_path / "objects.npy")
