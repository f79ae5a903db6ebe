from typing import Annotated

import flax.struct
import jax
import killed_sweep
import optax
import tasks

import callsign


@flax.struct.dataclass
class Settings:
    scale: jax.Array
    layers: int = flax.struct.field(pytree_node=False)


@callsign.function("jax.inspect")
def inspect(x: jax.Array) -> tuple[jax.Array, bool, str]:
    import numpy as np

    return x, isinstance(x, jax.Array), tasks.mapping_of(np.asarray(x))


@callsign.function("jax.draw")
def draw(key: Annotated[jax.Array, "key"], raw: jax.Array) -> tuple[float, float, str]:
    return jax.random.uniform(key), jax.random.uniform(raw), str(key.dtype)


@callsign.function("jax.scale")
@jax.jit
def scale(settings: Settings, params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda leaf: leaf * settings.scale * settings.layers, params)


@callsign.function("jax.resume")
def resume(key: Annotated[jax.Array, "key"]) -> float:
    task = callsign.context()
    state = {"key": key, "adam": optax.adam(0.1).init(jax.numpy.zeros(3))}
    if (restored := task.restore(like=state)) is None:
        task.checkpoint({**state, "key": jax.random.fold_in(key, 1)})
        raise RuntimeError("once more")
    assert isinstance(restored["adam"][0], optax.ScaleByAdamState)
    return jax.random.uniform(restored["key"])


def fresh_state(rate):
    optimizer = optax.adam(optax.exponential_decay(rate, 1, 0.8))
    weights = jax.numpy.ones(3)
    state = {"weights": weights, "adam": optimizer.init(weights), "key": jax.random.key(0)}
    return optimizer, {**state, "losses": []}


@callsign.function("jax.train")
def train(rate: float, gate: str) -> None:
    task = callsign.context()
    optimizer, state = fresh_state(rate)
    state = task.restore(like=state) or state
    loss_and_gradient = jax.value_and_grad(lambda weights, aim: ((weights - aim) ** 2).sum())
    for epoch in range(len(state["losses"]), 6):
        key, draw = jax.random.split(state["key"])
        loss, gradient = loss_and_gradient(state["weights"], jax.random.normal(draw, (3,)))
        updates, adam = optimizer.update(gradient, state["adam"])
        weights = optax.apply_updates(state["weights"], updates)
        state = {"weights": weights, "adam": adam, "key": key, "losses": [*state["losses"], loss]}
        task.report(loss=loss, attempt=task.attempt)
        task.checkpoint(state)
        killed_sweep.pause_after(epoch, gate)
