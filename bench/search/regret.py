"""Search on real tuning problems, beside Optuna, SMAC and Syne Tune."""

import argparse
import concurrent.futures
import dataclasses
import functools
import multiprocessing
import os
import statistics
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from figures import number, print_table
from problems import MODELS, REPORTED, TUNING, load
from runs import Run, best_loss, best_loss_with_stopping, trade_offs

BASELINE = "Optuna TPE"
PEERS = ["Optuna GP", "SMAC", "Syne Tune CQR"]
# Solving one problem outright must not decide a geometric mean, so no ratio counts as less.
LEAST_RATIO = 0.1

# For each problem, and then each method: what each seed gave.
Outcomes = dict[str, dict[str, list[Any]]]


@dataclasses.dataclass
class Comparison:
    pool: concurrent.futures.Executor
    problems: list[str]
    peers: list[str]
    surrogates: Path | None
    seeds: int
    is_quick: bool

    def methods(self, *names: str) -> list[str]:
        return [name for name in names if name not in PEERS or name in self.peers]

    def available(self, problems: Sequence[str]) -> list[str]:
        found = [name for name in problems if self.surrogates or name.split()[0] not in MODELS]
        return found[:1] if self.is_quick else found

    def run(
        self,
        search: Callable[[Run], Any],
        problems: Sequence[str],
        methods: Sequence[str],
        trials: int = 100,
        at_once: int = 1,
    ) -> Outcomes:
        trials = 14 if self.is_quick else trials

        def start(method: str, problem: str) -> Any:
            run = functools.partial(Run, method, problem)
            runs = [run(seed, self.surrogates, trials, at_once) for seed in range(self.seeds)]
            return self.pool.map(search, runs)

        started = {
            problem: {method: start(method, problem) for method in methods}
            for problem in self.available(problems)
        }
        return {
            problem: {method: list(runs) for method, runs in by_method.items()}
            for problem, by_method in started.items()
        }

    def regrets(self, outcomes: Outcomes) -> dict[str, dict[str, float]]:
        """Where the least loss isn't known, it is the least of these and of one long search."""
        regrets = {}
        for problem, by_method in outcomes.items():
            losses = {method: [run[0] for run in runs] for method, runs in by_method.items()}
            least = load(problem, self.surrogates).least
            if least is None:
                longest = best_loss(Run("tpe", problem, 0, self.surrogates, trials=1500))
                least = min(longest[0], *map(min, losses.values()))
            regrets[problem] = {
                method: statistics.mean(each) - least for method, each in losses.items()
            }
        return regrets

    def show(self, title: str, regrets: dict[str, dict[str, float]], over: str = BASELINE) -> None:
        if not regrets:
            print(f"{title}: it needs --surrogates")
            return
        methods = [method for method in next(iter(regrets.values())) if method != over]
        ratios = [
            [max((each[method] + 1e-12) / (each[over] + 1e-12), LEAST_RATIO) for method in methods]
            for each in regrets.values()
        ]
        ratios.append([statistics.geometric_mean(column) for column in zip(*ratios, strict=True)])
        rows = [
            [name, *(f"{ratio:.2f}" for ratio in row)]
            for name, row in zip([*regrets, "Geometric mean"], ratios, strict=True)
        ]
        heading = f"{title}: mean regret of {self.seeds} seeds, over that of {over}"
        print_table(heading, [["Problem", *methods], *rows])


def plain(comparison: Comparison) -> None:
    outcomes = comparison.run(best_loss, comparison.problems, ["random", "tpe", "bayes", BASELINE])
    comparison.show("100 trials", comparison.regrets(outcomes))


def models(comparison: Comparison) -> None:
    """These peers take half a minute a search, so they get only the first problem of each suite."""
    firsts: dict[str, str] = {}
    for name in comparison.problems:
        firsts.setdefault(name.split()[0], name)
    methods = comparison.methods("bayes", BASELINE, "Optuna GP", "SMAC")
    outcomes = comparison.run(best_loss, list(firsts.values()), methods)
    comparison.show("100 trials, beside other models", comparison.regrets(outcomes))


def stopping(comparison: Comparison) -> None:
    methods = comparison.methods("random", "tpe", "bayes", BASELINE, "Syne Tune CQR")
    problems = [name for name in comparison.problems if name.startswith("lcbench")]
    outcomes = comparison.run(best_loss_with_stopping, problems, methods, trials=20)
    comparison.show("Early stopping, for the epochs of 20 trials", comparison.regrets(outcomes))


def parallel(comparison: Comparison) -> None:
    alone, together = (
        comparison.run(best_loss, comparison.problems, ["bayes"], at_once=count) for count in (1, 8)
    )
    outcomes = {
        problem: {"one at a time": alone[problem]["bayes"], "8 at once": each["bayes"]}
        for problem, each in together.items()
    }
    comparison.show("100 trials of bayes", comparison.regrets(outcomes), over="one at a time")


def long(comparison: Comparison) -> None:
    problems = ["lcbench 168330", "rbv2_xgboost 12"]
    outcomes = comparison.run(best_loss, problems, ["tpe", "bayes", BASELINE], trials=1000)
    comparison.show("1,000 trials", comparison.regrets(outcomes))


def wide(comparison: Comparison) -> None:
    problems = [
        "HPOLib protein_structure in 50",
        "lcbench 168330 in 50",
        "lcbench 146212+167149+168330+189906+167152+168910+189873 in 50",
    ]
    outcomes = comparison.run(best_loss, problems, ["tpe", "bayes", BASELINE])
    comparison.show("100 trials of 50 parameters", comparison.regrets(outcomes))


def hypervolume(points: Sequence[tuple[float, float]], corner: tuple[float, float]) -> float:
    """The area that the points dominate, up to the corner."""
    area, ceiling = 0.0, corner[1]
    for loss, cost in sorted(points):
        if loss < corner[0] and cost < ceiling:
            area += (corner[0] - loss) * (ceiling - cost)
            ceiling = cost
    return area


def fronts(comparison: Comparison) -> None:
    problems = [name for name in comparison.problems if not name.startswith("rbv2")]
    methods = ["random", "tpe", "bayes", "Optuna default"]
    regrets = {}
    for problem, by_method in comparison.run(trade_offs, problems, methods).items():
        # The corner is the median of each objective by chance: only what is better counts.
        losses, costs = zip(*(point for run in by_method["random"] for point in run), strict=True)
        corner = statistics.median(losses), statistics.median(costs)
        found = [point for runs in by_method.values() for run in runs for point in run]
        most = hypervolume(found, corner)
        regrets[problem] = {
            method: most - statistics.mean(hypervolume(run, corner) for run in runs)
            for method, runs in by_method.items()
        }
    comparison.show("Hypervolume after 100 trials", regrets, over="Optuna default")


def proposals(comparison: Comparison) -> None:
    methods = comparison.methods("tpe", "bayes", BASELINE, "Optuna GP")
    once = dataclasses.replace(comparison, seeds=1)
    outcomes = once.run(best_loss, ["HPOLib protein_structure", "lcbench 168330"], methods)
    rows = [
        [problem, *(number(1e3 * runs[0][1]) for runs in by_method.values())]
        for problem, by_method in outcomes.items()
    ]
    print_table("CPU time of a proposal over 100 trials, in ms", [["Problem", *methods], *rows])


def main() -> None:
    every = (plain, models, stopping, parallel, long, wide, fronts, proposals)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--surrogates", type=Path, help="the folder of YAHPO Gym's models")
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help=f"beside {BASELINE}"
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--tuning", action="store_true", help="use the problems that settings were chosen on"
    )
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with concurrent.futures.ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"),
        initializer=warnings.simplefilter,
        initargs=("ignore",),
    ) as pool:
        problems = TUNING if given.tuning else REPORTED
        seeds = 1 if given.quick else given.seeds
        comparison = Comparison(pool, problems, given.peers, given.surrogates, seeds, given.quick)
        for name in given.only:
            parts[name](comparison)


if __name__ == "__main__":
    main()
