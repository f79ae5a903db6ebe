import callsign


@callsign.function("train")
def train(name: str, rate: float) -> float:
    return rate
