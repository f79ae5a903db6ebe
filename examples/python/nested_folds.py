"""Nested tasks: each task scores one setting by cross-validation, and fans out its own folds."""

import numpy as np

import callsign

FOLDS = 5


@callsign.function("folds.error")
def fold_error(data: dict[str, np.ndarray], penalty: float, fold: int) -> float:
    x, y = data["x"], data["y"]
    held_out = np.arange(len(y)) % FOLDS == fold
    seen_x, seen_y = x[~held_out], y[~held_out]
    weights = np.linalg.solve(seen_x.T @ seen_x + penalty * np.eye(x.shape[1]), seen_x.T @ seen_y)
    return float(np.mean((x[held_out] @ weights - y[held_out]) ** 2))


# As a Ref, the data passes through this task to its children, and is never loaded here.
@callsign.function("folds.cross_validate")
def cross_validate(data: callsign.Ref, penalty: float) -> float:
    cluster = callsign.context().cluster
    folds = [cluster.submit(fold_error, data, penalty, fold) for fold in range(FOLDS)]
    return float(np.mean([fold.result() for fold in folds]))


def make_data() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 200))
    return {"x": x, "y": x @ random.normal(size=200) + 4 * random.normal(size=300)}


def main(cluster: callsign.Cluster) -> dict[float, float]:
    data, penalties = cluster.put(make_data()), [0.1, 1, 10, 100, 1000]
    scores = [cluster.submit(cross_validate, data, penalty) for penalty in penalties]
    return {penalty: score.result() for penalty, score in zip(penalties, scores, strict=True)}


if __name__ == "__main__":
    with callsign.Cluster.local() as cluster:
        for penalty, error in main(cluster).items():
            print(f"penalty {penalty:g}: mean squared error {error:.1f}")
