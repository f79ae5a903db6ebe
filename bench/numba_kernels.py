"""The example kernels as a user of Numba would write them."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Function = Callable[..., Any]
f32 = np.float32


def numba_functions() -> dict[str, Function]:
    """New ones each time, so that each compiles at its first call."""
    jit: Callable[[Function], Function] = numba.njit(fastmath=True, error_model="numpy")

    @jit
    def gelu(x: Any) -> Any:
        return x / (f32(1) + np.exp(f32(-1.5957691216) * (x + f32(0.044715) * x * x * x)))

    @jit
    def softmax(x: Any) -> Any:
        y = np.empty_like(x)
        for row in range(x.shape[0]):
            highest, total = x[row].max(), f32(0)
            for at in range(x.shape[1]):
                y[row, at] = np.exp(x[row, at] - highest)
                total += y[row, at]
            for at in range(x.shape[1]):
                y[row, at] /= total
        return y

    @jit
    def layer_norm(x: Any, scale: Any, shift: Any) -> Any:
        y, width = np.empty_like(x), x.shape[1]
        for row in range(x.shape[0]):
            total, squares = f32(0), f32(0)
            for at in range(width):
                total += x[row, at]
            mean = total / f32(width)
            for at in range(width):
                squares += (x[row, at] - mean) * (x[row, at] - mean)
            gain = f32(1) / np.sqrt(squares / f32(width) + f32(1e-5))
            for at in range(width):
                y[row, at] = (x[row, at] - mean) * gain * scale[at] + shift[at]
        return y

    @jit
    def attention(q: Any, k: Any, v: Any) -> Any:
        y = np.empty_like(q)
        for head in range(len(q)):
            y[head] = softmax((q[head] * f32(q.shape[2] ** -0.5)) @ k[head].T) @ v[head]
        return y

    return {
        "nn.gelu": gelu,
        "nn.softmax": softmax,
        "nn.layer_norm": layer_norm,
        "nn.attention": attention,
        "nn.mlp_step": jit(numba_mlp_step(softmax)),
    }


def numba_mlp_step(softmax: Function) -> Function:
    def step(
        x: Any, labels: Any, w1: Any, b1: Any, w2: Any, b2: Any, w3: Any, b3: Any, rate: float
    ) -> Any:
        h1 = np.maximum(x @ w1 + b1, f32(0))
        h2 = np.maximum(h1 @ w2 + b2, f32(0))
        g3, loss = softmax(h2 @ w3 + b3), 0.0
        for row in range(len(x)):
            loss -= np.log(g3[row, labels[row]]) / len(x)
            g3[row, labels[row]] -= 1
        g3 *= f32(rate / len(x))
        g2 = (g3 @ w3.T) * (h2 > 0)
        g1 = (g2 @ w2.T) * (h1 > 0)
        first = (loss, w1 - x.T @ g1, b1 - g1.sum(axis=0), w2 - h1.T @ g2, b2 - g2.sum(axis=0))
        return (*first, w3 - h2.T @ g3, b3 - g3.sum(axis=0))

    return step
