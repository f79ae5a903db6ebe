"""Checks that the workers have the code that this program has."""

import contextlib
import os
import struct
import sys
import time
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from ._errors import BuildMismatch
from ._sources import digest, module_name

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

# Maps each file to its import spec and its digest at that time. The disk may change later.
_imported: dict[str, tuple[object, str]] = {}


class _ReloadCounter:
    """An import hook that only counts `importlib.reload` calls, which force a new comparison."""

    count = 0

    def find_spec(self, name: str, path: object, target: object = None, /) -> None:
        self.count += target is not None


reloads = _ReloadCounter()


def note_imported_files(defining_file: str) -> None:
    """Records imported files' digests. Called on registration, which is soon after import."""
    if reloads not in sys.meta_path:
        sys.meta_path.insert(0, reloads)
    # A script may be run again, with no new spec.
    _imported.pop(defining_file, None)
    for module in list(sys.modules.values()):
        # Bypass the module's own getattr, which would make a lazy module load.
        with contextlib.suppress(AttributeError, OSError):
            names = object.__getattribute__(module, "__dict__")
            file, spec = names.get("__file__"), names.get("__spec__")
            if not _is_own_source(file):
                continue
            file = os.path.abspath(file)
            if file not in _imported or _imported[file][0] is not spec:
                _imported[file] = (spec, "" if _was_edited_since(spec) else _digest_of(file))
    if defining_file not in _imported:
        _imported[defining_file] = (None, _digest_of(defining_file))


def take_files_from_disk() -> None:
    """After a cluster's reload, treats the files now on disk as this program's code."""
    for file, (spec, _) in list(_imported.items()):
        with contextlib.suppress(OSError):
            _imported[file] = (spec, _digest_of(file))


def require_same_files(
    name: str, defining_file: str, theirs: dict[str, str], loaded_at: float
) -> None:
    """`theirs` has the digests of the workers' files, by their paths below the import path."""
    own = _among(theirs, defining_file)
    if not own:
        return
    changed = []
    for relative, their_digest in sorted(theirs.items()):
        module = sys.modules.get(module_name(relative))
        path = (
            defining_file
            if relative == own
            else _locate(relative, module, defining_file.removesuffix(own))
        )
        # Skip the driver's script, which may be in the build only because it is beside the modules.
        if path is None or (module is None and relative != own and _is_main_script(path)):
            continue
        if _digest_here(path, getattr(module, "__spec__", None), loaded_at) not in (
            None,
            their_digest,
        ):
            changed.append(path)
    if changed:
        raise BuildMismatch(
            f"the workers have other code for {name} than this program has in "
            f"{', '.join(changed)}\n"
            "  after an edit, call cluster.reload(), or run this program again on reloaded "
            "workers; to run their code as it is, call the function by its name"
        )


def require_same_definition(name: str, defining_file: str, theirs: dict[str, str]) -> None:
    """Requires that the workers have the defining file, or a copy of it under another name."""
    if (
        theirs
        and not _among(theirs, defining_file)
        and _digest_here(defining_file, None, time.time()) not in theirs.values()
    ):
        raise BuildMismatch(
            f"this program defines {name} in {defining_file}, and the workers in another file\n"
            "  start them with this one, or call the function by its name"
        )


def _among(relative_paths: Iterable[str], file: str) -> str:
    matches = (each for each in relative_paths if file.endswith(os.sep + each))
    return max(matches, key=len, default="")


def _is_main_script(path: str) -> bool:
    return path == os.path.abspath(getattr(sys.modules.get("__main__"), "__file__", ""))


def _is_own_source(file: object) -> bool:
    return (
        isinstance(file, str)
        and file.endswith(".py")
        and "-packages" + os.sep not in file
        and not file.startswith(_STANDARD_LIBRARY)
    )


def _was_edited_since(spec: Any) -> bool:
    """Whether the source was edited since its import, judging by the bytecode written then."""
    if sys.dont_write_bytecode or type(getattr(spec, "loader", None)) is not SourceFileLoader:
        return False
    try:
        with open(spec.cached, "rb") as bytecode:
            _, flags, seconds, size = struct.unpack("<4I", bytecode.read(16))
        source = os.stat(spec.origin)
    except (OSError, TypeError, struct.error):
        return False
    is_current = flags != 0 or (seconds, size) == (int(source.st_mtime) % 2**32, source.st_size)
    return not is_current and os.access(os.path.dirname(spec.cached), os.W_OK)


def _locate(relative: str, module: object, root: str) -> str | None:
    """The file that this program has imported, or would."""
    file = getattr(module, "__file__", None)
    if isinstance(file, str) and file.endswith(os.sep + relative):
        return os.path.abspath(file)
    paths = (os.path.abspath(os.path.join(folder, relative)) for folder in (root, *sys.path))
    return next(filter(os.path.isfile, paths), None)


def _digest_here(path: str, spec: object, loaded_at: float) -> str | None:
    """Returns this program's digest, or None for a file edited since the workers loaded theirs.
    Such an edit is meant for the next run."""
    if path in _imported and (spec is None or spec is _imported[path][0]):
        return _imported[path][1]
    with contextlib.suppress(OSError):
        if path in _imported or os.stat(path).st_ctime <= loaded_at:
            return _digest_of(path)
    return None


def _digest_of(path: str) -> str:
    return digest([Path(path).read_bytes()])
