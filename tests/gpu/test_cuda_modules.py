"""CUDA modules on a real device. scripts/test-gpu runs this."""

import sys
from pathlib import Path

import numpy as np
import pytest

import callsign

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"

sys.path.append(str(EXAMPLES / "kernels"))
import reference  # noqa: E402


@pytest.fixture(scope="module")
def worker(private_directories):
    modules = [HERE / "checks.cu", *sorted((EXAMPLES / "cuda").glob("*.cu"))]
    with callsign.Cluster.local(modules, cpus=2, gpus=1) as cluster:
        yield cluster
        cluster.close(cancel=True)


@pytest.fixture
def gpu(worker):
    return worker.options(gpus=1, retries=0)


def test_memory_is_given_back_when_a_task_is_killed(gpu, check_memory_comes_back):
    check_memory_comes_back(lambda size: gpu.options(grace=0).submit("hold", size))


def test_code_is_compiled_for_this_gpu(gpu, gpu_fact):
    major, minor = map(int, gpu_fact("compute_cap").split("."))
    assert gpu.submit("architecture").result() == 100 * major + 10 * minor


@pytest.mark.parametrize(
    ("name", "sizes", "dtype"),
    [
        ("nn.softmax", [1024, 1024], np.float32),
        ("nn.softmax", [3, 10_001], np.float64),
        ("nn.layer_norm", [1024, 1024], np.float32),
        ("nn.layer_norm", [3, 37], np.float64),
        ("nn.mlp_step", [128, 784, 128, 64, 10], np.float32),
        ("nn.mlp_step", [5, 3, 7, 9, 2], np.float64),
    ],
)
def test_an_example_agrees_with_numpy(gpu, name, sizes, dtype):
    arguments = reference.inputs(name, sizes, dtype)
    result = gpu.submit(name, *arguments).result()
    assert reference.error(name, arguments, result) < 64 * np.finfo(dtype).eps


def test_a_length_that_keeps_changing_is_left_to_run_time(gpu):
    for width in (1, 255, 257, 3000, 5000, 9000):
        (x,) = reference.inputs("nn.softmax", [2, width])
        assert reference.error("nn.softmax", [x], gpu.submit("nn.softmax", x).result()) < 1e-5


def test_an_actor_trains_with_its_weights_on_the_device(gpu):
    x, labels, *parameters, rate = reference.inputs("nn.mlp_step", [32, 64, 128, 64, 10])
    with gpu.actor("nn.Network", *parameters) as network:
        for _ in range(5):
            loss, *parameters = reference.mlp_step(x, labels, *parameters, rate)
            assert network.submit("step", x, labels).result() == pytest.approx(loss, 1e-4)


def test_thrust_works_on_a_shared_gpu(worker):
    halves = worker.options(gpus=0.5)
    assert list(halves.map("total", [np.ones(n, np.float32) for n in range(5)])) == [0, 1, 2, 3, 4]


def test_an_object_is_copied_to_the_device_once(worker, gpu):
    ones = np.ones(4096, np.float32)
    assert [gpu.submit("mark", ones).result() for _ in range(2)] == [1, 1]
    held = worker.put(ones)
    assert [gpu.submit("mark", held).result() for _ in range(2)] == [1, 0]


def test_an_error_fails_its_task_and_a_sticky_one_replaces_the_executor(gpu):
    process = gpu.submit("pid").result()
    with pytest.raises(callsign.TaskFailed, match="cudaErrorInvalid"):
        gpu.submit("bad_launch").result()
    assert gpu.submit("pid").result() == process
    with pytest.raises(callsign.TaskFailed, match="ILLEGAL_ADDRESS"):
        gpu.submit("bad_access").result()
    assert gpu.submit("pid").result() != process
    assert gpu.submit("total", np.ones(3, np.float32)).result() == 3


def test_a_task_that_asked_for_no_gpu_is_told_to_ask(worker):
    with pytest.raises(callsign.TaskFailed, match="gpus=1"):
        worker.submit("pid").result()
