import callsign


@callsign.function("mlp.train")
def train(x, y, rate: float):
    return {"loss": rate}
