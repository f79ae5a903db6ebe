"""A Tuner with a function trainable. `--reuse-actors` keeps its processes between trials."""

import sys
from typing import Any

import ray
from ray import tune
from training import AT_ONCE, FOLDER, GRID, accuracies


def train(config: dict[str, Any]) -> None:
    for accuracy in accuracies(config["width"], config["rate"]):
        tune.report({"accuracy": accuracy})


if __name__ == "__main__":
    ray.init("local", num_cpus=AT_ONCE, include_dashboard=False)
    reuse = "--reuse-actors" in sys.argv
    tuner = tune.Tuner(
        train,
        param_space={name: tune.grid_search(values) for name, values in GRID.items()},
        tune_config=tune.TuneConfig(metric="accuracy", mode="max", reuse_actors=reuse),
        run_config=tune.RunConfig(storage_path=FOLDER, verbose=0),
    )
    print(tuner.fit().get_best_result().metrics["accuracy"])
