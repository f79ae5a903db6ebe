"""Sums large blocks in pairs. Only the final number comes to the driver: the workers keep each
partial sum, fetch what they need from each other, and free it once it has been used."""

from typing import Annotated

import numpy as np

import callsign

Block = Annotated[np.ndarray, "f64[n]"]


@callsign.function("tree.block")
def block(seed: int, n: int) -> Block:
    return np.random.default_rng(seed).random(n)


@callsign.function("tree.add")
def add(a: Block, b: Block) -> Block:
    return a + b


@callsign.function("tree.mean")
def mean(x: Block) -> float:
    return x.mean()


def total(cluster: callsign.Cluster, seeds: range, n: int) -> callsign.Future:
    if len(seeds) == 1:
        return cluster.submit(block, seeds[0], n)
    half = len(seeds) // 2
    return cluster.submit(add, total(cluster, seeds[:half], n), total(cluster, seeds[half:], n))


def main(cluster: callsign.Cluster, blocks: int = 32, n: int = 1 << 20) -> float:
    return cluster.submit(mean, total(cluster, range(blocks), n)).result()


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2) as cluster:
        print(f"the mean of the sum is {main(cluster):.3f}")
        print(f"the driver received {sum(w.bytes_received for w in cluster.workers())} bytes")
