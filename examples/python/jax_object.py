"""An object that holds a jitted function and its parameters. The function stays on the workers,
where each compiles it once, for its own device; the parameters travel."""

import os
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import callsign


class Params(NamedTuple):
    weights: Annotated[jax.Array, "f32[d,k]"]
    bias: Annotated[jax.Array, "f32[k]"]


class Predictor:
    def __init__(self, params: Params | None = None) -> None:
        self.params = params
        self.traces = 0

        def forward(params: Params, x: jax.Array) -> jax.Array:
            self.traces += 1
            return jnp.tanh(x @ params.weights + params.bias)

        self.forward = jax.jit(forward)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.forward(self.params, x)


class Prediction(NamedTuple):
    y: Annotated[np.ndarray, "f32[n,k]"]
    process: int
    device: str
    traces: int


# One for each process that imports this module.
predictor = Predictor()


@callsign.function("predictor.predict")
def predict(params: Params, x: Annotated[jax.Array, "f32[n,d]"]) -> Prediction:
    predictor.params = params
    y = predictor(x)
    return Prediction(y, os.getpid(), str(y.device), predictor.traces)


def data() -> tuple[Predictor, np.ndarray]:
    weights = jax.random.normal(jax.random.key(0), (16, 4))
    batches = np.random.default_rng(0).normal(size=(20, 8, 16)).astype(np.float32)
    return Predictor(Params(weights, jnp.ones(4))), batches


def main(cluster: callsign.Cluster) -> list[Prediction]:
    local, batches = data()
    futures = [cluster.submit(predict, local.params, batch) for batch in batches]
    return [future.result() for future in futures]


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2, cpus=1) as cluster:
        for process, device, traces in sorted({result[1:] for result in main(cluster)}):
            print(f"process {process} compiled {traces} time for {device}")
