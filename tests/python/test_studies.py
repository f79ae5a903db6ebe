"""What a study survives, and the forms in which it is shown."""

import csv
import os
import pty
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys

import pytest
import trials
from browser import new_page
from support import CALLSIGN, PATIENCE, children_of, eventually, run, write

import callsign

SWEEP = """
    function: train
    inputs: {journal: journal, gate: gate}
    method: tpe
    metric: {name: loss}
    seed: 5
    parameters: {x: {min: 0.0, max: 1}}
    early_terminate: {type: median}
"""
NASTY = ["</script><img src=x onerror=alert(1)>", "=1+1", "-2+3", '@a,"b"\n', "<!--<script>"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "sweep.yaml", SWEEP)
    shutil.copy(trials.__file__, tmp_path)


def sweep(study, count, *more):
    python = ["--python", sys.executable, "--module", "trials.py", "--cpus", "1"]
    return [
        CALLSIGN,
        "sweep",
        "sweep.yaml",
        *python,
        "--study",
        study,
        "--trials",
        str(count),
        *more,
    ]


def start(command):
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def outcomes(study):
    return [
        (each.params, each.state, each.value, each.seed)
        for each in callsign.Study.open(study).trials
    ]


def held_at_the_gate(tmp_path, prefix=()):
    (tmp_path / "gate").touch()
    process = start([*prefix, *sweep("s", 2)])
    eventually(lambda: '"2": {' in run([CALLSIGN, "results", "s", "--json"]).stdout)
    return process


def test_kills_at_any_moment_lose_nothing_and_change_nothing(tmp_path):
    assert run(sweep("whole", 60)).returncode == 0
    dice, finished, kills, study = random.Random(0), set(), 0, tmp_path / "0"
    while len(finished) < 60:
        (tmp_path / "journal").write_text("")
        finished_before = set(finished)
        with start(sweep(study, 60)) as process:
            # Lines come in bursts, so this lands anywhere in a trial or a commit.
            wanted = dice.randint(1, 30)
            eventually(lambda p=process, w=wanted: p.poll() is not None or len(journal()) >= w)
            process.kill()
            shown = {int(each) for each in re.findall(r"\] trial (\d+)", process.stderr.read())}
        assert not finished_before & {int(line.split()[0]) for line in journal()}
        finished = {each.number for each in callsign.Study.open(study).trials if each.value}
        assert finished >= finished_before | shown
        kills += 1
        study = study.rename(tmp_path / str(kills))
    assert kills > 2
    assert outcomes(study) == outcomes("whole")


def journal():
    with open("journal") as lines:
        return lines.readlines()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_second_writer_is_refused_and_an_interrupted_trial_continues(tmp_path, ending):
    with held_at_the_gate(tmp_path) as first:
        second = run(sweep("s", 2))
        eventually(lambda: callsign.load("s/checkpoints/0.safetensors")["step"] == 2)
        first.send_signal(ending)
        first.communicate()
    assert first.returncode == -ending
    assert second.returncode == 2 and f"process {first.pid} on" in second.stderr
    assert outcomes("s")[0][1] == "pending"
    (tmp_path / "gate").unlink()
    assert run(sweep("s", 1)).returncode == 0
    assert [line.split()[1] for line in journal()] == ["1", "2", "3", "4"]
    with sqlite3.connect("s/snapshot.db") as database:
        assert database.execute("PRAGMA journal_mode").fetchone() != ("wal",)
        assert database.execute("SELECT state, attempts FROM trials").fetchall() == [
            ("complete", 2)
        ]


