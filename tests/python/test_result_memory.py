"""An executor uses the memory of its results again, but never while anything can read them."""

import os
from pathlib import Path

import numpy as np
import pytest
import transfer_tasks
from support import eventually

import callsign

SIZE = 5_000_001


@pytest.fixture
def cluster():
    with callsign.Cluster.local([transfer_tasks.__file__], cpus=1) as opened:
        yield opened


def segment_of(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= array.ctypes.data < end:
            return int(line.split()[4])
    return None


def churn(cluster):
    """Returns the segments of many results that are each dropped at once."""
    return {segment_of(cluster.submit("full", SIZE, 9).result()) for _ in range(40)}


def test_dropped_results_share_a_few_segments_which_are_freed_when_idle(cluster):
    assert len(churn(cluster)) < 20
    maps = Path(f"/proc/{cluster.submit('pid').result()}/maps")
    eventually(lambda: "callsign-payload" not in maps.read_text())


def test_a_result_keeps_its_value_whoever_holds_it(cluster):
    fetched = cluster.submit("full", SIZE, 1).result()
    stored = cluster.submit("full", SIZE, 2)
    assert cluster.submit("keep", cluster.submit("full", SIZE, 3)).result() == [3 * SIZE]
    inherited = cluster.submit("full", SIZE, 4).result()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.read(reader, 1)
        os._exit(0 if np.all(inherited == 4) else 1)
    del inherited
    churn(cluster)
    os.write(writer, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert np.all(fetched == 1) and np.all(stored.result() == 2)
    assert cluster.submit("keep").result() == [3 * SIZE]


def test_a_shorter_result_has_nothing_of_the_one_before(cluster):
    for size in range(SIZE, SIZE - 10, -1):
        assert cluster.submit("total", cluster.submit("full", size, 1)).result() == size
