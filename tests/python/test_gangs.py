"""Calls with `ranks`. frameworks/test_torch.py has PyTorch's, across two hosts."""

import json
import os
import signal
import sys
import threading

import numpy as np
import pytest
import shape_tasks as tasks
from support import CALLSIGN, Gate, eventually, run, write
from two_hosts import two_hosts

import callsign


@pytest.fixture(scope="module")
def four(private_directories):
    with callsign.Cluster.local(
        tasks.__file__, workers=2, cpus=2, gpus=2, wait_for_worker=1
    ) as cluster:
        yield cluster
        cluster.close(cancel=True)


def lines_of(path):
    return sorted(path.read_text().splitlines()) if path.exists() else []


def test_each_rank_has_a_new_process_with_torchruns_variables(four, tmp_path):
    processes = set()
    for data, log in ((np.ones(100_000), "a"), (four.put(np.ones(100_000)), "b")):
        future = four.options(ranks=3, gpus=1).submit(tasks.gang_sum, data, str(tmp_path / log))
        assert future.result() == 600_000 and future.record().attempts == 1
        rows = sorted((line.split() for line in lines_of(tmp_path / log)), key=lambda row: row[1])
        assert [" ".join(row[1:-1]) for row in rows] == [f"{k} 3 {k} {k} 3 {k} 3" for k in range(3)]
        assert len({row[-1] for row in rows}) == 1 and len(set(rows[0][-1].split(","))) == 3
        processes |= {row[0] for row in rows}
    assert len(processes) == 6
    assert (callsign.context().rank, callsign.context().ranks) == (0, 1)


def test_the_port_is_not_one_that_the_kernel_may_give_to_another_program(four):
    assert 20000 <= four.options(ranks=2).submit(tasks.gang_port).result() < 30000


def test_no_rank_starts_until_all_can(four, tmp_path):
    gate, log = Gate(tmp_path), tmp_path / "log"
    four.submit(tasks.hold, gate.path)
    gate.await_arrival()
    gang = four.options(ranks=4).submit(tasks.gang_sum, np.ones(1), str(log))
    urgent = four.options(priority=1, fresh_process=True).submit(tasks.square, 2)
    assert urgent.result() == 4 and not log.exists()
    gate.open()
    assert gang.result() == 10


def test_a_gang_that_can_never_fit_says_so(four):
    with pytest.raises(callsign.LimitExceeded, match="1 CPU for each of 5 ranks.*room for 4"):
        four.options(ranks=5).submit(tasks.square, 1).result()
    with pytest.raises(callsign.TaskFailed, match="can never start.*room for 4"):
        four.submit(tasks.call, "square", [1], {"ranks": 5}).result()
    with pytest.raises(callsign.BadOption, match="not an actor or a stream"):
        four.options(ranks=2).actor(tasks.Tally)


@pytest.mark.parametrize("trouble", ["crash", "slow crash"])
def test_a_crash_costs_one_retry_and_all_restart_from_rank_0s_checkpoint(four, tmp_path, trouble):
    log = tmp_path / "log"
    future = four.options(ranks=3, retries=1).submit(tasks.gang_steps, str(log), trouble)
    assert future.result() == 3 and future.record().attempts == 2
    starts = [(0, None), (1, "rank-0")]
    assert lines_of(log) == [f"attempt {n} rank {k} from {s}" for n, s in starts for k in range(3)]


def test_a_failure_stops_all_and_names_its_rank(four, tmp_path):
    gang = four.options(ranks=3, retries=1)
    with pytest.raises(KeyError, match="(?s)of rank 1.*") as raised:
        gang.submit(tasks.gang_steps, str(tmp_path / "a"), "raise").result()
    assert "rank 1 of 3 failed" in str(raised.value) and len(lines_of(tmp_path / "a")) == 3
    with pytest.raises(callsign.TaskCrashed, match="after 2 attempts: rank 1 of 3 failed.*SIGKILL"):
        gang.submit(tasks.gang_steps, str(tmp_path / "b"), "always").result()
    assert four.options(ranks=4).submit(tasks.square, 3).result() == 9


