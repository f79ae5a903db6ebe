"""The trials that every system runs: a network of two hidden layers, on handwritten digits."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

DIGITS = Path(__file__).parents[2] / "examples" / "digits" / "digits.npz"
# race.py sets both. The folder is new for each run.
FOLDER = os.environ["TUNING_FOLDER"]
GRID: dict[str, list[Any]] = json.loads(os.environ["TUNING_GRID"])
AT_ONCE = 2
# Chosen so that a trial takes about a second.
EPOCHS = 28


def accuracies(width: int, rate: float) -> Iterator[float]:
    """Trains on one thread, and yields the held-out accuracy after each epoch."""
    start = time.monotonic()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with np.load(DIGITS) as digits:
        images, labels = torch.tensor(digits["images"]), torch.tensor(digits["labels"])
    network = torch.nn.Sequential(
        *(torch.nn.Linear(64, width), torch.nn.ReLU()),
        *(torch.nn.Linear(width, width), torch.nn.ReLU()),
        torch.nn.Linear(width, 10),
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=rate)

    training_seconds = 0.0
    for _ in range(EPOCHS):
        epoch_start = time.monotonic()
        for batch in torch.randperm(1440).split(32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        accuracy = (network(images[1440:]).argmax(1) == labels[1440:]).float().mean().item()
        training_seconds += time.monotonic() - epoch_start
        yield accuracy

    # From these, race.py checks that the systems did the same work, and sees where the time went.
    record = {"point": [width, rate], "accuracy": accuracy, "training_seconds": training_seconds}
    with open(f"{FOLDER}/trials.jsonl", "a") as file:
        print(json.dumps(record | {"start": start, "end": time.monotonic()}), file=file)
