"""Workers train a linen module. Its options, parameters and optax state travel as data."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState

import callsign


@dataclasses.dataclass
class Config:
    hidden: tuple[int, ...] = (32, 16)
    rate: float = 0.01
    steps: int = 100


class Mlp(nn.Module):
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.hidden:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(1)(x)[:, 0]


def fresh_state(config: Config, x: Any) -> TrainState:
    model = Mlp(config.hidden)
    params = model.init(jax.random.key(0), x)["params"]
    return TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(config.rate))


@jax.jit
def step(state: TrainState, x: jax.Array, y: jax.Array) -> tuple[TrainState, jax.Array]:
    def loss_of(params: Any) -> jax.Array:
        return ((state.apply_fn({"params": params}, x) - y) ** 2).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients), loss


@callsign.function("linen.train")
def train(config: Config, start: dict, x: jax.Array, y: jax.Array) -> tuple[dict, float]:
    # A TrainState holds functions. They come from the template, and the data from the driver.
    state = callsign.rebuild(start, like=fresh_state(config, x))
    for _ in range(config.steps):
        state, loss = step(state, x, y)
    return state, loss


def data() -> tuple[np.ndarray, np.ndarray]:
    x = np.random.default_rng(0).normal(size=(256, 4)).astype(np.float32)
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2]


def main(cluster: callsign.Cluster) -> list[tuple[TrainState, float]]:
    x, y = data()
    configs = [Config(rate=0.001), Config(rate=0.01)]
    starts = [fresh_state(config, x) for config in configs]
    results = cluster.map(train, configs, starts, x=x, y=y)
    return [
        (callsign.rebuild(state, like=start), loss)
        for start, (state, loss) in zip(starts, results, strict=True)
    ]


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2) as cluster:
        for state, loss in main(cluster):
            print(f"loss {loss:.4f} after {state.step} steps")
