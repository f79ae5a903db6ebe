import callsign


@callsign.function("train")
def train(rate: float) -> float:
    return (rate - 0.3) ** 2
