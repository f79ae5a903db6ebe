"""scikit-learn's 1,797 handwritten digits, of 8 by 8 pixels."""

from typing import NamedTuple

import torch
from sklearn.datasets import load_digits


class Digits(NamedTuple):
    images: torch.Tensor
    labels: torch.Tensor


def load() -> tuple[Digits, Digits]:
    """Returns the training set and the validation set, which is every fifth image."""
    pixels, classes = load_digits(return_X_y=True)
    images = torch.tensor(pixels / 16, dtype=torch.float32).reshape(-1, 1, 8, 8)
    labels = torch.tensor(classes)
    held_out = torch.arange(len(labels)) % 5 == 0
    return Digits(images[~held_out], labels[~held_out]), Digits(images[held_out], labels[held_out])
