"""Searches, from Python."""

import concurrent.futures
import math

import numpy as np
import optuna
import pytest
import scipy.stats
import trials
from support import eventually, python

import callsign

LINE = {"metric": {"name": "loss"}, "parameters": {"x": {"min": 0.0, "max": 1.0}}}
LOG = scipy.stats.loguniform


@pytest.fixture(scope="module")
def cluster():
    with callsign.Cluster.local(trials.__file__, workers=2, cpus=1) as opened:
        yield opened


def draws(settings, count=2000):
    config = {"method": "random", "parameters": {"a": settings}}
    study = callsign.Study.create(config, trials=count, seed=0)
    return [trial.params["a"] for trial in iter(study.ask, None)]


@pytest.mark.parametrize(
    ("name", "settings", "law"),
    [
        ("uniform", {"min": -1, "max": 3}, scipy.stats.uniform(-1, 4)),
        ("log_uniform", {"min": -2, "max": 3}, LOG(math.exp(-2), math.exp(3))),
        ("log_uniform_values", {"min": "1e-2", "max": 9}, LOG(0.01, 9)),
        ("inv_log_uniform", {"min": -2, "max": 3}, LOG(math.exp(-3), math.exp(2))),
        ("inv_log_uniform_values", {"min": 0.01, "max": 9}, LOG(0.01, 9)),
        ("normal", {"mu": 2, "sigma": 3}, scipy.stats.norm(2, 3)),
        ("log_normal", {"mu": 1, "sigma": 0.5}, scipy.stats.lognorm(0.5, scale=math.e)),
        ("beta", {"a": 2, "b": 5}, scipy.stats.beta(2, 5)),
    ],
)
def test_each_distribution_has_its_law_and_q_rounds_it(name, settings, law):
    plain = draws({"distribution": name, **settings})
    assert scipy.stats.kstest(plain, law.cdf).pvalue > 0.01
    for q in () if name.startswith("inv") else (2, 0.25):
        rounded = draws({"distribution": "q_" + name, "q": q, **settings})
        assert rounded == [round(each / q) * q for each in plain]
        assert {type(each) for each in rounded} == {type(q)}


def test_the_discrete_distributions():
    assert draws({"distribution": "constant", "value": (1, "a")}, 2) == [(1, "a")] * 2
    assert set(draws({"min": 1, "max": 3})) == {1, 2, 3}
    assert set(draws({"values": np.array([0.5, 2])})) == {0.5, 2}
    weighted = draws({"values": ["a", "b", "c"], "probabilities": [0.9, 0.1, 0]})
    assert 150 < weighted.count("b") < 250 and "c" not in weighted


def test_a_sweep_finds_the_best_and_resumes_with_more_trials(cluster, tmp_path):
    config = {**LINE, "method": "tpe", "function": trials.bowl, "run_cap": 30}
    first = cluster.sweep(config, study=tmp_path)
    second = cluster.sweep(config, study=tmp_path, trials=60)
    assert second.trials[:30] == first.trials
    assert [trial.number for trial in second.trials] == list(range(60))
    assert second.best.value == min(trial.value for trial in second.trials) < 1e-3
    assert callsign.Study.open(tmp_path).best == second.best


def test_a_bad_trial_costs_one_trial_and_keeps_its_error_and_its_own_log(cluster):
    moods = {"mood": {"values": ["fine", "odd", "crash", "nan", "good"]}}
    config = {**LINE, "method": "grid", "parameters": moods}
    fine, odd, crash, nan, last = cluster.sweep(config, function="moody").trials
    assert (fine.state, last.state, fine.error) == ("complete", "complete", None)
    assert "KeyError: 'odd'" in odd.error and odd.log == "feeling odd"
    assert "SIGABRT" in crash.error and crash.log.startswith("feeling crash")
    assert (nan.state, nan.value, nan.log) == ("failed", None, "feeling nan")
    assert odd.record.worker in {worker.id for worker in cluster.workers()}
    assert odd.record.kernel is None


def test_a_sweep_whose_first_trials_all_fail_stops_and_a_mended_one_starts_anew(cluster, tmp_path):
    config = {"method": "random", "function": "moody", "parameters": {"mood": {"value": "odd"}}}
    with pytest.raises(callsign.TaskFailed, match="(?s)all failed.*KeyError.*feeling odd"):
        cluster.sweep(config, tmp_path, trials=1000)
    assert 10 <= len(callsign.Study.open(tmp_path).trials) <= 12
    config["parameters"] = {"mood": {"value": "fine"}}
    assert [each.state for each in cluster.sweep(config, tmp_path, trials=2).trials] == [
        "complete"
    ] * 2


