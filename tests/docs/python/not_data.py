from dataclasses import dataclass

import callsign


@dataclass
class Optimizer:
    schedule: object


@callsign.function("mlp.train")
def train(config): ...


if __name__ == "__main__":
    with callsign.Cluster.local() as cluster:
        cluster.submit(train, {"opt": Optimizer(lambda step: 0.1)})
