"""Sweeps beside Optuna: stored trials a second, cost at scale, early stopping, populations."""

import argparse
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import objectives
import optuna
from figures import print_table, spread

import callsign

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
DATA = {"x": f"@{DIGITS}/digits.npz:images", "y": f"@{DIGITS}/digits.npz:labels"}
CUBE = {f"x{at}": {"min": 0.0, "max": 1.0} for at in range(6)}

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore")


def log_range(low: float, high: float) -> dict[str, Any]:
    return {"distribution": "log_uniform_values", "min": low, "max": high}


def seconds_for(cluster: callsign.Cluster, method: str, trials: int, seed: int) -> float:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        start = time.perf_counter()
        config = {"method": method, "metric": {"name": "loss"}, "parameters": CUBE}
        cluster.sweep(
            config, folder, function="bench.hartmann", trials=trials, seed=seed, progress=False
        )
        seconds = time.perf_counter() - start
        stored = callsign.Study.open(folder).trials
        assert len(stored) == trials
        assert all(trial.value == objectives.hartmann(trial.params) for trial in stored)
        return seconds


def optuna_seconds_for(trials: int, seed: int) -> float:
    def objective(trial: Any) -> float:
        return objectives.hartmann({name: trial.suggest_float(name, 0, 1) for name in CUBE})

    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        start = time.perf_counter()
        peer = optuna.create_study(
            storage=f"sqlite:///{folder}/study.db", sampler=optuna.samplers.TPESampler(seed=seed)
        )
        peer.optimize(objective, n_trials=trials)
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
        "inputs": DATA,
        "method": "random",
        "metric": {"name": "accuracy", "goal": "maximize"},
        "parameters": {
            "hidden": {"values": [32] if quick else [32, 64, 128]},
            "rate": log_range(1e-3, 3),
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


def compare_population(quick: bool) -> None:
    seeds, members, epochs = (1, 2, 4) if quick else (10, 8, 40)
    config = {
        "function": "bench.digits",
        "inputs": {**DATA, "epochs": epochs},
        "metric": {"name": "loss"},
        "parameters": {"rate": log_range(1e-3, 3), "decay": log_range(1e-6, 0.1)},
    }
    plans = {
        "Fixed settings, `sobol`": {"method": "sobol", "run_cap": members},
        "`pbt`": {"method": "pbt", "population": members, "interval": 2},
    }
    rows = [["Method", "Best validation loss, median (range)", "Epochs"]]
    losses: list[list[float]] = []
    with callsign.Cluster.local(objectives.__file__, cpus=2) as cluster:
        for name, plan in plans.items():
            losses.append([])
            spent = []
            for seed in range(seeds):
                with tempfile.TemporaryDirectory() as folder:
                    study = cluster.sweep(config | plan, folder, seed=seed, progress=False)
                assert study.best and study.best.value
                losses[-1].append(study.best.value)
                spent.append(sum(len(each.reports) for each in study.trials))
            rows.append([name, spread(losses[-1]), spread(spent)])
    wins = sum(ours < fixed for fixed, ours in zip(*losses, strict=True))
    print_table(f"{members} networks on digits: `pbt` is ahead for {wins} of {seeds} seeds", rows)


def main() -> None:
    parts = {"speed": compare_speed, "stopping": compare_stopping, "population": compare_population}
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
