"""Points the compile caches of JAX, Numba and PyTorch into the worker's cache directory.

python/CPU/jax/          JAX keys each entry on the whole computation and its own version.
python/CPU/BUILD/numba/  These two don't notice edits to a function's callees, so each build of the
python/CPU/BUILD/torch/  user's code and set of installed packages gets its own folder.
"""

import contextlib
import fcntl
import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from . import _core
from ._sources import digest

_PRUNE_INTERVAL_SECONDS = 60
_BY_BUILD = {
    "NUMBA_CACHE_DIR": "numba",
    "TORCHINDUCTOR_CACHE_DIR": "torch",
    "TRITON_CACHE_DIR": "torch/triton",
}


class Caches:
    def __init__(self, directory: str) -> None:
        """Call before importing the frameworks. Raises BadFile if others can write there."""
        self._root = _private_root(Path(directory))
        self._host = self._root / _cpu()
        self._variables = [name for name in _BY_BUILD if not os.environ.get(name)]
        self._lock = -1
        self._pruned_at = -float("inf")
        if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(self._host / "jax")
            # By default JAX keeps nothing that compiled in under a second.
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

    def use_build(self, fingerprint: str) -> None:
        folder = self._host / digest([fingerprint, sys.version, *_installed_packages()])
        for name in self._variables:
            os.environ[name] = str(folder / _BY_BUILD[name])
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if self._lock >= 0:
                os.close(self._lock)
            self._lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            os.utime(self._lock)

    def clean_up(self) -> None:
        if time.monotonic() - self._pruned_at >= _PRUNE_INTERVAL_SECONDS:
            self._pruned_at = time.monotonic()
            prune(self._root, _core.max_cache_bytes())


def prune(root: Path, max_bytes: int) -> None:
    """Removes JAX's entries and whole builds, least recently used first. Skips a build that an
    executor is using, since PyTorch assumes that its files still exist."""
    units = []
    for unit in itertools.chain(root.glob("*/jax/*"), root.glob("*/*/lock")):
        unit = unit.parent if unit.name == "lock" else unit
        with contextlib.suppress(OSError):
            files = [path.stat() for path in (unit, *unit.rglob("*")) if path.is_file()]
            used = max((max(file.st_atime, file.st_mtime) for file in files), default=0)
            units.append((used, sum(file.st_size for file in files), unit))
    total = 0
    for _, size, unit in sorted(units, reverse=True):
        total += size
        with contextlib.suppress(OSError):
            if unit.is_file() and total > max_bytes:
                unit.unlink()
            elif unit.is_dir() and (total > max_bytes or size == 0):
                with open(unit / "lock", "r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(unit)


def _private_root(directory: Path) -> Path:
    """Falls back to a temporary folder if read-only, or Numba would cache beside the sources."""
    for base in (directory, Path(tempfile.gettempdir()) / f"callsign-cache-{os.geteuid()}"):
        _core.make_private_directory(base)
        _core.make_private_directory(base / "python")
        if os.access(base / "python", os.W_OK):
            break
    return base / "python"


def _cpu() -> str:
    wanted = ("vendor_id", "model name", "flags", "Features", "CPU implementer", "CPU part")
    with open("/proc/cpuinfo") as lines:
        first = itertools.takewhile(str.strip, lines)
        facts = [line for line in first if line.partition(":")[0].strip() in wanted]
    return digest([os.uname().machine, *facts])[:16]


def _installed_packages() -> list[str]:
    """Returns the names of the .dist-info folders, which include the packages' versions."""
    names: set[str] = set()
    for folder in sys.path:
        with contextlib.suppress(OSError):
            names.update(name for name in os.listdir(folder) if name.endswith(".dist-info"))
    return sorted(names)
