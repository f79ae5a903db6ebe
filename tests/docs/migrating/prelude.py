from joblib import Parallel, delayed  # noqa: F401

import callsign


@callsign.function("train")
def train(seed: int) -> int:
    return seed
