"""One sweep of PyTorch trials, beside Ray Tune and Optuna. Usage: race.py [--quick] [ROUNDS]

Each system has a script, which is timed from its start to its exit. All run the same grid, two
trials at a time, and store a report of each epoch. None stops a trial early, so that their work is
the same. The systems take turns, after a process that warms the caches of files and bytecode.
"""

import ast
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from figures import number, print_table, spread

HERE = Path(__file__).parent
SYSTEMS = {
    "Callsign": ["with_callsign.py"],
    "Ray Tune": ["with_ray_tune.py"],
    "Ray Tune, reuse_actors": ["with_ray_tune.py", "--reuse-actors"],
    "Optuna, processes": ["with_optuna.py"],
}


class Run(NamedTuple):
    seconds: float
    seconds_to_first_trial: float
    seconds_after_last_trial: float
    # The mean time in a trial's epochs, without its reports.
    training_seconds: float
    accuracies: dict[tuple[int, float], float]


def run_once(command: list[str], grid: dict[str, list[Any]]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "CALLSIGN_HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "TUNING_FOLDER": folder,
            "TUNING_GRID": json.dumps(grid),
        }
        output, log = Path(folder, "output"), Path(folder, "log")
        # Not pipes, whose ends would come only once the script's children had gone too.
        with output.open("w") as stdout, log.open("w") as stderr:
            start = time.monotonic()
            words = [sys.executable, str(HERE / command[0]), *command[1:]]
            status = subprocess.call(words, env=environment, stdout=stdout, stderr=stderr)
            end = time.monotonic()
        if status != 0:
            raise RuntimeError(f"{command[0]} failed:\n{log.read_text()}")
        trials = list(map(json.loads, Path(folder, "trials.jsonl").read_text().splitlines()))
        if sorted(tuple(each["point"]) for each in trials) != [*itertools.product(*grid.values())]:
            raise RuntimeError(f"{command[0]} did not run each point once: {trials}")
        if str(max(each["accuracy"] for each in trials)) not in output.read_text().split():
            raise RuntimeError(f"{command[0]} did not print the best accuracy")
    return Run(
        end - start,
        min(each["start"] for each in trials) - start,
        end - max(each["end"] for each in trials),
        statistics.mean(each["training_seconds"] for each in trials),
        {tuple(each["point"]): each["accuracy"] for each in trials},
    )


def lines_of_code(script: Path) -> int:
    """Counts the lines that are not blank, comments or the script's docstring."""
    source = script.read_text()
    lines = source.splitlines()[ast.parse(source).body[0].end_lineno :]
    return sum(1 for line in map(str.strip, lines) if line and not line.startswith("#"))


def warm_caches() -> None:
    imports = "import callsign, optuna, ray.tune, torch; torch.optim.Adam([torch.zeros(1)])"
    subprocess.run([sys.executable, "-c", imports], check=True)


def main() -> None:
    grid: dict[str, list[Any]] = {"width": [32, 64, 96], "rate": [3e-4, 1e-3, 3e-3, 1e-2]}
    rounds = int(sys.argv[-1]) if sys.argv[-1].isdigit() else 3
    if "--quick" in sys.argv:
        grid, rounds = {"width": [64], "rate": [1e-3, 1e-2]}, 1

    warm_caches()
    runs: dict[str, list[Run]] = {name: [] for name in SYSTEMS}
    for _, (name, command) in itertools.product(range(rounds), SYSTEMS.items()):
        runs[name].append(run := run_once(command, grid))
        print(f"{name}: {run.seconds:.2f} s", file=sys.stderr, flush=True)
        if run.accuracies != runs["Callsign"][0].accuracies:
            raise RuntimeError(f"the trials of {name} ended with other accuracies")

    ours = statistics.median(run.seconds for run in runs["Callsign"])
    totals = [["System", "Start to exit, s", "Callsign's time over it", "Lines of set-up"]]
    parts = [["System", "To the first trial, s", "A trial's epochs, s", "After the last trial, s"]]
    for name, its_runs in runs.items():
        seconds, before, after, training, _ = zip(*its_runs, strict=True)
        ratio, lines = ours / statistics.median(seconds), lines_of_code(HERE / SYSTEMS[name][0])
        totals.append([name, spread(seconds), f"{ratio:.2f}", str(lines)])
        parts.append([name, *(number(statistics.median(x)) for x in (before, training, after))])
    print_table(f"A sweep of {len(runs['Callsign'][0].accuracies)} PyTorch trials", totals)
    print_table("Where the time goes", parts)


if __name__ == "__main__":
    main()
