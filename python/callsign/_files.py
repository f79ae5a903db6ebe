"""Saves any value to one file, and loads it back."""

import os
from typing import Any, TypeVar, overload

from . import _core
from ._rebuild import fill

T = TypeVar("T")
Path = str | os.PathLike[str]


def save(
    path: Path,
    value: object,
    *,
    checksum: bool = True,
    durable: bool = True,
    compress: bool = False,
) -> None:
    """Writes .npy or .npz by the name's suffix, and otherwise safetensors, which holds any value.

    The write is atomic: the file ends up with all of its old contents or all of the new. Without
    `durable` it may not survive a power cut. `compress` is for .npz.
    """
    _core.save(path, value, checksum, durable, compress)


@overload
def load(
    path: Path,
    like: None = None,
    *,
    entry: str | None = None,
    verify: bool = True,
    mmap: bool = False,
    plain: bool = False,
) -> Any: ...
@overload
def load(
    path: Path,
    like: T,
    *,
    entry: str | None = None,
    verify: bool = True,
    mmap: bool = False,
    plain: bool = False,
) -> T: ...
def load(
    path: Path,
    like: Any = None,
    *,
    entry: str | None = None,
    verify: bool = True,
    mmap: bool = False,
    plain: bool = False,
) -> Any:
    """Reads safetensors, .npy (an array) or .npz (a dict). Never unpickles.

    `like` is a template, as for `rebuild`. `entry`, such as "params/dense", reads only that part.
    Without `verify`, checksums are not compared. With `mmap`, the arrays of a safetensors file are
    used in place, so the file must not be overwritten while they live. With `plain`, estimators,
    models and registered types are left as data, and so is a value whose library is missing.
    """
    value = _core.load(path, like, entry, verify, mmap, plain)
    return value if like is None else fill(value, like)
