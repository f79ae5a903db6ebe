"""A grid sweep on private workers."""

from training import AT_ONCE, FOLDER, GRID, accuracies

import callsign


@callsign.function
def train(width: int, rate: float) -> None:
    for accuracy in accuracies(width, rate):
        callsign.context().report(accuracy=accuracy)


if __name__ == "__main__":
    config = {
        "method": "grid",
        "metric": {"name": "accuracy", "goal": "maximize"},
        "parameters": {name: {"values": values} for name, values in GRID.items()},
    }
    with callsign.Cluster.local(cpus=AT_ONCE) as cluster:
        best = cluster.sweep(config, function=train, study=f"{FOLDER}/study").best
    print(best and best.value)
