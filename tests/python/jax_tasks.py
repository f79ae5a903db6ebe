from typing import Annotated

import flax.struct
import jax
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
