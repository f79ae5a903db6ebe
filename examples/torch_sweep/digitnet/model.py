"""The network, and the two things that we measure about it."""

import timeit

import torch
from torch import nn

from .data import Digits


def build(channels: int, layers: int) -> nn.Sequential:
    network = nn.Sequential()
    for inputs in [1] + [channels] * (layers - 1):
        network.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU()])
    return network.extend([nn.MaxPool2d(2), nn.Flatten(), nn.Linear(channels * 16, 10)])


@torch.no_grad()
def accuracy(network: nn.Module, digits: Digits) -> float:
    return (network(digits.images).argmax(1) == digits.labels).float().mean().item()


@torch.no_grad()
def latency_ms(network: nn.Module, digits: Digits) -> float:
    """The time to classify 64 images. The best of many runs is the least disturbed by others."""
    batch = digits.images[:64]
    return 1000 * min(timeit.repeat(lambda: network(batch), number=1, repeat=30))
