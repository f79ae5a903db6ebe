"""What the executor keeps on its GPU, and what it does after an error.

The driver here is tests/support/stand_in_driver.cpp, so nothing runs on a device: tests/gpu does.
"""

import json
import shutil

import numpy as np
import pytest
from support import BUILD, CALLSIGN, ROOT, run

import callsign

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
MODULE = ROOT / "tests" / "modules" / "on_stand_in.cu"
MIB = 1 << 20


@pytest.fixture(scope="module")
def log(private_directories, tmp_path_factory):
    path = tmp_path_factory.mktemp("stand-in") / "uploads"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(BUILD / "stand-in"))
        patch.setenv("STAND_IN_LOG", str(path))
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        yield path


@pytest.fixture(scope="module")
def worker(log):
    with callsign.Cluster.local(MODULE, cpus=1, gpus=1) as cluster:
        yield cluster


@pytest.fixture
def gpu(worker):
    return worker.options(gpus=1, retries=0)


@pytest.fixture
def uploads(log):
    """Gives the sizes of those since it was last called."""

    def take():
        sizes = [int(line) for line in log.read_text().split()]
        log.write_text("")
        return sizes

    log.write_text("")
    return take


def filled(value, size):
    return np.full(size // 4, value, np.float32)


def test_the_module_is_compiled_for_the_workers_gpu(worker):
    listed = json.loads(run([CALLSIGN, "cache", "list", "--json"]).stdout)
    assert [entry["holds"] for entry in listed] == ["on_stand_in.cu: the module (nvcc, sm_86)"]


def test_arguments_go_to_the_device_and_results_come_back(gpu):
    for size in (0, 3, 100_000):
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(gpu.submit("add", x, 2 * x).result(), 3 * x)
        assert gpu.submit("zeros", 4 * size).result().tobytes() == bytes(4 * size)


@pytest.mark.parametrize("size", [8192, MIB])
def test_an_object_is_copied_once_and_a_plain_argument_each_time(worker, gpu, uploads, size):
    one, pair = worker.put(filled(1, size)), worker.put((filled(2, size), filled(3, size)))
    for value in range(3):
        assert set(gpu.submit("add", one, filled(value, size)).result()) == {1 + value}
        assert set(gpu.submit("add", one, one).result()) == {2}
        assert set(gpu.submit("add_pair", pair).result()) == {5}
    assert uploads() == [size] * (3 + 3)


def test_objects_stay_within_a_quarter_of_the_memory(worker, gpu, uploads):
    objects = [worker.put(filled(number, 6 * MIB)) for number in range(3)]
    for number, copies in [(0, 1), (1, 1), (0, 0), (2, 1), (0, 0), (1, 1)]:
        assert gpu.submit("first", objects[number]).result() == number
        assert len(uploads()) == copies


def test_objects_give_way_when_the_device_is_full(worker, gpu):
    kept = worker.put(filled(7, 15 * MIB))
    assert gpu.submit("first", kept).result() == 7
    assert len(gpu.submit("zeros", 60 * MIB).result()) == 60 * MIB
    process = gpu.submit("pid").result()
    with pytest.raises(callsign.TaskFailed, match="allocate 65.* MiB on the GPU.*OUT_OF_MEMORY"):
        gpu.submit("zeros", 65 * MIB).result()
    assert gpu.submit("first", kept).result() == 7 and gpu.submit("pid").result() == process


def test_a_sticky_error_fails_its_task_alone_and_replaces_the_executor(gpu):
    before, failed, after = (gpu.submit(name) for name in ("pid", "fault", "pid"))
    with pytest.raises(callsign.TaskFailed, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        failed.result()
    assert before.result() != after.result()


def test_an_actor_keeps_its_state_on_the_device_until_a_sticky_error(worker, uploads):
    with worker.options(gpus=1, restarts=1).actor("Total", 2) as total:
        totals = [total.submit("add", np.float32([1, 2])).result().tolist() for _ in range(2)]
        assert totals == [[1, 2], [2, 4]] and uploads() == [8, 8]
        with pytest.raises(callsign.TaskFailed, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
            total.submit("fail").result()
        assert total.submit("add", np.float32([1, 2])).result().tolist() == [1, 2]


def test_a_task_that_asked_for_no_gpu_is_told_to_ask(worker):
    with pytest.raises(callsign.TaskFailed, match="this task has no GPU; call it with gpus=1"):
        worker.submit("pid").result()


def test_a_declared_gpu_that_is_not_there_is_reported(log):
    with (
        callsign.Cluster.local(MODULE, cpus=2, gpus=2) as cluster,
        pytest.raises(callsign.TaskFailed, match=r"finds no GPU \(CUDA_VISIBLE_DEVICES is 0,1"),
    ):
        cluster.options(gpus=2).submit("pid").result()
