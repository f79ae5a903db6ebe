"""One trial: data-parallel training that reports and saves after each epoch."""

from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import callsign

from . import data, model

BATCH_SIZE = 64


def batches(digits: data.Digits, seed: int) -> Iterator[data.Digits]:
    """This rank's share of each batch. Every rank must pass the same seed."""
    order = torch.randperm(len(digits.labels), generator=torch.Generator().manual_seed(seed))
    for batch in order.split(BATCH_SIZE):
        share = batch[dist.get_rank() :: dist.get_world_size()]
        yield data.Digits(digits.images[share], digits.labels[share])


@callsign.function("digitnet.train")
def train(channels: int, layers: int, rate: float, epochs: int = 12) -> dict[str, float]:
    task = callsign.context()
    training, validation = data.load()
    torch.manual_seed(task.seed)
    network = model.build(channels, layers)
    optimizer = torch.optim.Adam(network.parameters(), lr=rate)

    epochs_done = 0
    if saved := task.restore():
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        epochs_done = saved["epoch"]
        print(f"rank {task.rank} goes on after epoch {epochs_done}")

    # Callsign has set the variables that torchrun would.
    dist.init_process_group("gloo")
    try:
        parallel = DistributedDataParallel(network)
        for epoch in range(epochs_done + 1, epochs + 1):
            for images, labels in batches(training, task.seed + epoch):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(parallel(images), labels).backward()
                optimizer.step()
            # Only rank 0's reports and checkpoints count. After a pruning, the next report raises.
            task.report(step=epoch, accuracy=model.accuracy(network, validation))
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            task.checkpoint({**state, "epoch": epoch})
        return {
            "accuracy": model.accuracy(network, validation),
            "latency_ms": model.latency_ms(network, validation),
            "ranks": dist.get_world_size(),
        }
    finally:
        dist.destroy_process_group()
