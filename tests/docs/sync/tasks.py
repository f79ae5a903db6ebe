import callsign


@callsign.function("train")
def train(rate: float) -> float:
    return rate
