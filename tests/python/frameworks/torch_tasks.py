import os

import killed_sweep
import numpy as np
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


class Training:
    def __init__(self):
        self.network = torch.nn.Sequential(model(0), torch.nn.Dropout(0.2))
        self.adam = torch.optim.Adam(self.network.parameters(), lr=0.05)
        self.scheduler = torch.optim.lr_scheduler.MultiStepLR(self.adam, [2, 4], gamma=0.5)
        np.random.seed(0)

    def state(self):
        parts = {name: each.state_dict() for name, each in vars(self).items()}
        return {**parts, "torch": torch.get_rng_state(), "numpy": np.random.get_state()}

    def load(self, state):
        for name, each in vars(self).items():
            each.load_state_dict(state[name])
        torch.set_rng_state(state["torch"])
        np.random.set_state(state["numpy"])


@callsign.function("torch.resume")
def resume(by_template: bool, gate: str) -> None:
    task, training = callsign.context(), Training()
    if saved := task.restore(like=training.state() if by_template else None):
        training.load(saved)
    for epoch in range(training.scheduler.last_epoch, 6):
        x = torch.randn(16, 4) + np.random.normal()
        loss = (training.network(x) - x[:, :1]).square().mean()
        training.adam.zero_grad()
        loss.backward()
        training.adam.step()
        training.scheduler.step()
        task.report({"loss": loss.detach(), "attempt": task.attempt})
        task.checkpoint(training.state())
        killed_sweep.pause_after(epoch, gate)
