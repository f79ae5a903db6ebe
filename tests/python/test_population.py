"""Population training."""

import itertools
import json
import re
import subprocess
import sys

import objectives
import pytest
from browser import new_page
from support import CALLSIGN, eventually, run, write

import callsign

PBT = {
    "function": "descend",
    "method": "pbt",
    "population": 4,
    "interval": 2,
    "seed": 3,
    "metric": {"name": "loss"},
    "parameters": {"rate": {"min": 0.01, "max": 0.9}, "width": {"min": 1, "max": 1000}},
    "perturb": ["rate"],
}
PROGRAM = """
    import argparse, json, math, os, pathlib, time
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float)
    rate = parser.parse_args().rate
    saved = pathlib.Path(os.environ["CALLSIGN_CHECKPOINT_DIR"], "rates.json")
    rates = json.loads(saved.read_text()) if saved.exists() else []
    while len(rates) < 3:
        rates.append(rate)
        print(json.dumps({"loss": math.prod(1 - each / 2 for each in rates)}))
        saved.write_text(json.dumps(rates))
        time.sleep(0.8)
"""


@pytest.fixture(scope="module")
def cluster():
    with callsign.Cluster.local([objectives.__file__], cpus=2) as opened:
        yield opened


def schedule_of(trials, trial):
    before = [] if trial.parent is None else schedule_of(trials, trials[trial.parent])
    return before + [trial.params["rate"]] * len(trial.reports)


def check_lineages(study, epochs=12):
    """Each trial has gone on from just where its parent ended."""
    trials = study.trials
    for trial in (each for each in trials if each.state == "complete"):
        schedule = schedule_of(trials, trial)
        assert trial.value == objectives.loss_of(schedule)
        assert (
            list(trial.reports) == list(range(len(schedule)))[len(schedule) - len(trial.reports) :]
        )
    assert study.best_checkpoint() == schedule_of(trials, study.best)
    assert len(study.best_checkpoint()) == epochs


@pytest.mark.parametrize("at_once", [1, 2])
def test_poor_members_take_over_better_checkpoints_and_no_epoch_is_wasted(
    cluster, tmp_path, at_once
):
    log = tmp_path / "log"
    study = cluster.sweep(PBT | {"inputs": {"log": str(log)}, "max_concurrent": at_once})
    check_lineages(study)
    trials, members = study.trials, list(study.to_dataframe()["member"])
    moved = [t for t in trials if t.parent is not None and members[t.parent] != members[t.number]]
    assert any(trial.params["rate"] != trials[trial.parent].params["rate"] for trial in moved)
    assert all(trial.params["width"] == trials[trial.parent].params["width"] for trial in moved)
    assert len(log.read_text().split()) == sum(len(trial.reports) for trial in trials)
    assert sum(trial.result is not None for trial in trials) == 4
    assert len(list((study.path / "checkpoints").iterdir())) <= 6


def test_no_member_waits_for_another(cluster, tmp_path):
    gate = tmp_path / "open"
    study = cluster.sweep(PBT | {"inputs": {"gate": str(gate), "held": 0}}, wait=False)
    eventually(lambda: any(trial.result is not None for trial in study.trials))
    assert study.trials[0].state == "running"
    gate.touch()
    check_lineages(study.wait())


def test_a_member_that_diverges_is_replaced(cluster):
    study = cluster.sweep(
        PBT | {"parameters": {"rate": {"min": 0.5, "max": 1.0}}, "start_with": [{"rate": 1}]}
    )
    assert study.trials[0].state == "failed"
    assert (
        sum(trial.state == "complete" and trial.result is not None for trial in study.trials) == 4
    )
    check_lineages(study)


def test_a_function_that_never_restores_stops_the_sweep(cluster):
    with pytest.raises(callsign.BadOption, match=r"without calling restore\(\)"):
        cluster.sweep(PBT | {"function": "forgetful"})


def test_a_member_that_overruns_its_interval_falls_back_in_step(cluster):
    trials = cluster.sweep(PBT | {"function": "overrun", "start_with": [{"rate": 0.01}]}).trials
    assert list(trials[0].reports) == [0, 1, 2]
    assert {tuple(each.reports) for each in trials if each.parent == 0} == {(3,)}
    assert all(max(each.reports) % 2 == 1 for each in trials[1:] if each.reports)


def test_it_survives_a_kill(tmp_path):
    gate = tmp_path / "open"
    file = write(tmp_path / "s.json", json.dumps(PBT | {"inputs": {"gate": str(gate)}}))
    sweep = [CALLSIGN, "sweep", file, "--module", objectives.__file__, "--python", sys.executable]
    sweep += ["--study", tmp_path / "s", "--cpus", "2"]
    with subprocess.Popen(sweep, stderr=subprocess.PIPE, text=True) as first:
        ended = (line for line in first.stderr if "] trial" in line)
        assert len(list(itertools.islice(ended, 6))) == 6
        first.kill()
    gate.touch()
    assert run(sweep).returncode == 0
    check_lineages(callsign.Study.open(tmp_path / "s"))


def test_a_program_is_continued_from_its_folder(tmp_path):
    write(tmp_path / "train.py", PROGRAM)
    settings = {**PBT, "program": "train.py", "population": 2, "interval": 1, "function": None}
    settings["parameters"] = {"rate": PBT["parameters"]["rate"]}
    file = write(tmp_path / "s.json", json.dumps(settings))
    done = run(
        [
            CALLSIGN,
            "sweep",
            file,
            "--study",
            tmp_path / "s",
            "--cpus",
            "2",
            "--python",
            sys.executable,
        ]
    )
    assert done.returncode == 0, done.stderr
    study = callsign.Study.open(tmp_path / "s")
    run([CALLSIGN, "results", study.path, "--checkpoint", tmp_path / "best"])
    rates = json.loads((tmp_path / "best" / "rates.json").read_text())
    assert (len(rates), study.best.value) == (3, objectives.loss_of(rates))
    assert any(trial.parent is not None and trial.reports for trial in study.trials)


def test_the_page_shows_the_winners_lineage_and_schedule(cluster, tmp_path):
    study = cluster.sweep(PBT | {"max_concurrent": 1})
    run([CALLSIGN, "results", study.path, "--html", tmp_path / "page.html"])
    changes = itertools.groupby(enumerate(study.best_checkpoint()), lambda each: each[1])
    printed = re.findall(r"from step (\d+): rate=", run([CALLSIGN, "results", study.path]).stdout)
    assert [int(step) for step in printed] == [next(steps)[0] for _, steps in changes]
    with new_page(tmp_path / "profile") as page:
        page.open((tmp_path / "page.html").as_uri())
        assert {"Lineage", "Schedule of rate"} <= set(eventually(lambda: page.texts("h2")))
        steps = page.texts("section:nth-of-type(3) td:first-child")
        assert not page.errors()
    stretches = [range(int(first), int(last) + 1) for first, _, last in map(str.split, steps)]
    assert [step for stretch in stretches for step in stretch] == list(range(12))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"population": 1}, "at least 2"),
        ({"interval": 0}, "interval must be"),
        ({"perturb": ["rat"]}, "did you mean rate"),
        ({"repeats": 2}, "can't go with method pbt"),
        ({"metric": None}, "needs a metric"),
    ],
)
def test_mistakes_are_refused(cluster, change, problem):
    with pytest.raises(callsign.BadOption, match=problem):
        cluster.sweep(PBT | change)
