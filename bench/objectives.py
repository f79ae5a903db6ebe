"""What the benchmark's sweeps run: a trivial formula, and a small real training."""

from typing import Any

import numpy as np

import callsign

Array = np.ndarray[Any, Any]

HARTMANN_DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_SLOPES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_MIDDLES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


@callsign.function("bench.hartmann")
def hartmann(config: dict[str, Any]) -> float:
    point = [value for _, value in sorted(config.items())]
    distances = (HARTMANN_SLOPES * (point - HARTMANN_MIDDLES) ** 2).sum(axis=1)
    return float(-HARTMANN_DEPTHS @ np.exp(-distances))


def forward(weights: list[Array], x: Array) -> tuple[Array, Array]:
    """The hidden layer, and the probability of each class."""
    hidden = np.tanh(x @ weights[0])
    scores = hidden @ weights[1]
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


@callsign.function("bench.digits")
def digits(x: Array, y: Array, epochs: int, rate: float, decay: float) -> float:
    """Trains on four fifths of the digits by SGD. Returns the cross-entropy on the rest."""
    task = callsign.context()
    random = np.random.default_rng(task.seed)
    fresh = [random.normal(0, 0.1, shape) for shape in ((64, 32), (32, 10))]
    done, weights, loss = task.restore() or (0, fresh, 0.0)
    held_out = np.arange(len(x)) % 5 == 0
    for epoch in range(done, epochs):
        for batch in np.array_split(random.permutation(np.flatnonzero(~held_out)), 45):
            hidden, error = forward(weights, x[batch])
            error[np.arange(len(batch)), y[batch]] -= 1
            gradients = x[batch].T @ (error @ weights[1].T * (1 - hidden**2)), hidden.T @ error
            weights = [
                each - rate * (gradient / len(batch) + decay * each)
                for each, gradient in zip(weights, gradients, strict=True)
            ]
        chances = forward(weights, x[held_out])[1][np.arange(held_out.sum()), y[held_out]]
        loss = float(-np.log(chances + 1e-12).mean())
        task.report(step=epoch, loss=loss)
        task.checkpoint((epoch + 1, weights, loss))
    return float(loss)
