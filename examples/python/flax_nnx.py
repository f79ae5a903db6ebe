"""A trained NNX model comes back, is saved in one file, and is restored into a fresh model."""

import dataclasses
import sys
from pathlib import Path

import jax
import numpy as np
import optax
from flax import nnx

import callsign


@dataclasses.dataclass
class Options:
    hidden: int = 24
    dropout: float = 0.2
    steps: int = 60


class Model(nnx.Module):
    def __init__(self, options: Options, seed: int) -> None:
        rngs = nnx.Rngs(seed)
        self.first = nnx.Linear(8, options.hidden, rngs=rngs)
        self.norm = nnx.BatchNorm(options.hidden, rngs=rngs)
        self.drop = nnx.Dropout(options.dropout, rngs=rngs)
        self.last = nnx.Linear(options.hidden, 2, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.last(self.drop(nnx.relu(self.norm(self.first(x)))))


@nnx.jit
def step(model: Model, optimizer: nnx.Optimizer, x: jax.Array, y: jax.Array) -> jax.Array:
    def loss_of(model: Model) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(model(x), y).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


@callsign.function("nnx.train")
def train(options: Options, x: jax.Array, y: jax.Array) -> dict:
    model = Model(options, seed=0)
    optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
    losses = [float(step(model, optimizer, x, y)) for _ in range(options.steps)]
    # The state holds the parameters, the batch statistics and Dropout's random key. The outputs
    # are those of a copy, so that the key doesn't move on.
    outputs = nnx.merge(*nnx.split(model), copy=True)(x)
    return {"state": nnx.state(model), "statistics": {"losses": losses, "outputs": outputs}}


def restore(path: Path) -> Model:
    model = Model(Options(**callsign.load(path, entry="options")), seed=1)
    nnx.update(model, callsign.load(path, entry="state", like=nnx.state(model)))
    return model


def data() -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(128, 8)).astype(np.float32)
    return x, (x[:, 0] * x[:, 1] > 0).astype(np.int32)


def main(cluster: callsign.Cluster, path: Path) -> None:
    options = Options(hidden=32)
    trained = cluster.submit(train, options, *data()).result()
    callsign.save(path, {"options": options, **trained})


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "model.safetensors")
    with callsign.Cluster.local() as cluster:
        main(cluster, path)
    same = np.array_equal(restore(path)(data()[0]), callsign.load(path, entry="statistics/outputs"))
    print(f"saved {path}; restored, it gives {'the same' if same else 'other'} outputs")
