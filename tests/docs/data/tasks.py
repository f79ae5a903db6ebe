import callsign


@callsign.function("features")
def features(images, k: int):
    return images[k]


@callsign.function("fit")
def fit(parts):
    return len(parts)


@callsign.function("score")
def score(model, images):
    return model * images.sum()


@callsign.function("train")
def train(batch):
    return batch[0, 0]
