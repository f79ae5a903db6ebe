"""Sweeps beside Optuna: regret, stored trials a second, early stopping, and cost at scale."""

import argparse
import concurrent.futures
import importlib.util
import multiprocessing
import os
import random
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import objectives
import optuna
from figures import print_table, spread
from objectives import OBJECTIVES, Objective, Params

import callsign

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
OPTUNA_SAMPLERS: dict[str, Callable[[int], Any]] = {
    "Optuna TPE": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "Optuna TPE, univariate": lambda seed: optuna.samplers.TPESampler(
        seed=seed, multivariate=False
    ),
    "Optuna GP": lambda seed: optuna.samplers.GPSampler(seed=seed),
}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore")


def config_for(objective: Objective, method: str) -> dict[str, Any]:
    return {"method": method, "metric": {"name": "loss"}, "parameters": objective.parameters}


def suggest(trial: Any, objective: Objective) -> Params:
    params = {}
    for name, each in objective.parameters.items():
        if "values" in each:
            params[name] = trial.suggest_categorical(name, each["values"])
        elif "distribution" not in each and isinstance(each["min"], int):
            params[name] = trial.suggest_int(name, each["min"], each["max"])
        else:
            is_log = "distribution" in each
            params[name] = trial.suggest_float(name, each["min"], each["max"], log=is_log)
    return params


def regret(objective: Objective, sampler: str, seed: int, trials: int) -> float:
    """Of the best point tried, without its noise."""
    noise = random.Random(seed)
    truths: list[float] = []

    def observe(params: Params) -> float:
        truths.append(objective.function(params))
        return truths[-1] + noise.gauss(0, objective.noise)

    if sampler in OPTUNA_SAMPLERS:
        peer = optuna.create_study(sampler=OPTUNA_SAMPLERS[sampler](seed))
        peer.optimize(lambda trial: observe(suggest(trial, objective)), n_trials=trials)
    else:
        study = callsign.Study.create(config_for(objective, sampler), trials=trials, seed=seed)
        while trial := study.ask():
            study.tell(trial, observe(trial.params))
    assert len(truths) == trials and min(truths) >= objective.least
    return min(truths) - objective.least


def regret_by_name(name: str, sampler: str, seed: int, trials: int) -> float:
    return regret(OBJECTIVES[name], sampler, seed, trials)


def compare_regret(quick: bool) -> None:
    seeds, trials = (1, 12) if quick else (20, 100)
    samplers = ["random", "tpe", "bayes", *OPTUNA_SAMPLERS]
    if quick or not importlib.util.find_spec("torch"):
        samplers.remove("Optuna GP")
    rows = [["Function", *samplers]]
    medians: dict[str, list[float]] = {sampler: [] for sampler in samplers}
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(mp_context=spawn) as pool:
        for name in OBJECTIVES:
            for sampler in samplers:
                runs = [
                    pool.submit(regret_by_name, name, sampler, seed, trials)
                    for seed in range(seeds)
                ]
                medians[sampler].append(statistics.median(run.result() for run in runs))
            rows.append([name, *(f"{each[-1]:.3g}" for each in medians.values())])
    means = {sampler: statistics.geometric_mean(each) for sampler, each in medians.items()}
    rows.append(["Geometric mean", *(f"{mean:.3g}" for mean in means.values())])
    ratios = (f"{mean / means['Optuna TPE']:.3g}" for mean in means.values())
    rows.append(["Over Optuna TPE's", *ratios])
    print_table(f"Regret after {trials} trials, median of {seeds} seeds", rows)


def seconds_for(cluster: callsign.Cluster, method: str, trials: int, seed: int) -> float:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        start = time.perf_counter()
        config = config_for(OBJECTIVES["Hartmann-6"], method)
        cluster.sweep(
            config, folder, function="bench.hartmann", trials=trials, seed=seed, progress=False
        )
        seconds = time.perf_counter() - start
        stored = callsign.Study.open(folder).trials
        assert len(stored) == trials
        assert all(trial.value == objectives.hartmann(trial.params) for trial in stored)
        return seconds