def test_a_silent_writer_on_another_host_is_replaced_and_then_harms_nothing(tmp_path):
    host = ["unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if run([*host, "true"]).returncode != 0:
        pytest.skip("namespaces can't be made")
    with held_at_the_gate(tmp_path, [*host, "sh", "-c", 'hostname far; exec "$@"', "-"]) as far:
        try:
            assert "being written by process 1 on far" in run(sweep("s", 2)).stderr
            (driver,) = children_of(far.pid)
            os.kill(driver, signal.SIGSTOP)
            (tmp_path / "gate").unlink()
            assert run(sweep("s", 5)).returncode == 0
            after = outcomes("s")
            os.kill(driver, signal.SIGCONT)
            assert far.wait(PATIENCE) != 0 and "taken over" in far.stderr.read()
        finally:
            far.kill()
    assert len(after) == 5
    assert run(sweep("s", 5)).returncode == 0 and outcomes("s") == after


def test_a_changed_function_input_or_metric_is_pointed_out(tmp_path):
    assert run(sweep("s", 2)).returncode == 0
    with open("trials.py", "a") as source:
        source.write("EDITED = True\n")
    write(tmp_path / "sweep.yaml", SWEEP.replace("gate: gate", "gate: other"))
    refused = run(sweep("s", 4))
    assert refused.returncode == 2 and len(outcomes("s")) == 2
    assert "code has changed" in refused.stderr and "input gate has changed" in refused.stderr
    assert run(sweep("s", 4, "--accept-changes")).returncode == 0
    rows = csv.DictReader(run([CALLSIGN, "results", "s", "--csv"]).stdout.splitlines())
    assert len({row["build"] for row in rows}) == 2
    write(tmp_path / "sweep.yaml", SWEEP.replace("name: loss", "name: loss, goal: maximize"))
    assert "was loss to minimize" in run(sweep("s", 6, "--accept-changes")).stderr


def test_what_is_no_study_or_a_newer_one_is_refused(tmp_path):
    with pytest.raises(callsign.BadFile, match="no study in"):
        callsign.Study.open(tmp_path)
    write(tmp_path / "mine" / "checkpoints" / "0.safetensors", "precious")
    assert "would write over its checkpoints" in run(sweep("mine", 1)).stderr
    run(sweep("s", 1))
    for name in ("study.db", "snapshot.db"):
        sqlite3.connect(tmp_path / "s" / name).execute("PRAGMA user_version = 4").connection.close()
    for command in (sweep("s", 2), [CALLSIGN, "results", "s"]):
        assert "upgrade Callsign" in run(command).stderr


def test_a_terminal_gets_one_changing_line():
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        sweep("s", 40), stdout=subprocess.DEVNULL, stderr=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        while not re.search(rb"40/40 trials, 0 running, best \d", shown):
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"\r\x1b[K" in shown and shown.count(b"\n") < 20


@pytest.fixture
def nasty_study():
    parameters = {"x": {"min": -1.0, "max": 1.0}, "idle": {"min": 0.0, "max": 1.0}}
    parameters[NASTY[1]] = {"values": NASTY}
    config = {"method": "random", "metric": {"name": NASTY[0]}, "parameters": parameters}
    with callsign.Study.create(config, "s", trials=60, seed=0) as study:
        while trial := study.ask():
            for step in range(3):
                study.report(trial, step, **{NASTY[0]: trial.params["x"] / (step + 1)})
            study.tell(trial, {NASTY[0]: trial.params["x"]} if trial.number else OSError(NASTY[0]))
    return study


def test_text_stays_text_in_csv(nasty_study):
    header, *rows = csv.reader(run([CALLSIGN, "results", "s", "--csv"]).stdout.splitlines(True))
    assert header[:5] == ["trial", "x", "idle", "'=1+1", NASTY[0]]
    assert {row[3] for row in rows} == {NASTY[0], "'=1+1", "'-2+3", "'" + NASTY[3], NASTY[4]}
    assert [float(row[1]) for row in rows] == [each.params["x"] for each in nasty_study.trials]


def test_the_page_draws_sorts_and_keeps_text_as_text(nasty_study, tmp_path):
    assert run([CALLSIGN, "results", "s", "--html", "page.html"]).returncode == 0
    look = """{
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((node) => node.textContent);
        all("th")[1].click();
        ({
          sections: texts("h2"), heads: texts("th"), cells: texts("td"), images: all("img").length,
          order: texts("td:first-child"), importance: texts("section:nth-of-type(4) text"),
          lines: all("section").map((each) => each.querySelectorAll("polyline").length),
          broken: document.querySelector("main").innerHTML.includes("NaN")});
        }"""
    with new_page(tmp_path / "profile") as page:
        page.open((tmp_path / "page.html").as_uri())
        eventually(lambda: page.texts("h2"))
        seen = page.value(look)
    assert len(seen["sections"]) == 5 and seen["lines"] == [1, 60, 59, 0, 0]
    assert not seen["images"] and not seen["broken"]
    assert NASTY[0] in seen["heads"] and set(NASTY) <= set(seen["cells"])
    by_x = sorted(nasty_study.trials, key=lambda each: each.params["x"])
    assert seen["order"] == [str(each.number) for each in by_x]
    assert seen["importance"][0] == "x" and int(seen["importance"][1][:-1]) > 80
