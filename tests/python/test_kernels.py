"""The building blocks and the example kernels, against references in wider arithmetic."""

import itertools
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import CALLSIGN, ROOT, children_of

import callsign

EXAMPLES = ROOT / "examples" / "kernels"
ARITHMETIC = ROOT / "tests" / "modules" / "arithmetic.cpp"
SOURCES = [ARITHMETIC, *sorted(EXAMPLES.glob("*.cpp"))]
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])

sys.path.append(str(EXAMPLES))
import reference  # noqa: E402


def build(source, folder, *words):
    library = folder / f"{source.stem}.so"
    command = [CALLSIGN, "build", source, "--out", library, *words]
    subprocess.run(command, check=True)
    return library


@pytest.fixture(scope="module", params=["g++", "clang++", "portable"])
def kernels(request, tmp_path_factory):
    if request.param == "portable":
        folder = tmp_path_factory.mktemp("built")
        modules, compiler = [build(source, folder) for source in SOURCES], "/no/compiler"
    else:
        modules, compiler = SOURCES, request.param
    with callsign.Cluster.local(modules, cpus=2, compiler=compiler) as cluster:
        yield cluster


def numbers_of_every_size(dtype):
    random = np.random.default_rng(0)
    info = np.finfo(dtype)
    anything = np.frombuffer(random.bytes(200_000 * info.dtype.itemsize), dtype)
    ends = np.log([info.max, info.tiny, 4 * info.tiny]).astype(dtype)
    special = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, *ends]
    with np.errstate(all="ignore"):
        parts = [np.array(special, dtype), -np.array(special, dtype)]
        parts += [np.nextafter(parts[0], dtype(toward)) for toward in (np.inf, -np.inf)]
    parts += [random.uniform(-reach, reach, 50_000) for reach in (0.5, 2, 20, 1.1 * ends[0])]
    return np.concatenate([anything[~np.isnan(anything)], *parts]).astype(dtype)


@DTYPES
def test_elementary_functions_are_as_accurate_as_the_docs_say(kernels, dtype):
    x = numbers_of_every_size(dtype)
    rows = kernels.submit("functions", x).result()
    limits = [(np.exp, 1.5), (np.log, 1.5), (np.tanh, 3), (np.sqrt, 0.501)]
    for got, (function, ulps) in zip(rows, limits * 2, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.longdouble))
            rounded = exact.astype(dtype)
            errors = np.abs(got - exact) / np.spacing(np.abs(rounded))
        is_flushed = (function is np.exp) & (got == 0) & (exact < 3 * np.finfo(dtype).tiny)
        is_right = (errors <= ulps) | (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        assert x[~(is_right | is_flushed)].tolist() == [], function
        assert (np.signbit(got) == np.signbit(rounded))[~np.isnan(rounded)].all(), function


@DTYPES
@pytest.mark.parametrize("length", [1, 7, 37, 5000, 3_000_001])
def test_a_sums_error_is_within_its_bound(kernels, dtype, length):
    x = np.random.default_rng(0).uniform(0.1, 1, length).astype(dtype)
    total, squares, highest, lowest = kernels.submit("reductions", x).result()
    exact = x.astype(np.longdouble)
    bound = 22 * np.finfo(dtype).eps + length / 256 * np.finfo(float).eps
    assert abs(total / exact.sum() - 1) <= bound
    assert abs(squares / (exact * exact).sum() - 1) <= bound
    assert (highest, lowest) == (x.max(), x.min())


@DTYPES
def test_reductions_pass_on_nan_and_infinity_from_any_place(kernels, dtype):
    for place, special in itertools.product(range(0, 75, 2), (np.nan, np.inf, -np.inf)):
        x = np.ones(75, dtype)
        x[place] = special
        found = kernels.submit("reductions", x).result()
        np.testing.assert_array_equal(found, [x.sum(), x @ x, x.max(), x.min()])
    empty = kernels.submit("reductions", np.zeros(0, dtype)).result()
    assert empty.tolist() == [0, 0, -np.inf, np.inf]


@DTYPES
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (13, 7, 19), (6, 0, 3), (295, 530, 35), (270, 260, 250)]
)
def test_a_products_error_is_within_its_bound(kernels, dtype, sizes):
    m, k, n = sizes
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(dtype) for shape in ((m, k), (k, n)))
    exact = a.astype(np.longdouble) @ b.astype(np.longdouble) / 2
    for flip_a, flip_b, beta in itertools.product((False, True), (False, True), (0, 3)):
        stored = a.T if flip_a else a, b.T if flip_b else b
        found = kernels.submit("product", *stored, flip_a, flip_b, beta).result()
        bound = (k + 2) * np.finfo(dtype).eps * (np.abs(a) @ np.abs(b) / 2 + beta)
        assert (np.abs(found - (exact + beta)) <= bound).all()


