"""Cached results: which calls are hits, and what becomes of their entries."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import cached_tasks as tasks
import numpy as np
import pandas as pd
import pytest
from support import BUILD, CALLSIGN, Gate, eventually, run, write

import callsign

LARGE = 100_000


class Bench:
    """Clusters that share a folder of results, and the runs that their tasks have noted."""

    def __init__(self, folder):
        self.results, self._runs = folder / "results", folder / "runs"

    def open(self, **options):
        return callsign.Cluster.local([tasks.__file__], results=self.results, cpus=2, **options)

    def take_runs(self):
        runs = sorted(self._runs.read_text().splitlines())
        self._runs.write_text("")
        return runs

    def entries(self):
        return sorted(self.results.glob("??/*.safetensors"))

    def command(self, *arguments):
        done = run([CALLSIGN, *arguments, "--results", self.results])
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNS", str(write(tmp_path / "runs", "")))
    monkeypatch.setenv("CALLSIGN_PYTHON", sys.executable)
    return Bench(tmp_path)


def test_a_later_cluster_gets_the_stored_result_and_runs_nothing(bench):
    for is_cached in (False, True):
        with bench.open() as cluster:
            small, large = cluster.submit(tasks.square, 7), cluster.submit(tasks.ramp, LARGE)
            assert small.result() == 49
            assert np.array_equal(large.result(), np.arange(LARGE))
            assert small.record().cached is large.record().cached is is_cached
    assert bench.take_runs() == ["ramp", "square 7"]


def test_the_option_turns_the_cache_on_and_off(bench):
    with bench.open() as cluster:
        for _ in range(2):
            assert cluster.options(cache=True).submit(tasks.plain, 1).result() == 1
            assert cluster.options(cache=False).submit(tasks.square, 2).result() == 4
        with pytest.raises(callsign.BadOption, match="can't be cached"):
            cluster.options(cache=True).stream(tasks.count)
        with pytest.raises(callsign.BadOption, match="True or False"):
            cluster.options(cache="yes")
    assert bench.take_runs() == ["plain", "square 2", "square 2"]


def test_values_that_differ_have_different_entries(bench):
    values = [1, 1.0, True, "1", b"1", [1], (1,), {"a": 1}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    values += [0.0, -0.0, None, ["a", "b"], ["ab"], [[], []], [[[]]], np.zeros(4), np.zeros((2, 2))]
    values += [np.zeros(4, np.int64), np.zeros(0), np.zeros((0, 1))]
    with bench.open() as cluster:
        for _ in range(2):
            for value in values:
                assert repr(cluster.submit(tasks.echo, value).result()) == repr(value)
    assert len(bench.take_runs()) == len(values)


def test_equal_arrays_and_frames_that_are_built_anew_are_hits(bench):
    whole = pd.DataFrame({"a": [9, 1, 2, 3], "b": ["w", "x", None, "z"], "c": [0, 0.5, None, 2]})
    built = pd.DataFrame({"a": [1, 2, 3]}).assign(b=["x", None, "z"], c=[0.5, None, 2])
    square = np.arange(LARGE).reshape(100, -1)
    with bench.open() as cluster:
        for frame in (whole[1:].reset_index(drop=True), built, built.copy()):
            pd.testing.assert_frame_equal(cluster.submit(tasks.rows, frame).result(), built.head(2))
        for array in (square, np.asfortranarray(square), cluster.put(square.copy())):
            assert cluster.submit(tasks.total, array).result() == square.sum()
        assert cluster.submit(tasks.ramp, 3).result().tolist() == [0, 1, 2]
        assert cluster.submit(tasks.ramp, count=3).record().cached
        assert bench.take_runs() == ["ramp", "rows", "total"]
        square[50, 50] += 1
        assert cluster.submit(tasks.total, square).result() == square.sum()


def test_a_result_that_the_caller_changes_is_not_changed_in_the_cache(bench):
    with bench.open() as cluster:
        for count in (3, LARGE) * 3:
            result = cluster.submit(tasks.ramp, count).result()
            assert result[0] == 0
            result[0] = 9


def test_a_hit_at_the_end_of_a_pipeline_reads_nothing_before_it(bench):
    def pipeline(cluster):
        return cluster.submit(tasks.total, cluster.submit(tasks.ramp, LARGE)).result()

    with bench.open() as cluster:
        expected = pipeline(cluster)
    assert bench.take_runs() == ["ramp", "total"]
    # Whatever read the array would find this, and run `ramp` again.
    with max(bench.entries(), key=lambda entry: entry.stat().st_size).open("r+b") as entry:
        entry.seek(LARGE)
        entry.write(b"damage")
    with bench.open() as cluster:
        assert pipeline(cluster) == expected
        assert cluster.workers()[0].bytes_sent == 0
        assert bench.take_runs() == []
        assert cluster.submit(tasks.ramp, LARGE).result().sum() == expected
    assert bench.take_runs() == ["ramp"]


def test_an_input_that_is_made_again_differently_spoils_no_entry(bench):
    with bench.open() as cluster:
        cluster.submit(tasks.filled)
    with bench.entries()[0].open("r+b") as entry:
        entry.seek(LARGE)
        entry.write(b"damage")
    with bench.open() as cluster:
        assert cluster.submit(tasks.total, cluster.submit(tasks.filled)).result() == 2 * LARGE
        assert cluster.submit(tasks.total, np.full(LARGE, 1)).result() == LARGE


def test_paths_inside_a_future_are_keyed(bench, tmp_path):
    with bench.open() as cluster:
        for text, is_cached in (("one", False), ("one", True), ("two", False)):
            names = cluster.submit(tasks.plain, [str(write(tmp_path / "a.txt", text))])
            read = cluster.submit(tasks.read_all, names)
            assert (read.result(), read.record().cached) == (text, is_cached)


def test_a_miss_after_a_hit_gets_the_stored_value(bench):
    with bench.open() as cluster:
        cluster.submit(tasks.ramp, LARGE)
    with bench.open(workers=2) as cluster:
        ramp, unread = cluster.submit(tasks.ramp, LARGE), cluster.submit(tasks.ramp, LARGE)
        assert cluster.submit(tasks.total, ramp).result() == np.arange(LARGE).sum()
        assert cluster.submit(tasks.plain, [ramp]).result()[0][-1] == LARGE - 1
    assert unread.result()[-1] == LARGE - 1
    assert bench.take_runs() == ["plain", "ramp", "total"]


@pytest.mark.parametrize("count", [3, LARGE])
def test_an_uncached_future_counts_by_its_value(bench, count):
    with bench.open() as cluster:
        for start in (0, 0, 1):
            array = np.arange(start, start + count)
            made = cluster.submit(tasks.plain, array)
            assert cluster.submit(tasks.total, made).result() == array.sum()
        assert cluster.submit(tasks.total, array).record().cached
    assert bench.take_runs() == ["plain"] * 3 + ["total"] * 2


def test_identical_calls_in_flight_run_once(bench, tmp_path):
    gate = Gate(tmp_path)
    with bench.open() as cluster:
        futures = [cluster.submit(tasks.gated, gate.path) for _ in range(20)]
        gate.await_arrival()
        gate.open()
        assert [future.result() for future in futures] == ["through"] * 20
    assert bench.take_runs() == ["gated"]


def test_cancelling_one_of_two_identical_calls_spares_the_other(bench, tmp_path):
    gate = Gate(tmp_path)
    with bench.open() as cluster:
        first = cluster.options(grace=0).submit(tasks.gated, gate.path)
        gate.await_arrival()
        second = cluster.submit(tasks.gated, gate.path)
        assert first.cancel()
        gate.open()
        assert second.result() == "through"


def test_an_error_is_never_stored(bench, tmp_path):
    gate = Gate(tmp_path)
    gate.open()
    with bench.open() as cluster:
        for _ in range(2):
            failed = cluster.submit(tasks.gated, gate.path, True)
            with pytest.raises(ValueError, match="no good"):
                cluster.submit(tasks.echo, failed).result()
    assert (bench.take_runs(), bench.entries()) == (["gated"] * 2, [])


def test_a_map_that_was_killed_goes_on_from_the_rows_that_it_lacks(bench, tmp_path):
    gate = Gate(tmp_path)
    program = f"""if True:
        import callsign
        results = {str(bench.results)!r}
        with callsign.Cluster.local({tasks.__file__!r}, cpus=1, results=results) as cluster:
            print(list(cluster.map("row", range(8), gate={gate.path!r})))"""
    with subprocess.Popen([sys.executable, "-c", program]) as driver:
        worker = gate.await_arrival()
        eventually(lambda: len(bench.entries()) == 5)
        driver.send_signal(signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{worker}").exists())
    bench.take_runs()
    gate.open()
    assert json.loads(run([sys.executable, "-c", program]).stdout) == [-n for n in range(8)]
    assert bench.take_runs() == ["row 5", "row 6", "row 7"]


def test_the_files_behind_a_path_are_part_of_the_key(bench, tmp_path):
    file = write(tmp_path / "data" / "a.txt", "one")
    changes = [
        (lambda: None, "one", 2),
        (file.touch, "one", 0),
        (lambda: file.write_text("two"), "two", 2),
        (lambda: file.write_text("one"), "one", 0),
        (file.unlink, "", 2),
    ]
    with bench.open() as cluster:
        for change, text, runs in changes:
            change()
            assert [cluster.submit(tasks.read, at).result() for at in (file, file.parent)] == [
                text
            ] * 2
            assert len(bench.take_runs()) == runs
        # As text, or from another task, it is a path too.
        for text in ("deep", "peed"):
            deep = write(tmp_path / "data" / "in" / "b.txt", text)
            assert cluster.submit(tasks.read, str(file.parent)).result() == text
            assert (
                cluster.submit(tasks.read, cluster.submit(tasks.echo, str(deep))).result() == text
            )


def test_a_path_is_looked_at_where_the_task_runs(bench, tmp_path, monkeypatch):
    for place in ("theirs", "mine"):
        write(tmp_path / place / "a.txt", place)
    monkeypatch.chdir(tmp_path / "theirs")
    with bench.open() as cluster:
        monkeypatch.chdir(tmp_path / "mine")
        assert cluster.submit(tasks.read, Path("a.txt")).result() == "theirs"
        write(tmp_path / "theirs" / "a.txt", "edited")
        assert cluster.submit(tasks.read, Path("a.txt")).result() == "edited"


def test_a_file_that_changes_during_the_run_spoils_no_entry(bench, tmp_path):
    file, gate = write(tmp_path / "a.txt", "before"), Gate(tmp_path)
    with bench.open() as cluster:
        racing = cluster.submit(tasks.read, file, gate.path)
        gate.await_arrival()
        file.write_text("after")
        gate.open()
        assert racing.result() == "after"
        file.write_text("before")
        assert cluster.submit(tasks.read, file, gate.path).result() == "before"


def test_a_tasks_own_calls_are_cached_too(bench):
    with bench.open() as cluster:
        assert [cluster.submit(tasks.squares, count).result() for count in (2, 3, 3)] == [1, 5, 5]
    assert bench.take_runs() == ["square 0", "square 1", "square 2", "squares", "squares"]


def test_a_trial_is_keyed_by_its_seed_and_one_that_reports_is_not_stored(bench):
    config = {"method": "grid", "metric": {"name": "loss"}, "parameters": {"x": {"values": [1, 2]}}}
    with bench.open() as cluster:
        sweeps = [cluster.sweep(config, function=tasks.noise, seed=seed) for seed in (1, 1, 2)]
        assert len(bench.take_runs()) == 4
        for trial in (trial for study in sweeps for trial in study.trials):
            assert trial.value == trial.params["x"] + trial.seed
        for _ in range(2):
            assert cluster.sweep(config, function=tasks.curve, seed=1).trials[0].reports
        assert len(bench.take_runs()) == 4


@pytest.mark.parametrize("count", [3, LARGE])
def test_a_damaged_entry_is_a_miss_and_is_replaced(bench, count):
    with bench.open() as cluster:
        cluster.submit(tasks.ramp, count).result()
        (entry,) = bench.entries()
        whole = entry.read_bytes()
        flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
        for damaged in (b"", whole[:20], whole[:-1], flipped, bytes(len(whole))):
            entry.unlink()
            entry.write_bytes(damaged)
            bench.take_runs()
            for _ in range(2):
                assert np.array_equal(cluster.submit(tasks.ramp, count).result(), np.arange(count))
            assert bench.take_runs() == ["ramp"]


def test_any_changed_byte_of_an_entry_gives_the_right_result(bench):
    value = {"text": "abc", "number": 12345, "real": 0.5, "array": np.arange(3)}
    with bench.open() as cluster:
        cluster.submit(tasks.echo, value).result()
        (entry,) = bench.entries()
        whole = entry.read_bytes()
        for at in range(len(whole)):
            entry.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            assert repr(cluster.submit(tasks.echo, value).result()) == repr(value), at


def test_an_entry_is_a_data_file(bench):
    with bench.open() as cluster:
        cluster.submit(tasks.square, 3)
    entry = callsign.load(bench.entries()[0])
    assert (entry["format"], entry["function"], entry["result"]) == (1, "square", 9)


def test_a_full_disk_costs_the_entry_and_not_the_result(bench, tmp_path):
    bench.results.mkdir()
    unshare = ["unshare", "--map-root-user", "--mount"]
    if run([*unshare, "true"]).returncode != 0:
        pytest.skip("a small disk takes a mount namespace")
    script = 'mount -t tmpfs -o size=64k none "$1"; "${@:2}" && find "$1" -type f -size +1k'
    call = [CALLSIGN, "call", "ramp", LARGE, "--module", tasks.__file__, "--results", bench.results]
    done = run([*unshare, "bash", "-ec", script, "-", bench.results, *call])
    assert json.loads(done.stdout) == list(range(LARGE))
    assert "a result of ramp is not cached" in done.stderr
    assert "No space left" in done.stderr


def test_several_drivers_share_a_folder_while_it_evicts(bench, monkeypatch):
    monkeypatch.setenv("CALLSIGN_RESULTS_MIB", "1")
    program = f"""if True:
        import callsign
        with callsign.Cluster.local({tasks.__file__!r}, results={str(bench.results)!r}) as cluster:
            starts = [n % 23 for n in range(150)]
            ramps = [cluster.submit("ramp", 20_000, start) for start in starts]
            totals = [cluster.submit("total", ramp) for ramp in ramps]
            assert [each.result() for each in totals] == [199_990_000 + 20_000 * n for n in starts]
            assert [ramp.result()[0] for ramp in ramps] == starts"""
    drivers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(3)]
    assert [driver.wait() for driver in drivers] == [0] * 3
    assert 0 < sum(entry.stat().st_size for entry in bench.entries()) <= 2**20


def test_the_least_recently_used_are_evicted_and_the_driver_says_so(bench, monkeypatch, capfd):
    monkeypatch.setenv("CALLSIGN_RESULTS_MIB", "1")
    with bench.open() as cluster:
        for start in range(1, 30):
            cluster.submit(tasks.ramp, 10_000, 0).result()
            cluster.submit(tasks.ramp, 10_000, start).result()
        assert len(bench.take_runs()) == 30
        assert not cluster.submit(tasks.ramp, 10_000, 1).record().cached
        assert cluster.submit(tasks.ramp, 10 * LARGE).result()[-1] == 10 * LARGE - 1
    said = capfd.readouterr().err
    assert "least recently used results" in said
    assert "it is larger than the limit of 1" in said


def test_the_command_says_why_a_call_missed_and_lists_and_clears(bench, tmp_path):
    file = write(tmp_path / "a.txt", "one")

    def said(*words):
        return bench.command("call", *words, "--module", tasks.__file__).stderr

    assert "read runs, since it has no stored result" in said("read", file)
    assert "from the cache" in said("read", file)
    file.write_text("two")
    assert "since the files behind its paths differ" in said("read", file)
    assert "no stored result" in said("plain", "1", "--cache")
    assert "since argument value differs" in said("plain", "2", "--cache")
    assert said("read", file, "--no-cache") == ""
    listed = bench.command("cache", "list").stdout
    assert all(word in listed for word in ("read", "plain", "20"))
    mine = write(bench.results / "notes.txt", "mine")
    bench.command("cache", "clear")
    assert (bench.entries(), mine.read_text()) == ([], "mine")


def test_a_cpp_function_misses_after_an_edit_to_its_header(bench, tmp_path):
    source = """
        #include <callsign/module.hpp>
        #include "factor.hpp"
        CALLSIGN_MODULE(registry) {
          registry.add("scale(x: int) -> int", [](std::int64_t x) { return factor * x; });
        }
    """
    call = ["call", "scale", "5", "--cache", "--module", write(tmp_path / "scale.cpp", source)]
    for header, result, says in [
        ("constexpr int factor = 2;", "10", "no stored result"),
        ("// A comment.\nconstexpr int factor = 2;", "10", "from the cache"),
        ("constexpr int factor = 3;", "15", "its code has changed"),
    ]:
        write(tmp_path / "factor.hpp", header)
        done = bench.command(*call)
        assert (done.stdout.strip(), says in done.stderr) == (result, True)


def test_a_program_is_not_cached(bench):
    cluster = callsign.Cluster.local([BUILD / "lib" / "probe.so"], programs="tool()=true")
    with cluster, pytest.raises(callsign.BadOption, match="it is a program"):
        cluster.options(cache=True).submit("tool")
