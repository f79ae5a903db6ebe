"""Tasks' output, logs, status and timelines."""

import collections
import contextlib
import json
import os
import re
import signal
import socket
import subprocess

import numpy as np
import pytest
from support import BUILD, CALLSIGN, PATIENCE, ROOT, WATCHED, Gate, eventually, module, write

import callsign

HOST = socket.gethostname()


def marked(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if line != "loading"]


@contextlib.contextmanager
def following(output, *arguments):
    with output.open("w") as file, subprocess.Popen([CALLSIGN, *arguments], stdout=file) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def test_output_reaches_the_driver_marked_and_harmless(capfd, tmp_path):
    with callsign.Cluster.local(WATCHED, cpus=1) as cluster:
        cluster.submit("say", "unfinished", end="").result()
        cluster.submit("say_everywhere").result()
        with cluster.actor("Holder") as holder:
            holder.submit("ping").result()
        grid = {"method": "grid", "parameters": {"x": {"values": [1.0, 2.0]}}}
        cluster.sweep(grid, tmp_path / "study", function="score")
    assert marked(capfd) == [
        f"[say task 1 on {HOST}] unfinished",
        f"[say_everywhere task 2 on {HOST}] to stderr",
        f"[say_everywhere task 2 on {HOST}] raw \ufffd red ?",
        f"[say_everywhere task 2 on {HOST}] a child",
        f"[Holder.ping task 4 on {HOST}] pong",
        f"[score trial 0 on {HOST}] scoring",
        f"[score trial 1 on {HOST}] scoring",
    ]


def test_short_tasks_in_a_row_are_each_marked_as_themselves(capfd):
    with callsign.Cluster.local([WATCHED, BUILD / "lib" / "probe.so"], cpus=2) as cluster:
        list(cluster.map("probe.print", map(str, range(1, 2001))))
        list(cluster.map("say_rarely", range(2001, 20_001)))
    found = [re.fullmatch(r"\[\S+ task (\d+) on \S+\] (\d+)", line) for line in marked(capfd)]
    assert len(found) == 2000 + 18
    assert all(each[1] == each[2] for each in found)


def test_a_flood_goes_to_a_log_and_output_can_be_turned_off(capfd):
    with callsign.Cluster.local(WATCHED, cpus=1) as cluster:
        cluster.submit("count", "." * 1000, 50_000).result()
    lines = marked(capfd)
    left_out = [re.search(r"] left out (\d+) lines?$", line) for line in lines]
    shown = sum(line.startswith("[count") for line in lines)
    assert (
        1000 < shown < 10_000 and shown + sum(int(each[1]) for each in left_out if each) == 50_000
    )
    assert lines[-1].startswith("[count")
    notice = f"[{HOST}] tasks print more than 32 KiB a second, so lines go to "
    (log,) = {line.removeprefix(notice) for line in lines if line.startswith(notice)}
    with open(log) as logged:
        numbers = {line.split()[-1] for line in [*lines, *logged] if line.startswith("[count")}
    assert numbers == {*map(str, range(50_000))}
    with callsign.Cluster.local(WATCHED, cpus=1, show_output=False) as cluster:
        cluster.submit("say", "hello").result()
    assert marked(capfd) == []


def test_each_driver_gets_its_own_output(lab, capfd):
    with lab.connect() as cluster:
        assert lab.run("call", "say", "theirs").stderr == f"[say task 1 on {HOST}] theirs\n"
        cluster.submit("say", "ours").result()
    assert marked(capfd) == [f"[say task 1 on {HOST}] ours"]


