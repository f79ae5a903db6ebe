import os

import tasks
import torch

import callsign


def model(seed):
    torch.manual_seed(seed)
    return torch.nn.Sequential(
        torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1)
    )


@callsign.function("torch.train")
def train(start: dict, x: torch.Tensor) -> tuple[dict, torch.Tensor]:
    network = model(99)
    network.load_state_dict(callsign.rebuild(start, like=network.state_dict()))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05)
    for _ in range(20):
        optimizer.zero_grad()
        (network(x) - x[:, :1]).square().mean().backward()
        optimizer.step()
    return network.state_dict(), network.eval()(x)


@callsign.function("torch.double")
def double(x: torch.Tensor) -> tuple[torch.Tensor, str]:
    return x.mul_(2), tasks.mapping_of(x.view(torch.uint8).numpy())


@callsign.function("torch.compiled")
def compiled() -> tuple[float, int, str]:
    value = torch.compile(lambda x: x.sin() + 1)(torch.zeros(1)).item()
    hits = torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"]
    return value, hits, os.environ["TORCHINDUCTOR_CACHE_DIR"]
