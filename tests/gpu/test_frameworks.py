"""JAX and PyTorch functions on a real device. scripts/test-gpu runs this."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import callsign

TASKS = Path(__file__).parent / "framework_tasks.py"
FRAMEWORKS = pytest.mark.parametrize("framework", ["jax", "torch"])


@pytest.fixture
def worker():
    with callsign.Cluster.local(TASKS, cpus=2, gpus=1) as cluster:
        yield cluster
        cluster.close(cancel=True)


@FRAMEWORKS
@pytest.mark.parametrize(("share", "length"), [(1, 5), (0.25, 6)])
def test_a_second_executor_loads_what_the_first_compiled(worker, framework, share, length):
    fresh = worker.options(gpus=share, fresh_process=True)
    x = np.arange(length, dtype=np.float32)
    for has_hit in (False, True):
        doubled, device, hits = fresh.submit(f"{framework}.double", x).result()
        assert np.asarray(doubled).tolist() == (2 * x).tolist() and device in ("gpu", "cuda")
        assert (hits > 0) == has_hit


def test_two_tasks_share_a_gpu_and_each_is_held_to_its_share(worker, gpu_fact, tmp_path):
    whole, half = int(gpu_fact("memory.total")) << 20, worker.options(gpus=0.5)
    for future in [half.submit("meet", str(tmp_path)) for _ in range(2)]:
        future.result(300)
    with pytest.raises(callsign.TaskFailed, match="out of memory"):
        half.submit("torch.take", int(0.6 * whole)).result()
    assert half.submit("torch.take", whole // 10).result() == whole // 10
    assert 0.25 < half.options(fresh_process=True).submit("jax.limit").result() / whole <= 0.5


@FRAMEWORKS
def test_memory_is_given_back_when_a_task_is_killed(worker, framework, check_memory_comes_back):
    doomed = worker.options(gpus=1, grace=0)
    check_memory_comes_back(lambda size: doomed.submit(f"{framework}.hold", size))


def test_arrays_on_the_drivers_device_are_arguments():
    # In a process of its own, since it holds the GPU to its end.
    driver = f"""
        import callsign, jax, numpy, torch
        with callsign.Cluster.local({str(TASKS)!r}, gpus=1) as cluster:
            for name, x in ("jax", jax.numpy.ones(3)), ("torch", torch.ones(3, device="cuda")):
                doubled = cluster.options(gpus=0.25).submit(name + ".double", x).result()[0]
                doubled = callsign.rebuild(numpy.asarray(doubled), like=x)
                assert doubled.device == x.device and doubled.tolist() == [2, 2, 2]
    """
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    subprocess.run([sys.executable, "-c", textwrap.dedent(driver)], env=environment, check=True)