def test_logs_come_from_the_workers_themselves(lab, tmp_path):
    with lab.connect(show_output=False) as cluster:
        worker = cluster.workers()[0]
        for log in (lab.directory / "logs").iterdir():
            log.unlink()
        cluster.submit("say", "before").result()
        cluster.submit("refuse", "no \x1b[2J").exception()
        shown = lab.run("logs").stdout
        assert re.search(rf"^{worker.id} {HOST} \| [-\d: ]+\[say task 1\] before$", shown, re.M)
        assert "raise ValueError(text)" in shown and "\x1b" not in shown
        assert len(lab.run("logs", "--lines", "2", "--worker", HOST).stdout.splitlines()) == 2
        assert "'elsewhere'" in lab.run("logs", "--worker", "elsewhere", status=2).stderr

        seen = tmp_path / "seen"
        with following(seen, "logs", "--follow", "--cluster", lab.directory):
            eventually(lambda: "before" in seen.read_text())
            cluster.submit("say", "after").result()
            eventually(lambda: "after" in seen.read_text())
            lab.up()
            eventually(lambda: seen.read_text().count(" serves ") == 2)
        assert seen.read_text().count("before") == 1

        cluster.submit("say", "." * 1000, 10_000).result()
        assert len(lab.run("logs", "--lines", "1000000").stdout) < 5 * 2**20


def test_the_log_of_a_stopped_worker_says_why_it_left(lab):
    lab.run("down")
    lab.up("--idle-timeout", "1")
    eventually(lambda: not list((lab.directory / "workers").iterdir()))
    eventually(lambda: "stopping, since" in lab.run("logs").stdout)


def test_status_counts_the_compile_cache(lab, tmp_path, monkeypatch):
    lab.run("down")
    monkeypatch.setenv("CALLSIGN_CACHE", str(tmp_path / "cache"))
    lab.up("--module", ROOT / "examples/kernels/activations.cpp")
    eventually(lambda: lab.status()["workers"][0]["cache_bytes"] is not None)
    on_disk = sum(each.stat().st_size for each in (tmp_path / "cache" / "code").iterdir())
    assert lab.status()["workers"][0]["cache_bytes"] == on_disk > 0


def test_status_says_what_runs_and_why_the_rest_waits(lab, tmp_path):
    def waits():
        return {each["function"]: each for each in lab.status()["waiting"]}

    gate = Gate(tmp_path)
    with lab.connect(wait_for_worker=PATIENCE) as cluster, lab.connect() as other:
        cluster.submit("refuse", "on purpose").exception()
        stored = cluster.submit("large")
        stored.exception()
        running = cluster.options(cpus=2, gpus=0.5).submit("gate", gate.path)
        gate.await_arrival()
        waiting = [cluster.submit("score", 1.0) for _ in range(100)]
        waiting.append(cluster.submit("large", running))
        cluster.options(cpus=64).submit("say", "never")
        waiting.append(other.submit("say_rarely", 1))
        eventually(lambda: len(waits()) == 4)

        status, reasons = lab.status(), waits()
        assert sum(each["tasks"] for each in status["waiting"]) == 103
        assert reasons["score"]["waits_for"] == "1 CPU, which other tasks hold"
        assert reasons["large"]["waits_for"] == "the tasks that make its inputs"
        assert "it needs 64 CPUs, and the largest worker" in reasons["say"]["waits_for"]
        assert reasons["say_rarely"]["waits_for"] == "1 CPU, which other tasks hold"
        [worker], [task], [failure] = status["workers"], status["running"], status["failures"]
        assert (worker["busy_cpus"], worker["used_resources"]) == (2, {"gpus": 0.5})
        assert (worker["drivers"], worker["objects"]) == (2, 1) and worker["stored_bytes"] > 8e5
        assert (task["function"], task["driver"]) == ("gate", f"{os.getpid()} on {HOST}")
        assert failure["error"] == "TaskFailed" and "on purpose" in failure["message"]
        shown = lab.run("status").stdout
        assert shown.startswith("1 worker, 2 of 2 CPUs busy, 1 task running, 103 waiting\n")
        assert "gpus 0.5/1" in shown and "2 CPUs, 0.5 GPUs" in shown and "on purpose" in shown

        gate.open()
        assert not any(future.exception() for future in waiting)
        with cluster.options(cpus=2).actor("Holder") as holder:
            holder.submit("ping").result()
            cluster.submit("score", 1.0)
            eventually(lambda: "actors" in waits().get("score", {}).get("waits_for", ""))
            assert lab.status()["running"][0]["state"] == "actor"
        cluster.close(cancel=True)
    eventually(lambda: not waits())


