"""A gang: PyTorch's DistributedDataParallel, written as for torchrun. It resumes from rank 0's
checkpoint if any rank is lost."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import callsign


@callsign.function("ddp.train")
def train(steps: int) -> dict[str, torch.Tensor]:
    task = callsign.context()
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    first = 0
    if saved := task.restore():
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["steps"]
    model = DistributedDataParallel(network)
    for step in range(first, steps):
        batch = torch.Generator().manual_seed(step * task.ranks + task.rank)
        x = torch.randn(64, 8, generator=batch)
        loss = torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True).sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 19:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            task.checkpoint({**state, "steps": step + 1})
            task.report(step, loss=loss.item())
    dist.destroy_process_group()
    return network.state_dict()


if __name__ == "__main__":
    with callsign.Cluster.local(workers=2, cpus=1) as cluster:
        future = cluster.options(ranks=2).submit(train, 400)
        print(f"trained {sum(each.numel() for each in future.result().values())} weights")
        print("the last loss was", future.reports()[399]["loss"])
