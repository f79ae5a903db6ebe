"""A small convolutional network for handwritten digits, and its training."""

# Workers load the package, and this import registers its function.
from .training import train

__all__ = ["train"]