def test_status_watches_workers_come_and_go(lab, tmp_path):
    def latest():
        lines = seen.read_text().split("\n")[:-1]
        return [each["state"] for each in json.loads(lines[-1])["workers"]] if lines else None

    seen = tmp_path / "seen"
    with following(seen, "status", "--watch", "--json", "--cluster", lab.directory):
        eventually(lambda: latest() == ["serving"])
        lab.run("down")
        eventually(lambda: latest() == [])
        lab.up()
        eventually(lambda: latest() == ["serving"])


def test_a_driver_and_the_doctor_hear_that_an_imported_file_was_edited(lab, tmp_path):
    helper = write(tmp_path / "helper.py", "X = 1")
    lab.run("down")
    lab.run("up", "--local", "1", "--module", module(tmp_path / "m.py", "import helper\nreturn 1"))
    helper.touch()
    assert lab.run("call", "answer").stderr == ""
    write(helper, "X = 2")
    assert "helper.py has changed" in lab.run("call", "answer").stderr
    assert re.search(r"PROBLEM  files:\n.*helper.py", lab.run("doctor", status=1).stdout)
    lab.run("reload")
    assert lab.run("call", "answer").stderr == ""


def phases_in(path):
    """By task: each phase's name, start and end."""
    phases, begun = collections.defaultdict(list), None
    for event in json.loads(path.read_text()):
        if event["ph"] == "X":
            name = event["cat"]
            phases[event["args"]["task"]].append((name, event["ts"], event["ts"] + event["dur"]))
        elif event["ph"] == "e":
            assert (event["name"], event["id2"]) == (begun["name"], begun["id2"])
            phases[begun["args"]["task"]].append((event["name"], begun["ts"], event["ts"]))
        begun = event
    return phases


def test_a_timeline_has_each_phase_of_each_task(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLSIGN_CACHE", str(tmp_path / "cache"))
    modules = [WATCHED, BUILD / "lib" / "probe.so", ROOT / "examples/kernels/activations.cpp"]
    path, gate = tmp_path / "timeline.json", Gate(tmp_path)
    with callsign.Cluster.local(modules, cpus=1, timeline=path) as cluster:
        kernel = cluster.submit("nn.softmax", np.ones((1, 4), np.float32)).record()
        cluster.submit("large", cluster.put(np.zeros(100_000))).result()
        cluster.options(retries=1).submit("probe.die", "segv").exception()
        list(cluster.map("probe.add", range(500)))
        cluster.submit("gate", gate.path)
        gate.await_arrival()
        cluster.submit("say", "never")
        cluster.close(cancel=True)
    phases = phases_in(path)
    names = {task: [name for name, _, _ in each] for task, each in phases.items()}
    there = ["transfer arguments", "queued at worker"]
    assert names[1] == ["queued", *there, "compile", "run", "transfer result"]
    # The put took number 2.
    assert names[3] == ["queued", "transfer inputs", *names[5][1:], "fetch result"]
    assert names[4] == ["queued", *there, "run", "failed"] * 2
    assert names[5] == ["queued", *there, "run", "transfer result"]
    assert names[506] == ["queued"] and len(names) == 505
    _, start, end = phases[1][3]
    assert end - start == pytest.approx(1e6 * kernel.kernel_time, abs=1)
    runs = sorted(each[1:] for task in range(5, 505) for each in phases[task] if each[0] == "run")
    for spans in (runs, *([each[1:] for each in task] for task in phases.values())):
        times = [time for span in spans for time in span]
        assert all(a <= b + 0.002 for a, b in zip(times, times[1:], strict=False))


def test_a_timeline_that_cannot_be_written_is_named(tmp_path, capfd):
    with pytest.raises(callsign.BadFile, match="timeline .*absent.*No such file"):
        callsign.Cluster.local(WATCHED, timeline=tmp_path / "absent" / "t.json")
    with callsign.Cluster.local(WATCHED, timeline="/dev/full") as cluster:
        assert cluster.submit("score", 2.0).result() == 2
    assert "the timeline /dev/full is cut short: No space left" in capfd.readouterr().err
