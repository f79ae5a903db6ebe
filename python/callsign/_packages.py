"""Finds the versions of the installed packages, for the keys of cached calls."""

import contextlib
import os
import sys

from . import _core
from ._sources import digest

_HEADER_BYTES = 1024


def packages_digest(import_path: list[str]) -> str:
    """Covers Python and every distribution on the import path, but not where they are."""
    found: set[bytes] = set()
    for folder in import_path:
        with contextlib.suppress(OSError):
            found.update(
                _describe(os.path.join(folder, name))
                for name in os.listdir(folder or ".")
                if name.endswith((".dist-info", ".egg-info"))
            )
    return digest([sys.implementation.name, str(sys.version_info), _core.version, *sorted(found)])


def _describe(path: str) -> bytes:
    """Reads only a few lines, since importlib.metadata would add much to a worker's start."""
    lines = [os.fsencode(os.path.basename(path))]
    header = _start_of(f"{path}/METADATA" if path.endswith(".dist-info") else f"{path}/PKG-INFO")
    lines += [line for line in header.splitlines() if line.startswith(b"Version:")][:1]
    # A package from a git repository keeps its version from one commit to the next.
    if b'"commit_id"' in (origin := _start_of(f"{path}/direct_url.json")):
        lines.append(origin)
    return b"\n".join(lines)


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(_HEADER_BYTES)
    except OSError:
        return b""
