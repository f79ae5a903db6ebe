"""Functions and their driver in one script."""

from typing import Annotated

import numpy as np

import callsign


@callsign.function("stats.mean")
def mean(x: Annotated[np.ndarray, "f32[n]"]) -> float:
    return x.mean()


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2) as cluster:
        print(cluster.submit(mean, np.float32([1, 2, 3, 4])).result())
