"""Quick rows travel in runs, and each still has its own fate."""

import collections
import concurrent.futures
import datetime
import itertools
import re
import signal
import threading

import numpy as np
import pytest
import row_tasks
from support import eventually

import callsign

ROWS, ODD = 3000, 1234


def open_cluster(**options):
    cluster = callsign.Cluster.local([row_tasks.__file__], workers=2, cpus=1, **options)
    # Runs are made only of rows that are known to be quick.
    assert list(cluster.map("row", range(ROWS))) == [*range(ROWS)]
    return cluster


@pytest.fixture(scope="module")
def cluster():
    with open_cluster() as opened:
        yield opened


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def starts(log):
    return collections.Counter(map(int, log.read_text().split()))


def run(cluster, log, how, **options):
    """Returns the odd row's outcome and how often it started. The rest must have run once."""
    calls = cluster.options(return_exceptions=True, **options)
    results = list(calls.map("row", range(ROWS), log=str(log), odd=ODD, how=how))
    counts = starts(log)
    outcome = results.pop(ODD), counts.pop(ODD)
    assert results == sorted(counts.elements()) == [n for n in range(ROWS) if n != ODD]
    return outcome


@pytest.mark.parametrize("retries", [0, 2])
def test_a_crash_costs_only_its_own_row(cluster, log, retries):
    error, count = run(cluster, log, "crash", retries=retries)
    assert isinstance(error, callsign.TaskCrashed) and f"in row {ODD} " in str(error)
    assert count == 1 + retries


def test_an_exception_and_its_retries_belong_to_one_row(cluster, log):
    error, count = run(cluster, log, "raise", retries=1, retry_exceptions=True)
    assert isinstance(error, ValueError) and error.args == (ODD,) and count == 2


def test_a_run_timeout_is_for_one_row(cluster, log):
    error, count = run(cluster, log, "wait", run_timeout=2, grace=0)
    assert isinstance(error, callsign.TaskTimeout) and count == 1


@pytest.mark.parametrize(("how", "count"), [("checkpoint", 2), ("child", 1), ("forward", 1)])
def test_a_row_may_do_all_that_a_task_does(cluster, log, how, count):
    assert run(cluster, log, how) == (-ODD, count)


def test_a_row_may_return_any_value(cluster, tmp_path):
    assert np.array_equal(run(cluster, tmp_path / "a", "large")[0], np.full(100_000, ODD))
    assert run(cluster, tmp_path / "b", "date") == (datetime.date.fromordinal(ODD), 1)


def test_a_slow_row_holds_back_none_behind_it(cluster, log):
    rows = cluster.map("row", range(ROWS), log=str(log), odd=ODD, how="wait", buffersize=ROWS)
    with concurrent.futures.ThreadPoolExecutor() as reader:
        results = reader.submit(list, rows)
        try:
            eventually(lambda: len(starts(log)) == ROWS)
        finally:
            log.with_suffix(".open").touch()
    assert results.result() == sorted(starts(log).elements()) == [*range(ROWS)]


def test_closing_a_map_stops_its_runs(log):
    with callsign.Cluster.local([row_tasks.__file__], cpus=1) as cluster:
        list(cluster.map("row", range(ROWS)))
        calls = cluster.options(grace=0)
        rows = calls.map("row", range(ROWS), log=str(log), odd=0, how="wait", buffersize=ROWS)
        eventually(lambda: starts(log))
        rows.close()
        assert list(rows) == []
    assert starts(log) == {0: 1}


def test_rows_of_a_lost_worker_run_elsewhere(log):
    with open_cluster() as cluster:
        rows = cluster.map("row", range(ROWS), log=str(log), odd=ODD, how="kill worker")
        assert list(rows) == [*range(ROWS)]
    assert max(starts(log).values()) == 2


def test_what_a_row_prints_is_marked_as_a_task_of_its_own(capfd):
    with open_cluster() as cluster:
        assert list(cluster.map("row", range(ROWS), odd=100, how="print")) == [*range(ROWS)]
    lines = re.findall(r"row task (\d+).* row (\d+)$", capfd.readouterr().err, re.MULTILINE)
    assert sorted(int(number) for _, number in lines) == [*range(0, ROWS, 100)]
    assert all(int(task) == ROWS + 1 + int(number) for task, number in lines)


def test_each_row_starts_in_the_workers_directory(cluster):
    assert len(set(cluster.map("wander", range(ROWS)))) == 1


def test_max_calls_counts_rows():
    with callsign.Cluster.local([row_tasks.__file__], cpus=1, max_calls=200) as cluster:
        counts = collections.Counter(cluster.map("process", range(500)))
    assert [*counts.values()] == [200, 200, 100]


def test_refused_rows_keep_their_places(cluster):
    given = ["x" if n % 500 in (0, 1) else n for n in range(ROWS)] + ["x"]
    results = list(cluster.options(return_exceptions=True).map("row", given))
    assert len(results) == len(given)
    for place, (result, argument) in enumerate(zip(results, given, strict=True)):
        assert f"in row {place} " in str(result) if argument == "x" else result == argument


def test_a_row_is_sent_though_its_input_then_blocks(cluster, log):
    def numbers():
        for number in range(5):
            yield number
            eventually(lambda number=number: number in starts(log))

    assert list(cluster.map("row", numbers(), log=str(log))) == [*range(5)]


def test_another_thread_may_close_the_cluster_while_a_map_is_read():
    cluster = open_cluster()
    rows = cluster.map("row", range(200_000))
    closer = threading.Thread(target=cluster.close)
    assert next(rows) == 0
    closer.start()
    assert list(rows) == [*range(1, 200_000)]
    closer.join()


def test_a_reader_is_told_if_another_thread_closes_its_map(cluster, log):
    calls = cluster.options(grace=0)
    rows = calls.map("row", range(ROWS), log=str(log), odd=ODD, how="wait")
    with concurrent.futures.ThreadPoolExecutor() as reader:
        results = reader.submit(list, rows)
        eventually(lambda: ODD in starts(log))
        rows.close()
        with pytest.raises(callsign.Cancelled):
            results.result()


def test_ctrl_c_stops_an_endless_map_that_nobody_reads():
    cluster = open_cluster()
    rows = cluster.map("row", itertools.repeat(1))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            cluster.close()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
        rows.close()
        cluster.close(cancel=True)
