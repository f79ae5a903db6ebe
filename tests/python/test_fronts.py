"""Several metrics, and constraints."""

import csv
import io
import json

import objectives
import optuna
import pytest
from browser import new_page
from support import CALLSIGN, eventually, run

import callsign

SQUARE = {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
METRICS = [{"name": "accuracy", "goal": "maximize"}, {"name": "latency"}]
TRADE = {"function": "trade", "method": "random", "metrics": METRICS, "parameters": SQUARE}
LIMITED = {"constraints": {"memory": {"max": 60}}}


def searched(config, trials, **options):
    study = callsign.Study.create(TRADE | config, trials=trials, seed=2, **options)
    while trial := study.ask():
        study.tell(trial, objectives.trade(**trial.params))
    return study


def by_brute_force(trials):
    losses = {each.number: (-each.values["accuracy"], each.values["latency"]) for each in trials}

    def is_beaten(own):
        return any(a <= own[0] and b <= own[1] and (a, b) != own for a, b in losses.values())

    return sorted((number for number, own in losses.items() if not is_beaten(own)), key=losses.get)


def hypervolume(study):
    """From an accuracy of 0 and a latency of 1. The true front has 2/3."""
    front = [(each.values["accuracy"], each.values["latency"]) for each in reversed(study.front)]
    edges = [0, *(max(accuracy, 0) for accuracy, _ in front)]
    return sum((edges[at + 1] - edges[at]) * max(1 - each[1], 0) for at, each in enumerate(front))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with callsign.Cluster.local([objectives.__file__], cpus=2) as cluster:
        return cluster.sweep(TRADE | LIMITED, tmp_path_factory.mktemp("front"), trials=40, seed=1)


def test_the_front_is_the_feasible_trials_that_none_beats(stored):
    expected = by_brute_force([trial for trial in stored.trials if trial.values["memory"] <= 60])
    for study in (stored, callsign.Study.open(stored.path)):
        assert [trial.number for trial in study.front] == expected
        assert all(each.values == objectives.trade(**each.params) for each in study.trials)
        with pytest.raises(callsign.BadOption, match="`front`"):
            _ = study.best
    assert "on the front" in repr(stored)


def test_the_front_keeps_its_checkpoints(stored):
    kept = {trial.number for trial in stored.trials if stored.checkpoint(trial) is not None}
    assert kept == {trial.number for trial in stored.front}


def test_results_shows_the_front(stored, tmp_path):
    def results(*flags):
        return run([CALLSIGN, "results", stored.path, *flags])

    front = [trial.number for trial in stored.front]
    assert f"the Pareto front has {len(front)} trials" in results().stdout
    assert json.loads(results("--json").stdout)["front"] == front
    rows = list(csv.DictReader(io.StringIO(results("--csv").stdout)))
    assert [int(row["trial"]) for row in rows if row["front"] == "true"] == sorted(front)
    assert all((row["feasible"] == "true") == (float(row["memory"]) <= 60) for row in rows)
    assert "--trial" in results("--checkpoint", tmp_path / "best").stderr


@pytest.mark.parametrize(("method", "least"), [("tpe", 0.56), ("bayes", 0.64)])
def test_a_model_finds_more_of_the_front_than_chance(method, least):
    assert hypervolume(searched({"method": method}, 60)) > least > hypervolume(searched({}, 60))


def test_three_metrics_have_a_front_too():
    study = searched({"method": "bayes", "metrics": [*METRICS, {"name": "memory"}]}, 40)
    assert sum(trial.params["y"] < 0.02 for trial in study.front) > 10


@pytest.mark.parametrize(("method", "least"), [("tpe", 0.5), ("bayes", 0.58)])
def test_the_best_is_within_the_constraints_and_a_model_closes_in_on_them(method, least):
    study = searched({"method": method, "metrics": METRICS[:1], **LIMITED}, 50)
    assert least < study.best.value <= 0.6
    assert study.front == [study.best]


def test_with_no_feasible_trial_there_is_no_best():
    study = searched(
        {"metrics": METRICS[:1], "constraints": {"memory": {"min": 101}}, "method": "bayes"}, 15
    )
    assert (study.best, study.front) == (None, [])


@pytest.mark.parametrize("kind", ["TPESampler", "NSGAIISampler"])
def test_optunas_samplers_take_several_metrics_and_resume(kind, tmp_path):
    for trials in (15, 30):
        sampler = getattr(optuna.samplers, kind)(seed=0)
        with searched(LIMITED, trials, sampler=sampler, study=tmp_path) as study:
            feasible = [trial for trial in study.trials if trial.values["memory"] <= 60]
            assert [trial.number for trial in study.front] == by_brute_force(feasible)


def test_with_repeats_the_front_is_of_means():
    config = {"method": "grid", "repeats": 2, "parameters": {"x": {"values": [0, 1]}}}
    study = callsign.Study.create(TRADE | config)
    for result in [(9, 1), (1, 9), (6, 4), (6, 4)]:
        study.tell(study.ask(), result)
    assert [(trial.params, trial.values) for trial in study.front] == [
        ({"x": 1}, {"accuracy": 6, "latency": 4})
    ]


def test_a_result_that_lacks_a_metric_fails_its_trial():
    study = callsign.Study.create(TRADE)
    for result in ({"accuracy": 1}, 0.5, (1, 2, 3), {"accuracy": 1, "latency": float("nan")}):
        study.tell(study.ask(), result)
    problems = ['no metric "latency"', 'no metric "latency"', "3 items", "latency is nan"]
    assert all(
        problem in trial.error for problem, trial in zip(problems, study.trials, strict=True)
    )


def test_a_study_refuses_other_metrics_and_takes_other_limits(tmp_path):
    searched(LIMITED, 9, study=tmp_path).close()
    with pytest.raises(callsign.BadFile, match="the metric was"):
        searched({"metrics": METRICS[::-1], **LIMITED}, 9, study=tmp_path)
    looser = searched({"constraints": {"memory": {"max": 100}}}, 9, study=tmp_path)
    assert [trial.number for trial in looser.front] == by_brute_force(looser.trials)


def test_a_study_goes_on_once_a_misspelt_constraint_is_mended(tmp_path):
    with searched({"constraints": {"memry": {"max": 60}}}, 3, study=tmp_path) as study:
        assert all('no "memry", which has a constraint' in each.error for each in study.trials)
    with searched(LIMITED, 3, study=tmp_path, retry_failed=True) as study:
        assert [each.state for each in study.trials] == ["complete"] * 3


def test_the_page_plots_the_front(stored, tmp_path):
    run([CALLSIGN, "results", stored.path, "--html", tmp_path / "page.html"])
    with new_page(tmp_path / "profile") as page:
        page.open((tmp_path / "page.html").as_uri())
        assert eventually(lambda: page.texts("h2"))[0] == "Pareto front"
        dots = page.texts("section:first-of-type circle.best")
        assert not page.errors()
    assert [dot.split(":")[0] for dot in dots] == [f"trial {each.number}" for each in stored.front]
