"""A pool of actors: each replica loads a model once, and batches go to whichever is free."""

import numpy as np

import callsign


@callsign.actor("pool.Embedder")
class Embedder:
    def __init__(self, seed: int) -> None:
        self.weights = np.random.default_rng(seed).normal(size=(256, 32))

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return np.tanh(batch @ self.weights)


def batch(number: int) -> np.ndarray:
    return np.random.default_rng(number).random((100, 256))


def main(cluster: callsign.Cluster, count: int = 500) -> np.ndarray:
    with cluster.options(replicas=2).actor(Embedder, seed=0) as embedders:
        # The batches are made as there is room for them, and the results come in their order.
        return np.vstack(list(embedders.map("__call__", map(batch, range(count)), progress=True)))


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2, cpus=1) as cluster:
        print("embeddings:", main(cluster).shape)