def optuna_seconds_for(trials: int, seed: int) -> float:
    objective = OBJECTIVES["Hartmann-6"]
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        start = time.perf_counter()
        peer = optuna.create_study(
            storage=f"sqlite:///{folder}/study.db", sampler=OPTUNA_SAMPLERS["Optuna TPE"](seed)
        )
        peer.optimize(lambda trial: objective.function(suggest(trial, objective)), n_trials=trials)
        return time.perf_counter() - start


def compare_speed(quick: bool) -> None:
    rounds, trials, few, many = (1, 20, 50, 500) if quick else (3, 1000, 10_000, 100_000)
    with callsign.Cluster.local(objectives.__file__, workers=2, cpus=1) as cluster:
        seconds_for(cluster, "random", 20, 0)
        pairs = [
            (seconds_for(cluster, "tpe", trials, seed), optuna_seconds_for(trials, seed))
            for seed in range(rounds)
        ]
        costs = [
            [1e6 * seconds_for(cluster, "random", count, seed) / count for count in (few, many)]
            for seed in range(rounds)
        ]
    rows = [
        ["Measure", f"Median (range) of {rounds}"],
        [f"{trials:,} `tpe` trials, a second", spread([trials / ours for ours, _ in pairs])],
        ["Optuna's TPE on SQLite, a second", spread([trials / peer for _, peer in pairs])],
        ["Ratio", spread([peer / ours for ours, peer in pairs])],
        [f"µs a trial, of {few:,} `random` ones", spread([small for small, _ in costs])],
        [f"µs a trial, of {many:,}", spread([large for _, large in costs])],
        ["Ratio", spread([large / small for small, large in costs])],
    ]
    print_table("Trivial trials, stored durably", rows)


def compare_stopping(quick: bool) -> None:
    seeds, trials, epochs = (1, 4, 4) if quick else (20, 60, 40)
    config = {
        "function": "mlp.train",
        "inputs": {"x": f"@{DIGITS}/digits.npz:images", "y": f"@{DIGITS}/digits.npz:labels"},
        "method": "random",
        "metric": {"name": "accuracy", "goal": "maximize"},
        "parameters": {
            "hidden": {"values": [32] if quick else [32, 64, 128]},
            "rate": objectives.log_range(1e-3, 3),
            "epochs": {"value": epochs},
        },
    }
    rules = {
        "None": None,
        "`hyperband`, `min_iter: 2`": {"type": "hyperband", "min_iter": 2},
        "`median`": {"type": "median"},
    }
    rows = [["Early stopping", "Best accuracy, %", "Points lost", "Share of the epochs"]]
    unstopped: list[float] = []
    with callsign.Cluster.local(DIGITS / "mlp.cpp", workers=2, cpus=1) as cluster:
        for name, rule in rules.items():
            settings = {**config, "early_terminate": rule}
            bests, shares = [], []
            for seed in range(seeds):
                with tempfile.TemporaryDirectory() as folder:
                    study = cluster.sweep(
                        settings, folder, trials=trials, seed=seed, progress=False
                    )
                assert study.best and study.best.value
                bests.append(100 * study.best.value)
                shares.append(sum(len(each.reports) for each in study.trials) / trials / epochs)
            unstopped = unstopped or bests
            lost = [whole - best for whole, best in zip(unstopped, bests, strict=True)]
            mean_lost = f"{statistics.mean(lost):.2f} (at most {max(lost):.2f})"
            rows.append([name, f"{statistics.mean(bests):.2f}", mean_lost, spread(shares)])
    print_table(f"Digits MLP: {trials} random trials of {epochs} epochs, {seeds} seeds", rows)


def main() -> None:
    parts = {"speed": compare_speed, "stopping": compare_stopping, "regret": compare_regret}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    print(f"Optuna {optuna.__version__}")
    for name, compare in parts.items():
        if arguments.only in (None, name):
            compare(arguments.quick)


if __name__ == "__main__":
    main()
