"""References, actors, streams and resources. The C++ tests go further into each."""

import asyncio
import concurrent.futures as cf
import contextlib
import gc
import itertools
import os

import numpy as np
import parameter_server
import pytest
import tasks
import tree_reduction
from support import Gate, await_text, eventually, is_running, module

import callsign

MIB = 1 << 20


def traffic(cluster):
    """The whole mebibytes that the driver has sent and received."""
    workers = cluster.workers()
    return sum(w.bytes_sent for w in workers) // MIB, sum(w.bytes_received for w in workers) // MIB


@pytest.fixture
def fresh():
    with callsign.Cluster.local("tasks", cpus=2) as opened:
        yield opened


def test_what_is_put_is_a_copy_that_no_task_can_change_and_goes_with_its_reference(fresh):
    array = np.ones(MIB // 8)
    ref = fresh.put(array)
    array[:] = 5
    for _ in range(3):
        assert fresh.submit("weigh", 1, fresh.submit("echo", ref)).result() == MIB // 8
        assert fresh.submit("double_in_place", ref).result()[0][0] == 2
    assert traffic(fresh)[0] == 1
    with pytest.raises(callsign.SignatureMismatch, match=r"expected f32\[n\], got f64"):
        fresh.submit("mean", ref)
    assert fresh.submit("pair_sum", fresh.put((1, 2))).result() == 3
    eventually(lambda: fresh.workers()[0].objects == 1)
    del ref
    eventually(lambda: fresh.workers()[0].objects == 0)


@pytest.mark.parametrize("size", [3, 5000, MIB])
def test_changing_a_result_does_not_change_it_for_later_tasks(cluster, size):
    future = cluster.submit("ones", size)
    future.result()[:] = 9
    assert cluster.submit("weigh", 1, future).result() == size


def test_futures_stand_anywhere_in_arguments_and_pass_on_failures(cluster, tmp_path):
    x, y = cluster.submit("add", 1), cluster.submit("add", 2)
    shape = tasks.Shape([tasks.Point(x, y)])
    assert cluster.submit(tasks.grow, shape, {"x": x}).result().corners == [(22, 12)]
    after = cluster.submit("echo", {"a": [cluster.submit("echo", cluster.submit("fail"))]})
    with pytest.raises(callsign.TaskFailed, match="an input failed: fail on .* threw ValueError"):
        after.result()
    with pytest.raises(callsign.NotData, match="reference or a future"):
        callsign.save(tmp_path / "a", [x])
    with pytest.raises(callsign.NotData, match="is a stream"):
        cluster.submit("echo", cluster.stream("points", 1))


def test_a_failed_call_leaves_no_cycle_that_holds_references(fresh):
    def attempt():
        ref = fresh.put(np.ones(MIB))
        fresh.submit("weigh", 1, ref).result()
        eventually(lambda: fresh.workers()[0].objects == 1)
        fresh.submit("fail").result()

    gc.disable()
    try:
        with contextlib.suppress(callsign.TaskFailed):
            attempt()
        eventually(lambda: fresh.workers()[0].objects == 0)
    finally:
        gc.enable()


def test_a_large_result_is_fetched_only_when_it_is_asked_for(fresh):
    futures = [fresh.submit("ones", MIB) for _ in range(3)]
    assert len(cf.wait(futures).done) == 3
    assert futures[0].exception() is None and futures[0].record().attempts == 1
    assert traffic(fresh) == (0, 0)

    async def wait():
        return await futures[0]

    assert asyncio.run(wait()) is futures[0].result()
    assert futures[1].result(timeout=60).sum() == MIB
    assert traffic(fresh) == (0, 16)
    fresh.close()
    assert futures[2].result().sum() == MIB


def test_what_the_calls_of_a_map_share_is_copied_and_sent_once(fresh):
    weights = np.ones(MIB // 8)
    results = [
        fresh.map("weigh", range(9), weights=weights),
        fresh.map("weigh", range(9), itertools.repeat(weights)),
        fresh.map("weigh", range(20), [weights] * 9),
        fresh.map("weigh", range(9), itertools.repeat(np.ones(1)), more=fresh.submit("ones", 0)),
    ]
    weights[:] = 0
    assert [list(each)[-1] for each in results] == [MIB, MIB, MIB, 8]
    assert traffic(fresh)[0] == 3


def test_an_allocated_array_is_passed_without_a_copy_until_it_is_changed(cluster):
    array = cluster.allocate((512, 512), np.float32)
    array[3] = 1
    first = cluster.submit("weigh", 1, array)
    assert "memfd:callsign-tensor" in cluster.submit("mapping_of", array).result()
    assert "memfd:callsign-tensor" in cluster.submit("mapping_of", cluster.put(array)).result()
    array[4] = 1
    assert [first.result(), cluster.submit("weigh", 1, array).result()] == [512, 1024]
    assert cluster.submit("weigh", 1, array[:100]).result() == 1024
    assert cluster.allocate(3, bool).tolist() == [False] * 3


def test_the_history_keeps_no_descriptors(fresh):
    before, total = len(os.listdir("/proc/self/fd")), fresh.submit("ones", 12500)
    for _ in range(100):
        total = fresh.submit("plus", total, fresh.allocate(12500))
    assert total.result()[0] == 1
    eventually(lambda: len(os.listdir("/proc/self/fd")) < before + 10)


def test_a_stream_rebuilds_its_items_and_ends_with_its_error_or_its_reader(cluster, tmp_path):
    assert list(cluster.stream(tasks.points, 2)) == [tasks.Point(0, 0), tasks.Point(1, -1)]
    stream = cluster.stream("points", 1, "raise")
    assert next(stream) == {"x": 0, "y": 0}
    with pytest.raises(callsign.TaskFailed, match="no more points"):
        next(stream)
    assert list(stream) == []

    last = tmp_path / "last"
    for _ in cluster.stream("points", 10**9, str(last)):
        break
    assert int(await_text(last)) <= 65


def test_an_actor_by_class_or_by_name(cluster):
    with cluster.actor(tasks.Walker, tasks.Point(0, 5)) as walker:
        futures = [walker.submit("walk", by=cluster.submit("add", n)) for n in range(3)]
        assert futures[-1].result() == tasks.Point(33, 5)
        assert list(walker.stream("retrace")) == [10, 11, 12]
        pid = walker.submit("pid").result()
        with pytest.raises(callsign.UnknownFunction):
            walker.submit("_distance")
    eventually(lambda: not is_running(pid))
    named = cluster.actor("Walker@2", {"x": 1, "y": 1}, steps=[2]).submit("walk")
    assert named.result() == {"x": 4, "y": 1}


def test_an_actor_restarts_from_its_checkpoint_when_asked_to(cluster):
    walker = cluster.options(restarts=1, retries=0).actor(tasks.Walker, tasks.Point(0, 0))
    walker.submit("walk", 7)
    with pytest.raises(callsign.TaskCrashed):
        walker.submit("save_and_die").result()
    assert walker.submit("walk").result().x == 8
    walker.submit("save_and_die")
    with pytest.raises(callsign.TaskCrashed, match="its actor is gone"):
        walker.submit("walk").result()


def test_a_method_that_cannot_have_a_signature_is_named():
    class Sorter:
        def sort(self, keys: Gate):
            pass

    with pytest.raises(callsign.SignatureMismatch, match=r"(?s)Sorter.sort.*start its name with _"):
        callsign.actor("Sorter")(Sorter)


def test_the_authors_resources_are_asked_for(cluster, tmp_path):
    with callsign.Cluster.local("tasks", cpus=4, gpus=2, resources={"licence": 1}) as rich:
        assert rich.workers()[0].resources.items() >= {"gpus": 2, "licence": 1}.items()
        gate = Gate(tmp_path)
        rich.options(gpus=1).submit("gate", gate.path)
        gate.await_arrival()
        assert rich.submit("on_a_gpu").result() == "1"
        assert rich.options(gpus=0).submit("on_a_gpu").result() == ""
        gate.open()
    with callsign.Cluster.local("tasks", gpus=0, wait_for_worker=0) as poor:
        message = r"(?s)needs 1 CPU, 0.5 GPUs, 1 of licence, and the workers have:.* of memory"
        with pytest.raises(callsign.LimitExceeded, match=message):
            poor.submit("on_a_gpu").result()
    with pytest.raises(callsign.BadOption, match="gpus must be a share of one"):
        callsign.function("f", gpus=1.5)


THREADS = """import jax, numba, numpy as np, pathlib, threadpoolctl
jax.jit(lambda x: x @ x)(np.ones((300, 300), np.float32)).block_until_ready()
names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
blas = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
return sum("XLAEigen" in name for name in names), max(blas), numba.get_num_threads()"""


def test_numeric_libraries_keep_to_the_tasks_cpus(tmp_path):
    with callsign.Cluster.local(module(tmp_path / "m.py", THREADS), cpus=3) as cluster:
        assert cluster.submit("answer").result() == (1, 1, 1)
        jax_threads, _, numba_threads = cluster.options(cpus=3).submit("answer").result()
    assert (jax_threads, numba_threads) == (3, 3)


def test_example_tree_reduction():
    with callsign.Cluster.local(tree_reduction.__file__, workers=2, cpus=1) as cluster:
        found = tree_reduction.main(cluster, blocks=11, n=1 << 18)
        assert traffic(cluster) == (0, 0)
    expected = sum(tree_reduction.block(seed, 1 << 18) for seed in range(11)).mean()
    assert found == pytest.approx(expected)


def test_example_parameter_server():
    truth = np.linspace(-1, 1, 64)
    with callsign.Cluster.local(parameter_server.__file__, workers=2, cpus=2) as cluster:
        assert parameter_server.main(cluster, truth) == pytest.approx(truth, abs=1e-6)
        assert traffic(cluster)[0] <= 4
