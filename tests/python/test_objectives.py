"""Optuna's objectives under our samplers, and the settings that its users reach for."""

import itertools
import json
import math
import sys

import objectives
import optuna
import pytest
from support import CALLSIGN, await_text, run, write

import callsign

SQUARE = {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
TRADE = {"function": "trade", "method": "random", "parameters": SQUARE}


@pytest.fixture(scope="module")
def cluster():
    with callsign.Cluster.local([objectives.__file__], cpus=2) as opened:
        yield opened


def sweep(cluster, function, trials=None, study=None, sampler=None, **settings):
    config = {"method": "tpe", "seed": 1, **settings}
    return cluster.sweep(config, study, function=function, trials=trials, sampler=sampler)


def replayed(objective, trial):
    return objective(optuna.trial.FixedTrial(trial.params))


@pytest.mark.parametrize("method", ["random", "sobol", "tpe", "bayes", "optuna"])
def test_an_objective_with_branches_runs_unchanged(cluster, method):
    sampler = optuna.samplers.TPESampler(seed=0) if method == "optuna" else None
    study = sweep(
        cluster,
        objectives.branches,
        60,
        None,
        sampler,
        method=method.replace("optuna", "random"),
        max_concurrent=1,
    )
    for trial in study.trials:
        fixed = optuna.trial.FixedTrial(trial.params)
        assert trial.value == objectives.branches(fixed)
        assert (trial.params, trial.user_attrs) == (fixed.params, fixed.user_attrs)
    assert {trial.params["kind"] for trial in study.trials} == {"line", "bowl"}
    assert study.best.value < {"bayes": 0.05, "tpe": 0.5, "optuna": 0.5}.get(method, 1.1)


def test_a_grid_finds_every_leaf_once(cluster):
    study = sweep(cluster, objectives.small, method="grid", max_concurrent=1)
    assert sorted(trial.value for trial in study.trials) == [0, math.sin(1), math.sin(2), 3, 6]
    assert {"bend": "sin", "shape": (1, 2)} in [trial.params for trial in study.trials]
    with pytest.raises(callsign.BadOption, match="continuous range of low"):
        sweep(cluster, objectives.triangle, method="grid")


def test_a_range_may_depend_on_another_value(cluster):
    study = sweep(cluster, objectives.triangle, 40, method="bayes", metric={"goal": "maximize"})
    assert all(trial.value == replayed(objectives.triangle, trial) >= 0 for trial in study.trials)
    assert study.best.value > 0.9


def test_should_prune_follows_early_terminate_and_what_is_set_after_it_is_kept(cluster):
    stopping = {"type": "hyperband", "min_iter": 2}
    study = sweep(cluster, objectives.pruning, 20, method="random", early_terminate=stopping)
    assert {trial.state for trial in study.trials} == {"complete", "pruned"}
    for trial in study.trials:
        if trial.state == "pruned":
            step = trial.user_attrs["stopped_at"]
            assert (max(trial.reports), trial.value) == (step, trial.params["x"] + 1 / (step + 1))
    assert {trial.state for trial in sweep(cluster, objectives.pruning, 8).trials} == {"complete"}


def test_an_objective_may_prune_itself(cluster):
    for trial in sweep(cluster, objectives.giving_up, 30, method="sobol").trials:
        assert trial.state == ("pruned" if trial.params["x"] > 0.5 else "complete")


def test_stopping_the_sweep_is_not_a_pruning_and_the_trial_resumes_as_it_was(cluster, tmp_path):
    config = {"function": "holding", "method": "tpe", "inputs": {"folder": str(tmp_path)}}
    study = cluster.sweep(config, tmp_path / "s", trials=1, wait=False)
    x = float(await_text(tmp_path / "arrived"))
    study.close()
    assert (study.trials[0].state, study.trials[0].params) == ("pending", {"x": x})
    (tmp_path / "open").touch()
    assert cluster.sweep(config, tmp_path / "s", trials=1).best.value == x


def test_a_resumed_objective_goes_on_as_an_unbroken_one(cluster, tmp_path):
    settings = {"method": "bayes", "max_concurrent": 1}
    whole = sweep(cluster, objectives.branches, 25, **settings)
    for trials in (3, 14, 25):
        sweep(cluster, objectives.branches, trials, tmp_path, **settings)
    stored = callsign.Study.open(tmp_path)
    assert [each.params for each in stored.trials] == [each.params for each in whole.trials]
    assert [each.user_attrs for each in stored.trials] == [each.user_attrs for each in whole.trials]
    assert {"kind", "slope", "rate", "value"} <= set(stored.to_dataframe().columns)


def test_an_objective_may_return_several_metrics(cluster):
    metrics = [{"name": "gain", "goal": "maximize"}, {"name": "cost"}]
    study = sweep(cluster, objectives.two_goals, 20, metrics=metrics)
    for trial in study.front:
        assert tuple(trial.values[name] for name in ("gain", "cost")) == replayed(
            objectives.two_goals, trial
        )
    assert len(study.front) > 2


def test_the_command_sweeps_an_objective(tmp_path):
    file = write(tmp_path / "s.yaml", "function: giving_up\nmethod: tpe\nrun_cap: 12")
    done = run(
        [
            CALLSIGN,
            "sweep",
            file,
            "--module",
            objectives.__file__,
            "--python",
            sys.executable,
            "--json",
        ]
    )
    best = json.loads(done.stdout)["best"]
    assert best["value"] == best["params"]["x"]
    assert "no parameters" in run([CALLSIGN, "sweep", file, "--dry-run"]).stderr


def test_a_plain_function_still_needs_parameters(cluster):
    with pytest.raises(callsign.BadOption, match="the sweep has no parameters"):
        sweep(cluster, objectives.trade)
    with pytest.raises(callsign.BadOption, match="the sweep has no parameters"):
        callsign.Study.create({"method": "random"}).ask()


def test_start_with_comes_first_once_and_the_rest_is_sampled(cluster, tmp_path):
    starts = [{"x": 1, "y": 0.25}, {"y": 0.5}]
    first = cluster.sweep(TRADE | {"start_with": starts}, tmp_path, trials=3).trials
    assert (repr(first[0].params), first[1].params["y"]) == ("{'x': 1.0, 'y': 0.25}", 0.5)
    later = cluster.sweep(
        TRADE | {"start_with": [*starts, {"x": 0.125}]}, tmp_path, trials=5
    ).trials
    assert [trial.params["x"] in (1, 0.125) for trial in later] == [True, False, False, True, False]

    given = {"kind": "bowl", "layers": 2, "width0": 16, "rate": 0.001}
    assert sweep(cluster, objectives.branches, 1, start_with=[given]).best.value == 0

    listed = {"x": {"values": [0, 0.5, 1]}, "y": {"values": [0, 1]}}
    grid = cluster.sweep(
        TRADE | {"method": "grid", "parameters": listed, "start_with": [{"x": 0.5}]}
    )
    points = [tuple(trial.params.values()) for trial in grid.trials]
    assert (points[0], sorted(points)) == ((0.5, 0), list(itertools.product([0, 0.5, 1], [0, 1])))


def test_an_objective_that_cannot_use_start_with_as_given_gets_a_notice(cluster, capfd):
    given = {"kind": "bowl", "layers": 1, "rate": 5.0, "widht0": 16}
    assert sweep(cluster, objectives.branches, 1, start_with=[given]).best.params["rate"] == 5
    notices = [line for line in capfd.readouterr().err.splitlines() if "start_with" in line]
    assert len(notices) == 2
    assert "rate the value 5, outside its range" in notices[0]
    assert "widht0, which trial 0 never asked for; did you mean width0" in notices[1]


def test_an_attribute_that_is_a_list_has_a_column(cluster):
    study = sweep(cluster, objectives.branches, 1, start_with=[{"kind": "bowl"}])
    assert list(study.to_dataframe()["widths"]) == [str(study.best.user_attrs["widths"])]


def test_max_concurrent_bounds_the_trials_that_run_at_once(cluster, tmp_path):
    config = {"method": "random", "parameters": {"x": SQUARE["x"]}, "max_concurrent": 1}
    study = cluster.sweep(
        config | {"inputs": {"folder": str(tmp_path)}}, function="crowd", trials=6
    )
    assert [trial.result for trial in study.trials] == [1] * 6


def test_time_cap_ends_a_sweep_that_has_no_other_end(cluster):
    study = cluster.sweep(TRADE | {"time_cap": "0.5s"})
    assert {trial.state for trial in study.trials} == {"complete"}


def test_on_trial_sees_each_trial_and_its_exception_stops_the_sweep(cluster, tmp_path):
    seen = []
    study = cluster.sweep(
        TRADE, trials=9, on_trial=lambda trial: seen.append((trial, trial.result))
    )
    assert sorted(seen, key=lambda each: each[0].number) == [(t, t.result) for t in study.trials]

    def enough(trial):
        raise KeyError("enough")

    with pytest.raises(KeyError, match="enough"):
        cluster.sweep(TRADE, tmp_path, on_trial=enough)
    assert (
        {"complete"}
        <= {trial.state for trial in callsign.Study.open(tmp_path).trials}
        <= {"complete", "pending"}
    )


def test_learning_curves_are_a_dataframe(cluster):
    study = sweep(cluster, objectives.pruning, 3)
    curves = study.to_dataframe(reports=True)
    assert (list(curves.columns), len(curves)) == (["trial", "step", "value", "x"], 24)
    assert (curves["value"] == curves["x"] + 1 / (curves["step"] + 1)).all()
    assert list(cluster.sweep(TRADE, trials=1).to_dataframe(reports=True)) == ["trial", "step"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("time_cap: 2 weeks", "time_cap must be a time"),
        ("time_cap: -1", "time_cap must be a time"),
        ("max_concurrent: 0", "max_concurrent must be"),
        ("start_with: {x: 1}", "must be a list"),
        ("start_with: [{z: 1}]", "names z, which is not a parameter"),
        ("start_with: [{x: 7}]", "the value 7"),
        ("start_with: [{x: big}]", "x must be a number"),
        ("metrics: [{name: a}]", "not both"),
        ("constraints: {memory: 512}", "memory: {max: ...}"),
        ("constraints: {memory: {most: 1}}", "unknown key most"),
        ("constraints: {memory: {min: 2, max: 1}}", "above its max"),
        ("constraints: [memory]", "write constraints like"),
        ("n_jobs: 4", "here that is max_concurrent"),
        ("population: 4", "goes with method pbt"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, line, problem):
    settings = f"method: tpe\nmetric: {{name: a}}\n{line}\nparameters: {{x: {{min: 0.0, max: 1}}}}"
    with pytest.raises(callsign.BadFile) as raised:
        callsign.Study.create(write(tmp_path / "s.yaml", settings))
    assert "s.yaml:3: " in str(raised.value)
    assert problem in str(raised.value)
