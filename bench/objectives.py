"""Functions to minimise, each with its space and its least value."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import callsign

Params = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Objective:
    function: Callable[[Params], float]
    parameters: dict[str, dict[str, Any]]
    least: float
    # The deviation of the normal noise that a search sees on top of the function.
    noise: float = 0


def cube(size: int, low: float, high: float) -> dict[str, dict[str, Any]]:
    return {f"x{at}": {"min": float(low), "max": float(high)} for at in range(size)}


def log_range(low: float, high: float) -> dict[str, Any]:
    return {"distribution": "log_uniform_values", "min": low, "max": high}


def coordinates(params: Params) -> list[float]:
    return [value for name, value in sorted(params.items()) if name.startswith("x")]


def branin(params: Params) -> float:
    x, y = coordinates(params)
    bowl = (y - 5.1 * x * x / (4 * math.pi**2) + 5 * x / math.pi - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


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
    distances = (HARTMANN_SLOPES * (coordinates(config) - HARTMANN_MIDDLES) ** 2).sum(axis=1)
    return float(-HARTMANN_DEPTHS @ np.exp(-distances))


def rosenbrock(params: Params) -> float:
    xs = coordinates(params)
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in zip(xs, xs[1:], strict=False))


def styblinski_tang(params: Params) -> float:
    return sum(x**4 - 16 * x * x + 5 * x for x in coordinates(params)) / 2


def levy(params: Params) -> float:
    ws = [1 + (x - 1) / 4 for x in coordinates(params)]
    middle = sum((w - 1) ** 2 * (1 + 10 * math.sin(math.pi * w + 1) ** 2) for w in ws[:-1])
    last = (ws[-1] - 1) ** 2 * (1 + math.sin(2 * math.pi * ws[-1]) ** 2)
    return math.sin(math.pi * ws[0]) ** 2 + middle + last


def log_ridge(params: Params) -> float:
    """A valley across three log scales, beside a cliff where training would diverge."""
    rate, decay, warmup = (math.log10(params[name]) for name in ("rate", "decay", "warmup"))
    valley = (rate + 2.5) ** 2 + 2 * (rate + decay + 6.5) ** 2 + 0.5 * abs(warmup - 2.2)
    return valley + (1000 if rate > -1 else 0)


# For each: what it costs at best, and the logarithm of its best rate.
OPTIMISERS = {
    "sgd": (0.3, -1.0),
    "momentum": (0.15, -2.0),
    "adam": (0.0, -3.2),
    "lion": (0.1, -4.2),
}
ACTIVATIONS = {"relu": 0.05, "tanh": 0.2, "gelu": 0.0}


def network(params: Params) -> float:
    """Choices that move the best of the numbers."""
    cost, best_rate = OPTIMISERS[params["optimiser"]]
    miss = math.log10(params["rate"]) - best_rate
    size = 0.03 * (params["layers"] - 5) ** 2 + (params["dropout"] - 0.05 * params["layers"]) ** 2
    return float(cost + ACTIVATIONS[params["activation"]] + 1 - math.exp(-miss * miss) + size)


def shifted_wells(params: Params) -> float:
    """Each of three choices shifts one coordinate of a rippled bowl."""
    total = 0.0
    for at, x in enumerate(coordinates(params)):
        choice = "abcde".index(params[f"choice{at}"])
        miss = x - (choice - 2) * 0.6
        total += miss * miss + 0.3 * (1 - math.cos(4 * miss)) + 0.25 * ((choice * 3 + at) % 5)
    return total


OBJECTIVES = {
    "Branin": Objective(
        branin, {"x0": {"min": -5.0, "max": 10.0}, "x1": {"min": 0.0, "max": 15.0}}, 0.397887357
    ),
    "Hartmann-6": Objective(hartmann, cube(6, 0, 1), -3.32236802),
    "Rosenbrock-4": Objective(rosenbrock, cube(4, -2, 2), 0),
    "Styblinski-Tang-5": Objective(styblinski_tang, cube(5, -5, 5), 5 * -39.16616571),
    "Levy-4, noisy": Objective(levy, cube(4, -10, 10), 0, noise=0.5),
    "Ridge, log scales": Objective(
        log_ridge,
        {"rate": log_range(1e-6, 1), "decay": log_range(1e-8, 0.1), "warmup": log_range(1, 1e4)},
        0,
    ),
    "Network, mixed and noisy": Objective(
        network,
        {
            "optimiser": {"values": list(OPTIMISERS)},
            "activation": {"values": list(ACTIVATIONS)},
            "rate": log_range(1e-5, 1),
            "layers": {"min": 1, "max": 8},
            "dropout": {"min": 0.0, "max": 0.8},
        },
        0,
        noise=0.02,
    ),
    "Wells, categorical": Objective(
        shifted_wells,
        {**cube(3, -2, 2), **{f"choice{at}": {"values": list("abcde")} for at in range(3)}},
        0,
    ),
}
