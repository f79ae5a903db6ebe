"""The example kernels as a user of JAX would write them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Function = Callable[..., Any]


def jax_layer_norm(x: Any, scale: Any, shift: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale + shift


def jax_attention(q: Any, k: Any, v: Any) -> Any:
    return jax.nn.softmax(jnp.einsum("hqd,hkd->hqk", q, k) * q.shape[-1] ** -0.5) @ v


def jax_mlp_step(x: Any, labels: Any, *parameters_and_rate: Any) -> Any:
    *parameters, rate = parameters_and_rate

    def loss_of(parameters: Any) -> Any:
        w1, b1, w2, b2, w3, b3 = parameters
        scores = jax.nn.relu(jax.nn.relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3
        return -(jax.nn.log_softmax(scores) * jax.nn.one_hot(labels, len(b3))).sum(-1).mean()

    loss, slopes = jax.value_and_grad(loss_of)(parameters)
    return loss, *(p - rate * s for p, s in zip(parameters, slopes, strict=True))


JAX: dict[str, Function] = {
    "nn.gelu": jax.nn.gelu,
    "nn.softmax": jax.nn.softmax,
    "nn.layer_norm": jax_layer_norm,
    "nn.attention": jax_attention,
    "nn.mlp_step": jax_mlp_step,
}
