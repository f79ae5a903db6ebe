"""What each kernel computes, in NumPy and float64, and inputs to try it on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def gelu(x: Array) -> Array:
    y: Array = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return y


def softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    y: Array = exponentials / exponentials.sum(-1, keepdims=True)
    return y


def layer_norm(x: Array, scale: Array, shift: Array) -> Array:
    y: Array = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    y *= scale
    y += shift
    return y


def attention(q: Array, k: Array, v: Array) -> Array:
    y: Array = softmax(q @ k.mT / np.sqrt(q.shape[-1])) @ v
    return y


def mlp_step(x: Array, labels: Array, *parameters_and_rate: Any) -> tuple[Any, ...]:
    w1, b1, w2, b2, w3, b3, rate = parameters_and_rate
    rows = np.arange(len(x))
    h1 = np.maximum(x @ w1 + b1, 0)
    h2 = np.maximum(h1 @ w2 + b2, 0)
    g3 = softmax(h2 @ w3 + b3)
    loss = -np.log(g3[rows, labels]).mean()
    g3[rows, labels] -= 1
    g2 = (g3 @ w3.T) * (h2 > 0)
    g1 = (g2 @ w2.T) * (h1 > 0)
    slopes = (x.T @ g1, g1.sum(0), h1.T @ g2, g2.sum(0), h2.T @ g3, g3.sum(0))
    parameters = (w1, b1, w2, b2, w3, b3)
    return loss, *(p - rate / len(x) * s for p, s in zip(parameters, slopes, strict=True))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "nn.gelu": gelu,
    "nn.softmax": softmax,
    "nn.layer_norm": layer_norm,
    "nn.attention": attention,
    "nn.mlp_step": mlp_step,
}


def inputs(name: str, sizes: Sequence[int], dtype: Any = np.float32) -> list[Any]:
    """`sizes` is the first argument's shape; for the MLP, the batch and then each width."""
    random = np.random.default_rng(0)

    def normal(*shape: int, scale: float = 1) -> Array:
        return (scale * random.standard_normal(shape)).astype(dtype)

    if name == "nn.mlp_step":
        batch, *widths = sizes
        arguments: list[Any] = [normal(batch, widths[0]), random.integers(0, widths[-1], batch)]
        for before, after in zip(widths, widths[1:], strict=False):
            arguments += [normal(before, after, scale=before**-0.5), normal(after, scale=0.1)]
        return [*arguments, 0.1]
    if name == "nn.layer_norm":
        return [normal(*sizes), normal(sizes[-1]), normal(sizes[-1])]
    return [normal(*sizes) for _ in range(3 if name == "nn.attention" else 1)]


def error(name: str, arguments: Sequence[Any], result: Any) -> float:
    """The greatest error in a result, as a share of the greatest right value in the same array."""
    wide = [a.astype(float) if getattr(a, "dtype", None) == np.float32 else a for a in arguments]
    expected = FUNCTIONS[name](*wide)
    several = isinstance(expected, tuple)
    pairs = zip(expected, result, strict=True) if several else [(expected, result)]
    errors = [
        np.abs(np.asarray(got, float) - right).max() / (np.abs(right).max() or 1)
        if np.shape(got) == np.shape(right)
        else np.inf
        for right, got in pairs
    ]
    return float(np.max(errors))