def test_a_drain_costs_no_retry(tmp_path):
    log = tmp_path / "log"
    with callsign.Cluster.local(tasks.__file__, workers=4, cpus=1) as cluster:
        future = cluster.options(ranks=2, retries=1).submit(tasks.gang_steps, str(log), "drain")
        ready = tmp_path / "log.ready"
        with open(f"/proc/{eventually(lambda: lines_of(ready)[1:])[0]}/stat") as file:
            os.kill(int(file.read().rpartition(")")[2].split()[1]), signal.SIGTERM)
        assert future.result() == 2
    assert lines_of(log)[2:] == [f"attempt 1 rank {k} from rank-0" for k in range(2)]


def test_two_drivers_gangs_all_run_amid_a_flood_of_small_tasks(tmp_path):
    home, is_done = tmp_path / "lab", threading.Event()
    floods_results = []
    first = callsign.Cluster.up(tasks.__file__, cluster=home, workers=2, cpus=1)
    try:
        with first, callsign.Cluster.connect(home) as second:

            def flood(cluster):
                rows = (3 for _ in iter(is_done.is_set, True))
                floods_results.append(set(cluster.map(tasks.square, rows)))

            floods = [threading.Thread(target=flood, args=[each]) for each in (first, second)]
            for thread in floods:
                thread.start()
            try:
                gangs = [
                    each.options(ranks=2).submit(tasks.gang_sum, np.ones(1), str(tmp_path / "log"))
                    for each in (first, second) * 3
                ]
                assert [gang.result() for gang in gangs] == [3] * 6
            finally:
                is_done.set()
                for thread in floods:
                    thread.join()
            assert floods_results == [{9}, {9}]
    finally:
        callsign.Cluster.down(home)


def test_trials_are_gangs_and_are_pruned_by_rank_0s_reports(four, tmp_path):
    config = {
        "function": "gang.trial",
        "method": "grid",
        "metric": {"name": "loss", "goal": "minimize"},
        "parameters": {"rate": {"values": [1, 2, 3, 4]}},
        "early_terminate": {"type": "hyperband", "min_iter": 1, "eta": 2},
        "resources": {"ranks": 3},
    }
    trials = four.sweep(config, tmp_path / "study").trials
    assert trials[0].state == "complete" and trials[-1].state == "pruned"
    assert [trial.value for trial in trials] == [1, 2, 3, 4]
    assert {report["ranks"] for trial in trials for report in trial.reports.values()} == {3}


def test_jax_distributed_works(four):
    assert four.options(ranks=2).submit(tasks.gang_jax).result() == [10, 11]


def test_an_existing_program_runs_as_a_gang_from_the_command(tmp_path):
    script = f"""
        import json, os, sys
        sys.path.append({os.path.dirname(tasks.__file__)!r})
        from shape_tasks import exchange
        rank = os.environ["RANK"]
        print(json.dumps({{"sum": exchange(int(rank) + 1), "rank": rank}}))
    """
    program = f"train()={sys.executable} {write(tmp_path / 'train.py', script)}"
    done = run([CALLSIGN, "call", "train", "--program", program, "--cpus", 3, "--ranks", 3])
    assert json.loads(done.stdout) == {"sum": 6, "rank": "0"}, done.stderr
    assert "train task 1 rank 2" in done.stderr


def test_a_gang_spans_hosts(tmp_path):
    with two_hosts(tmp_path, tasks.__file__) as site:
        site.callsign("call", "gang.sum", "[1.0]", f"log={tmp_path}/log", "--ranks", 2)
    places = sorted(line.split()[4:] for line in lines_of(tmp_path / "log"))
    assert places == [["0", "2", "0", "1"], ["1", "2", "0", "1"]]