def test_nan_and_infinity_reach_only_their_own_part_of_a_product(kernels):
    a, b = np.ones((7, 5), np.float32), np.ones((5, 19), np.float32)
    a[6, 1], a[0, 0], b[0, 18], b[3, 2] = np.nan, 0, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None] * b).sum(1) / 2
    np.testing.assert_array_equal(
        kernels.submit("product", a, b, False, False, 0).result(), expected
    )


@pytest.mark.parametrize("blas", ["", "none", "/no/blas.so"])
def test_a_large_product_goes_to_the_hosts_blas_if_it_has_one(blas, monkeypatch):
    monkeypatch.setenv("CALLSIGN_BLAS", blas)
    with callsign.Cluster.local(ARITHMETIC, cpus=1) as cluster:
        node = cluster.workers()[0].pid
        for size in (256, 257):
            ones = np.ones((size, size), np.float32)
            assert (
                cluster.submit("product", ones, ones, False, False, 0).result() == size / 2
            ).all()
            (executor,) = children_of(node)
            is_loaded = "openblas" in Path(f"/proc/{executor}/maps").read_text()
            assert is_loaded == (size > 256 and blas == "")


def test_an_array_is_zeros_though_its_memory_is_used_again(kernels):
    for size in (10, 300_000, 5_000_000):
        assert not kernels.submit("zeros", size).result().any()


@pytest.mark.parametrize(
    ("name", "sizes", "dtype"),
    [
        ("nn.gelu", [2**20], np.float32),
        ("nn.gelu", [1001], np.float64),
        ("nn.softmax", [1024, 1024], np.float32),
        ("nn.layer_norm", [1024, 1024], np.float32),
        ("nn.layer_norm", [3, 37], np.float64),
        ("nn.attention", [8, 256, 64], np.float32),
        ("nn.attention", [3, 11, 5], np.float64),
        ("nn.mlp_step", [32, 64, 128, 64, 10], np.float32),
        ("nn.mlp_step", [128, 784, 128, 64, 10], np.float32),
        ("nn.mlp_step", [5, 3, 7, 9, 2], np.float64),
    ],
)
def test_an_example_agrees_with_its_reference(kernels, name, sizes, dtype):
    arguments = reference.inputs(name, sizes, dtype)
    result = kernels.options(cpus=2).submit(name, *arguments).result()
    assert reference.error(name, arguments, result) < 32 * np.finfo(dtype).eps


def test_the_examples_take_extreme_inputs(kernels):
    x = np.float32([[0, -np.inf, 1e30, 1e30] * 256, [np.nan, 0, 0, 0] * 256])
    shares = kernels.submit("nn.softmax", x).result()
    assert shares[0, :4].tolist() == [0, 0, 1 / 512, 1 / 512]
    assert np.isnan(shares[1]).all()
    wide = np.resize([-1e300, -40, 0, 40, np.inf], 1001)
    assert kernels.submit("nn.gelu", wide).result()[:5].tolist() == [0, 0, 0, 40, np.inf]
    arguments = reference.inputs("nn.mlp_step", [32, 64, 128, 64, 10])
    arguments[1][5] = 10
    with pytest.raises(callsign.TaskFailed, match="label"):
        kernels.submit("nn.mlp_step", *arguments).result()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are those of x86")
@pytest.mark.parametrize("compiler", ["g++ -march=skylake-avx512", "clang++ -march=sandybridge"])
def test_the_header_compiles_cleanly_for_other_vector_widths(compiler):
    includes = [f"-I{ROOT / part / 'include'}" for part in ("runtime", "registry")]
    source = f'#include "{ARITHMETIC}"\nauto a = functions<float>; auto b = reductions<double>;'
    source += "auto c = product<float>;"
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-S", "-o/dev/null"]
    command = [*compiler.split(), *flags, *includes, "-xc++", "-"]
    assert subprocess.run(command, input=source, text=True).returncode == 0