def test_a_retry_continues_from_its_checkpoint_and_replaces_the_steps_it_repeats(cluster, tmp_path):
    journal = tmp_path / "journal"
    config = {**LINE, "method": "random", "inputs": {"journal": str(journal), "die_at": 3}}
    (trial,) = cluster.sweep(config, function="train", trials=1).trials
    assert journal.read_text().splitlines() == [
        f"0 {step} {trial.seed}" for step in (1, 2, 3, 3, 4)
    ]
    assert [report["attempt"] for report in trial.reports.values()] == [0, 0, 1, 1]
    assert (callsign.context().trial, cluster.submit("train", 0.5).result()) == (
        None,
        {"loss": 0.2},
    )


def test_pruned_trials_stop_and_only_the_best_checkpoints_stay(cluster, tmp_path):
    config = {**LINE, "method": "sobol", "early_terminate": {"type": "hyperband", "min_iter": 1}}
    config["inputs"] = {"journal": str(tmp_path / "journal")}
    study = cluster.sweep(config, tmp_path / "s", function="train", trials=32)
    pruned = [trial for trial in study.trials if trial.state == "pruned"]
    steps = [line.split()[0] for line in (tmp_path / "journal").read_text().splitlines()]
    assert len(pruned) > 8
    assert all(steps.count(str(trial.number)) <= len(trial.reports) + 1 for trial in pruned)
    assert study.best_checkpoint() == {"step": 4, "x": study.best.params["x"]}
    assert len(list((tmp_path / "s" / "checkpoints").iterdir())) == 5


def test_a_scan_with_repeats_keeps_every_result_and_gives_means(cluster, tmp_path):
    config = {"method": "grid", "repeats": 4, "parameters": {"size": {"values": [1, 100_000]}}}
    cluster.sweep(config, tmp_path, function="measure")
    study = callsign.Study.open(tmp_path)
    assert study.best is None
    assert len({trial.seed for trial in study.trials}) == 8
    assert all(trial.result["seed"] == trial.seed for trial in study.trials)
    assert np.array_equal(study.trials[7].result["inner"]["table"], np.arange(100_000))
    frame = study.to_dataframe()
    assert list(frame["point"]) == [0] * 4 + [1] * 4
    by_point = frame.groupby("point")["odd"]
    assert np.allclose(frame["odd_mean"], by_point.transform("mean"))
    assert np.allclose(frame["odd_stderr"], by_point.transform("sem"))


def test_a_sweep_in_the_background_can_be_read_and_stopped(cluster, tmp_path):
    (gate := tmp_path / "gate").touch()
    config = {**LINE, "method": "random", "function": "train", "inputs": {"gate": str(gate)}}
    study = cluster.sweep(config, tmp_path / "s", trials=3, wait=False)
    with pytest.raises(concurrent.futures.TimeoutError):
        study.wait(0)

    def seen():
        return [
            (each.state, len(each.reports)) for each in callsign.Study.open(tmp_path / "s").trials
        ]

    eventually(lambda: seen() == [("running", 2)] * 2)
    study.close()
    assert study.done() and seen() == [("pending", 2)] * 2
    gate.unlink()
    resumed = cluster.sweep(config, tmp_path / "s", trials=3, wait=False).wait()
    assert [each.record.attempts for each in resumed.trials] == [2, 2, 1]
    with pytest.raises(callsign.SignatureMismatch, match="no parameter y"):
        cluster.sweep({**config, "parameters": {"y": {"value": 1}}}, wait=False)


def test_a_program_can_end_while_its_sweep_runs(tmp_path):
    program = f"""if True:
        import callsign, optuna
        cluster = callsign.Cluster.local({trials.__file__!r})
        sampler = optuna.samplers.RandomSampler()
        study = cluster.sweep({LINE}, "s", function="bowl", sampler=sampler, wait=False)
        while not study.best: pass"""
    ended = python("-c", program, cwd=tmp_path)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert callsign.Study.open(tmp_path / "s").best


def test_an_optuna_sampler_drives_the_trials_and_hears_of_those_before_a_resume(cluster, tmp_path):
    class Listener(optuna.samplers.TPESampler):
        def before_trial(self, study, trial):
            self.known = [each.value for each in study.trials if each.value is not None]

    parameters = {
        **LINE["parameters"],
        "shape": {"values": [[1], [2, 3]]},
        "depth": {"min": 1, "max": 3, "when": {"shape": [1]}},
        "bias": {"distribution": "q_normal", "q": 0.5},
    }
    config = {"function": "bowl", "metric": {"name": "loss", "goal": "maximize"}}
    config["parameters"] = parameters
    first = cluster.sweep(config, tmp_path, trials=15, sampler=Listener(seed=0))
    study = cluster.sweep(config, tmp_path, trials=16, sampler=(listener := Listener(seed=1)))
    assert listener.known == [trial.value for trial in first.trials]
    assert all(("depth" in each.params) == (each.params["shape"] == [1]) for each in study.trials)

    grid = optuna.samplers.GridSampler({"x": [0.1, 0.5]})
    with callsign.Study.create(LINE, sampler=grid) as by_hand:
        while trial := by_hand.ask():
            by_hand.tell(trial, ValueError("no") if trial.params["x"] > 0.2 else 7)
    assert sorted(each.error or "" for each in by_hand.trials) == ["", "ValueError: no"]


def test_a_seeded_optuna_sampler_resumes_where_it_was(tmp_path):
    def points(folder, *counts):
        for count in counts:
            sampler = optuna.samplers.TPESampler(seed=0)
            with callsign.Study.create(LINE, folder, trials=count, sampler=sampler) as study:
                while trial := study.ask():
                    study.tell(trial, trial.params["x"])
        return [each.params for each in study.trials]

    assert points(tmp_path / "pieces", 3, 12, 15) == points(tmp_path / "whole", 15)


def test_a_trials_value_is_what_it_said_last(tmp_path):
    deepest = 0
    for _ in range(63):
        deepest = [deepest]
    with callsign.Study.create({**LINE, "method": "random"}, tmp_path) as study:
        for result in (None, {"loss": None}, "diverged", {"deep": deepest}):
            trial = study.ask()
            study.report(trial, 5, loss=0.1)
            study.report(trial, 2, loss=9)
            study.tell(trial, result)
            assert callsign.Study.open(tmp_path).trials == study.trials
    assert [each.value for each in study.trials] == [9, None, None, 9]


def test_failed_trials_that_left_results_are_not_dropped_for_a_mended_sweep(cluster, tmp_path):
    config = {"method": "grid", "function": "measure", "parameters": {"size": {"value": 1}}}
    assert cluster.sweep({**config, "metric": {"name": "od"}}, tmp_path).best is None
    mended = {**config, "metric": {"name": "odd"}}
    assert [trial.state for trial in cluster.sweep(mended, tmp_path).trials] == ["failed"]
    assert callsign.Study.open(tmp_path).trials[0].result["odd"] == 1
    assert cluster.sweep(mended, tmp_path, retry_failed=True).best.value == 1
    with pytest.raises(callsign.BadFile, match="the metric was odd"):
        cluster.sweep({**config, "metric": {"name": "od"}}, tmp_path)


def test_a_dataclass_keeps_its_defaults_for_what_is_left_out(cluster):
    parameters = {"width": {"value": 2}, "optimizer": {"parameters": {"rate": {"value": 0.5}}}}
    (trial,) = cluster.sweep(
        {"method": "grid", "parameters": parameters}, function="configured"
    ).trials
    assert trial.result == [(2, 3, ["new"], (0.5, 0.9), 6), (8, 7, ["new"], (0.1, 0.9), 56)]
    _, other = cluster.submit("configured", {"width": 1}, {"width": 2}).result()
    assert other == (2, 7, ["new"], (0.1, 0.9), 14)
    for wrong, words in [({}, 'no key "width"'), ({"width": 1, "epoch": 1}, 'the key "epoch"')]:
        with pytest.raises(callsign.SignatureMismatch, match=words):
            cluster.submit("configured", wrong)


def test_a_default_lends_copies_of_its_own_fields_and_leaves_derived_ones_to_the_class(cluster):
    for _ in range(5):
        assert cluster.submit("scheduled", {"epochs": 50}).result() == (50, 6.0, 5, [0, 1])
    assert cluster.submit("scheduled", {"rate": 1.0}).result() == (10, 1.0, 1, [0, 1])


def test_reports_with_no_step_count_on_from_the_checkpoint(cluster):
    (future := cluster.submit("stepless")).result()
    assert future.reports() == {at: {"val.loss": at, "attempt": at // 2} for at in range(4)}
    with callsign.Study.create({**LINE, "method": "random"}) as study:
        trial = study.ask()
        study.report(trial, {"loss": 1})
        study.report(trial, {"loss": 2, "step": 5})
        study.report(trial, loss=3)
        study.report(trial, 9, {"loss": 4})
        with pytest.raises(callsign.BadOption, match="one step"):
            study.report(trial, 1, step=2)
    assert study.trials[0].reports == {
        at: {"loss": n} for at, n in {0: 1, 5: 2, 6: 3, 9: 4}.items()
    }
