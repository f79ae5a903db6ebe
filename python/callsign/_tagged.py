"""A tagged value: plain data, and a tag that tells the receiver what to make of it."""

import enum
import importlib
from types import ModuleType
from typing import Any, Literal

from ._errors import NotData

Library = Literal[
    "pandas", "pyarrow", "polars", "scipy.sparse", "scipy.interpolate", "scipy.stats", "sklearn"
]


class Tagged(dict[str, Any]):
    """A value that was left as plain data. If it is sent or saved, it is the original again."""

    def __init__(self, tag: str, data: Any) -> None:
        super().__init__(tag=tag, data=data)


class Opening(enum.IntEnum):
    """How tagged values are opened. Numbered as in the core."""

    STRICT = 0
    STORED = 1
    PLAIN = 2


class Missing(NotData):
    """The value may be sound, but this process lacks the library or class that it needs."""


def require(condition: object, problem: str) -> None:
    """For a check of a received value. The caller of the opener says which value is damaged."""
    if not condition:
        raise ValueError(problem)


def library(name: Library) -> ModuleType:
    """Imports one of the optional libraries. The name must never come from a message."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Missing(f"a value needs {name}, which can't be imported here: {error}") from None
