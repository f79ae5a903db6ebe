"""NumPy's random generators, with their state, so that both ends draw the same numbers."""

from typing import Any

import numpy as np

from ._errors import NotData
from ._tagged import Tagged, require

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def lower(generator: Any) -> Tagged:
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise NotData(f"draws from a {state['bit_generator']}, which isn't NumPy's\n  send a seed")
    # The seed sequence decides what `spawn` gives.
    seeds = None if is_legacy else getattr(generator.bit_generator, "seed_seq", None)
    kept = seeds.state if isinstance(seeds, np.random.SeedSequence) else None
    return Tagged("generator", {"state": state, "seeds": kept, "legacy": is_legacy})


def open_generator(content: dict[str, Any]) -> Any:
    state, seeds = content["state"], content["seeds"]
    require(state["bit_generator"] in _BIT_GENERATORS, "it has an unknown algorithm")
    # Native code indexes by these.
    require(0 <= state["state"].get("pos", 0) <= 624, "its position is out of range")
    require(0 <= state.get("buffer_pos", 0) <= 4, "its position is out of range")
    require(seeds is None or seeds["pool_size"] <= 1024, "its pool is too large")
    bits = getattr(np.random, state["bit_generator"])(np.random.SeedSequence(**(seeds or {})))
    if not content["legacy"]:
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy
