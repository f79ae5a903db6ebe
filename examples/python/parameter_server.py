"""An actor holds a linear model, and tasks compute gradients on shards of the data. Each shard goes
to a worker once, and the driver only passes futures around."""

from typing import Annotated

import numpy as np

import callsign

Weights = Annotated[np.ndarray, "f64[d]"]


@callsign.actor("linear.Server", restarts=3)
class Server:
    def __init__(self, size: int, rate: float) -> None:
        self.rate = rate
        saved = callsign.context().restore()
        self.weights = np.zeros(size) if saved is None else saved

    def read(self) -> Weights:
        return self.weights

    def apply(self, gradients: list[Weights]) -> Weights:
        self.weights = self.weights - self.rate * np.mean(gradients, axis=0)
        callsign.context().checkpoint(self.weights)
        return self.weights


@callsign.function("linear.gradient")
def gradient(
    weights: Weights, x: Annotated[np.ndarray, "f64[n,d]"], y: Annotated[np.ndarray, "f64[n]"]
) -> Weights:
    return 2 * x.T @ (x @ weights - y) / len(y)


def main(cluster: callsign.Cluster, truth: np.ndarray, steps: int = 50) -> np.ndarray:
    parts = np.random.default_rng(0).normal(size=(4, 2000, truth.size))
    shards = [(cluster.put(x), cluster.put(x @ truth)) for x in parts]
    with cluster.actor(Server, truth.size, rate=0.2) as server:
        weights = server.submit("read")
        for _ in range(steps):
            weights = server.submit(
                "apply", [cluster.submit(gradient, weights, *s) for s in shards]
            )
        return weights.result()


if __name__ == "__main__":
    truth = np.linspace(-1, 1, 64)
    # The server holds one of the four CPUs.
    with callsign.Cluster.local(workers=2, cpus=2) as cluster:
        print(f"the largest error of a weight is {np.abs(main(cluster, truth) - truth).max():.1e}")
