import os
import time

import jax
import torch

import callsign

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))


@callsign.function("jax.double")
def jax_double(x: jax.Array) -> tuple[jax.Array, str, int]:
    doubled = jax.jit(lambda x: x * 2)(x)
    return doubled, doubled.device.platform, events.count("cache_hits")


@callsign.function("jax.limit")
def jax_limit() -> int:
    return jax.devices()[0].memory_stats()["bytes_limit"]


@callsign.function("torch.double")
def torch_double(x: torch.Tensor) -> tuple[torch.Tensor, str, int]:
    doubled = torch.compile(lambda x: x * 2)(x.cuda())
    hits = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
    return doubled, doubled.device.type, hits


@callsign.function("torch.take")
def torch_take(size: int) -> int:
    return torch.empty(size, dtype=torch.uint8, device="cuda").numel()


@callsign.function("meet")
def meet(folder: str) -> None:
    """Returns once two processes hold the GPU at the same time."""
    torch.ones(1, device="cuda").item()
    open(f"{folder}/{os.getpid()}", "w").close()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)


@callsign.function("jax.hold")
def jax_hold(size: int) -> None:
    held = jax.numpy.zeros(size // 4).block_until_ready()
    while held.size:
        time.sleep(1)


@callsign.function("torch.hold")
def torch_hold(size: int) -> None:
    held = torch.zeros(size // 4, device="cuda")
    while held.numel():
        time.sleep(1)
