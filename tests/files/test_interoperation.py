"""Files pass between Callsign and the real NumPy and safetensors. Run from the build directory."""

import json
import pickle
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


@pytest.fixture(autouse=True)
def private_directories(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CALLSIGN_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("CALLSIGN_CACHE", str(tmp_path_factory.mktemp("cache")))


def callsign(*words):
    return subprocess.run(["bin/callsign", *map(str, words)], capture_output=True, text=True)


def echo(argument, out):
    done = callsign("call", "probe.echo", argument, "--out", out, "--module", "lib/probe.so")
    assert done.returncode == 0, done.stderr
    return out


def sample(code, shape=(2, 3, 4)):
    numbers = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 7
    return np.asarray(numbers * (1 + 2j) if code[0] == "c" else numbers).astype(code)


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, array in expected.items():
        assert found[name].dtype == array.dtype.newbyteorder("="), name
        assert found[name].shape == array.shape, name
        assert np.array_equal(found[name], array), name


def every_layout():
    arrays = {"scalar": sample("f4", ()), "empty": sample("i8", (0, 3)), "é/ü": sample("u1")}
    for code in CODES:
        for order in "<>":
            arrays[order + code] = sample(code).astype(order + code)
            arrays[order + code + " fortran"] = np.asfortranarray(arrays[order + code])
    return arrays


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_of_every_dtype_and_layout(tmp_path, save):
    save(tmp_path / "in.npz", **every_layout())
    assert_same(np.load(echo(f"@{tmp_path}/in.npz", tmp_path / "out.npz")), every_layout())
    assert zipfile.ZipFile(tmp_path / "out.npz").testzip() is None


def test_npz_with_more_members_than_plain_zip_allows(tmp_path):
    np.savez(tmp_path / "in.npz", *np.arange(66000, dtype="i4"))
    with np.load(echo(f"@{tmp_path}/in.npz", tmp_path / "out.npz")) as found:
        assert len(found) == 66000
        assert found["arr_65999"] == 65999


def test_empty_npz(tmp_path):
    assert len(np.load(echo("{}", tmp_path / "out.npz"))) == 0
    assert callsign("inspect", tmp_path / "out.npz").returncode == 0


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 2), (12, 3, 4)])
def test_npy_is_written_byte_for_byte_as_numpy_does(tmp_path, version, shape):
    array = sample("f4", shape)
    with open(tmp_path / "in.npy", "wb") as file:
        np.lib.format.write_array(file, array.astype(">f4", order="F"), version=version)
    np.save(tmp_path / "expected.npy", array)
    written = echo(f"@{tmp_path}/in.npy", tmp_path / "out.npy")
    assert written.read_bytes() == (tmp_path / "expected.npy").read_bytes()


def test_safetensors_pass_both_ways(tmp_path):
    arrays = {f"layer.{code}": sample(code, (3, 3)) for code in CODES[:-1]}
    arrays |= {"scalar": sample("f8", ()), "empty": sample("f4", (0, 2))}
    arrays["brain"] = sample("f4").astype(ml_dtypes.bfloat16)
    save_file(arrays, tmp_path / "in.safetensors", metadata={"format": "np"})
    written = echo(f"@{tmp_path}/in.safetensors", tmp_path / "out.safetensors")
    assert_same(load_file(written), arrays)


def test_the_stock_library_opens_a_whole_tree():
    with safe_open(__file__.replace("test_interoperation.py", "format1.safetensors"), "np") as file:
        assert file.metadata()["callsign.format"] == "1"
        assert "dict" in json.loads(file.metadata()["callsign.tree"])
        assert file.get_tensor("params/dense/kernel").tolist() == [[1, 2, 3], [4, 5, 6]]
        assert file.get_tensor("wave").tolist() == [[1, -2]]


def test_float8_tensors_and_dates_are_read(tmp_path):
    save_file({"w": np.zeros(2, ml_dtypes.float8_e4m3fn)}, tmp_path / "a.safetensors")
    np.savez(tmp_path / "b.npz", when=np.array(["2026"], dtype="datetime64[Y]"))
    assert "float8_e4m3fn" in callsign("inspect", tmp_path / "a.safetensors").stdout
    assert "M8[Y]" in callsign("inspect", tmp_path / "b.npz").stdout


def test_what_callsign_lacks_is_refused_by_name(tmp_path):
    header = json.dumps({"w": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}}).encode()
    (tmp_path / "a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\0")
    np.save(tmp_path / "b.npy", np.array([{}], dtype=object))
    np.savez(tmp_path / "c.npz", rows=np.zeros(1, "i4,O"))
    (tmp_path / "d.bin").write_bytes(pickle.dumps([1]))
    with zipfile.ZipFile(tmp_path / "e.ckpt", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps([1]))
    causes = ["F4", "never unpickles", "never unpickles", "is a pickle", "is a pickle"]
    for path, cause in zip(sorted(tmp_path.iterdir()), causes, strict=True):
        done = callsign("inspect", path)
        assert (done.returncode, done.stderr[:8]) == (2, "BadFile:")
        assert cause in done.stderr
