"""CUDA modules, with the real toolkit and no device. scripts/test-gpu checks them on one."""

import json
import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from support import CALLSIGN, ROOT, run, write

import callsign

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
# What a call says here. On a host with a driver, it is the task that has no GPU.
NO_DEVICE = "has no GPU" if shutil.which("nvidia-smi") else "has no NVIDIA driver"
X = np.ones(3, np.float32)

KERNEL = """
    #include <callsign/cuda.hpp>
    #ifdef __CUDA_ARCH__
    #include "on device.cuh"
    #else
    #include <on_host.hpp>
    #endif
    // callsign: -I ../include

    template <class T, auto N>
    __global__ void twice(callsign::DeviceShaped<T, N> y, callsign::DeviceShaped<const T, N> x) {
      y[threadIdx.x] = factor * x[threadIdx.x];
    }

    template <class T, auto N>
    auto scaled(callsign::DeviceShaped<const T, N> x) {
      static_assert(sizeof(T) <= most_bytes, "this dtype is too wide");
      auto y = uninitialized_like(x);
      twice<T, N><<<1, x.size(), 0, callsign::stream()>>>(y.view(), x);
      return y;
    }

    CALLSIGN_MODULE(registry) {
      registry.add_kernel("scaled(x: T[n]) -> T[n] where T: f32 | f64", "scaled<T, n>");
    }
"""


def write_module(folder, most_bytes=8):
    constants = f"constexpr int factor = 2, most_bytes = {most_bytes};"
    write(folder / "src" / "on device.cuh", constants)
    write(folder / "include" / "on_host.hpp", constants)
    return write(folder / "src" / "scaled.cu", KERNEL)


def succeed(*words, **settings):
    done = run([CALLSIGN, *words], **settings)
    assert done.returncode == 0, done.stderr
    return done


def cached():
    return {
        e["holds"]: Path(e["path"]) for e in json.loads(succeed("cache", "list", "--json").stdout)
    }


def device_code_in(library):
    """Reads the fat binaries' headers, which give each entry's kind and architecture."""
    data, found = library.read_bytes(), set()
    for start in (each.start() for each in re.finditer(b"\x50\xed\x55\xba\x01\x00\x10\x00", data)):
        at, end = start + 16, start + 16 + struct.unpack_from("<Q", data, start + 8)[0]
        while at < end:
            kind, _, header, size, architecture = struct.unpack_from("<HHIQ12xI", data, at)
            found.add(f"{'compute' if kind == 1 else 'sm'}_{architecture}")
            at += header + size
    return found


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Counts the runs of nvcc that make a library."""
    log = tmp_path / "nvcc.log"
    wrapper = write(tmp_path / "nvcc", f'#!/bin/sh\necho "$@" >>{log}\nexec nvcc "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CUDACXX", str(wrapper))
    return lambda: log.read_text().count(" -shared ")


def call_without_a_device(cluster, x):
    with pytest.raises(callsign.TaskFailed, match=NO_DEVICE):
        cluster.submit("scaled", x).result()


@needs_nvcc
def test_a_host_compiles_once_from_its_snapshot_and_reports_the_missing_device(tmp_path, compiles):
    module = write_module(tmp_path / "first")
    with callsign.Cluster.local(module, workers=2, cpus=1) as cluster:
        (tmp_path / "first").rename(tmp_path / "moved")
        for future in [cluster.submit("scaled", X) for _ in range(4)]:
            assert NO_DEVICE in str(future.exception())
    assert compiles() == 2

    module = tmp_path / "moved" / "src" / "scaled.cu"
    with callsign.Cluster.local(module, cpus=1) as cluster:
        call_without_a_device(cluster, X)
    assert compiles() == 2

    entry = cached()["scaled.cu: scaled<T, n> with T = f32, n = 3 (nvcc, no GPU)"]
    entry.write_bytes(entry.read_bytes()[:-100] + b"x" * 100)
    with callsign.Cluster.local(module, cpus=1) as cluster:
        call_without_a_device(cluster, X)
        assert compiles() == 3
        # Only the device's pass reads this file.
        write(tmp_path / "moved/src/on device.cuh", "constexpr int factor = 2, most_bytes = 2;")
        with pytest.raises(callsign.BadFile, match="(?s)scaled was called.*this dtype is too wide"):
            cluster.reload()
        call_without_a_device(cluster, X.astype(np.float64))


@needs_nvcc
def test_the_cache_is_warmed_for_the_asked_architecture(tmp_path, compiles):
    warm = ["cache", "warm", "T=f32", "--module", write_module(tmp_path)]
    for architecture, count in [("sm_90", 2), ("sm_80", 4), ("sm_90", 4)]:
        succeed(*warm, "--gpu-arch", architecture)
        assert compiles() == count
        entry = cached()[f"scaled.cu: scaled<T, n> with T = f32, n = _ (nvcc, {architecture})"]
        assert device_code_in(entry) == {architecture}
    for flags, words in [([], "--gpu-arch sm_90"), (["--gpu-arch", "H100"], "such as sm_90")]:
        refused = run([CALLSIGN, *warm, *flags])
        assert refused.returncode == 2 and words in refused.stderr


@needs_nvcc
def test_a_built_library_needs_no_nvcc(tmp_path, monkeypatch):
    library = tmp_path / "scaled.so"
    succeed("build", write_module(tmp_path), "T=f32", "--gpu-arch=sm_80,sm_90", "--out", library)
    assert device_code_in(library) == {"sm_80", "sm_90", "compute_80", "compute_90"}
    monkeypatch.setenv("CUDACXX", "/no/nvcc")
    # The toolkit's stub has all of the driver's symbols, so this checks their names too.
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    (tmp_path / "libcuda.so.1").symlink_to(next(toolkit.glob("**/stubs/libcuda.so")))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with callsign.Cluster.local(library) as cluster:
        error = cluster.submit("scaled", X).exception()
    assert "no NVIDIA driver: its libcuda.so.1 is the toolkit's stub" in str(error)


@needs_nvcc
def test_a_variant_is_refused_once_an_installed_header_has_changed(tmp_path):
    module = write_module(tmp_path)
    module.write_text(module.read_text().replace("-I ..", "-isystem .."))
    with callsign.Cluster.local(module) as cluster:
        write_module(tmp_path, most_bytes=4)
        with pytest.raises(callsign.TaskFailed, match="on_host.hpp has changed.*callsign reload"):
            cluster.submit("scaled", X).result()


@needs_nvcc
@pytest.mark.parametrize(
    "module",
    [
        "examples/cuda/activations.cu",
        "examples/cuda/mlp_step.cu",
        "tests/gpu/checks.cu",
        "bench/gpu/timing.cu",
    ],
)
def test_what_runs_on_a_device_compiles_without_a_warning(module, tmp_path):
    strict = "nvcc -Werror=all-warnings -Xcompiler -Wall,-Wextra,-Werror"
    # As the user's own, Callsign's headers give their warnings too.
    strict += f" -I{ROOT}/runtime/include -I{ROOT}/registry/include"
    library = tmp_path / "module.so"
    environment = os.environ | {"CUDACXX": strict}
    succeed("build", ROOT / module, "--gpu-arch=sm_90", "--out", library, env=environment)
    assert "sm_90" in device_code_in(library)


def test_a_host_with_no_nvcc_says_so(tmp_path):
    environment = {**os.environ, "PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    environment.pop("CUDACXX", None)
    refused = run([CALLSIGN, "functions", "--module", write_module(tmp_path)], env=environment)
    assert refused.returncode != 0 and "has no nvcc" in refused.stderr
