"""The `%%callsign_module` cell magic."""

import importlib.util
import itertools
import linecache
import os
import shlex
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

from . import _registry
from ._errors import BadOption
from ._open_clusters import newest_open

# What this process last wrote to each file.
_written: dict[Path, bytes] = {}


class LaterModules:
    """The files that cells write after a private cluster has started. Its workers are given the
    path of this list, and read it again at each reload."""

    def __init__(self, given: list[str]) -> None:
        self._known = {Path(each).resolve() for each in given}
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.as_module = f"@/proc/{os.getpid()}/fd/{self._file.fileno()}"
        _lists.add(self)

    def add(self, path: Path) -> None:
        # A module may also have been given by its name.
        if not {path.resolve(), path.resolve().with_suffix("")} & self._known:
            self._known.add(path.resolve())
            self._file.write(os.fsencode(path) + b"\n")


_lists: "weakref.WeakSet[LaterModules]" = weakref.WeakSet()


def _running_shell() -> Any:
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def later_modules(given: list[str]) -> LaterModules | None:
    return LaterModules(given) if _running_shell() is not None else None


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext callsign`. Importing callsign in a notebook does the same."""

    def callsign_module(line: str, cell: str) -> None:
        """%%callsign_module tasks.py

        Writes the cell to that file, for workers to load, and imports its names here too. After
        an edit, run the cell again and call cluster.reload().
        """
        path = _path_from(line)
        _write(path, cell.encode())
        shell.push(_import(path, cell))
        for each in _lists:
            each.add(path)
        if newest_open():
            print("workers keep the code that they have until cluster.reload()", file=sys.stderr)

    shell.register_magic_function(callsign_module, "cell")


def register_if_running() -> None:
    if (shell := _running_shell()) is not None:
        load_ipython_extension(shell)


def _path_from(line: str) -> Path:
    words = shlex.split(line)
    path = Path(words[0].removesuffix(".py") + ".py") if len(words) == 1 else None
    if path is None or not path.stem.isidentifier():
        raise BadOption("name one file that Python can import: %%callsign_module tasks.py")
    path = path.expanduser().absolute()
    taken = sys.modules.get(path.stem)
    if path.stem in sys.stdlib_module_names or (
        taken and getattr(taken, "__file__", None) != str(path)
    ):
        raise BadOption(f"there is another module named {path.stem}; choose another name")
    return path


def _write(path: Path, source: bytes) -> None:
    if path.exists() and path.read_bytes() not in (source, _written.get(path)):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
        backup = path.rename(next(name for name in names if not name.exists()))
        print(f"{path.name} had other contents, which are now in {backup.name}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source)
    _written[path] = source
    # Python would reuse stale bytecode if the file's size and mtime, in seconds, are unchanged.
    Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
    linecache.cache.pop(str(path), None)


def _import(path: Path, source: str) -> dict[str, Any]:
    """Returns the module's public names."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    for name in [name for name, each in _registry.by_name.items() if each.place.file == str(path)]:
        del _registry.by_name[name]
    exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}
