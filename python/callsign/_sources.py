"""The user's own Python files, as a worker loaded them.

A worker's first executor reads them from disk. The others import from its copies, so no later edit
gets into the build that the worker advertises. Installed packages are left to Python.
"""

import dataclasses
import fnmatch
import functools
import hashlib
import importlib.abc
import importlib.machinery as machinery
import importlib.util
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from . import _core
from ._imports import Imports, imports_in
from ._site.sitecustomize import compile_kept


@dataclasses.dataclass
class File:
    path: str
    # The package's search folders, or None for a plain module.
    folders: list[str] | None
    digest: str
    contents: bytes

    @property
    def is_extension(self) -> bool:
        return self.path.endswith(tuple(machinery.EXTENSION_SUFFIXES))

    def split_path(self, name: str) -> tuple[str, str]:
        """The folder from which it is imported as `name`, and its path below that."""
        parts = self.path.split(os.sep)
        depth = name.count(".") + (self.folders is not None) + 1
        return os.sep.join(parts[:-depth]) or os.sep, os.sep.join(parts[-depth:])


def digest(parts: Iterable[str | bytes]) -> str:
    state = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()


def _read(path: str, folders: Iterable[str] | None) -> File:
    data = Path(path).read_bytes()
    return File(
        path,
        None if folders is None else list(folders),
        hashlib.blake2b(data, digest_size=16).hexdigest(),
        data,
    )


class _KeptLoader(machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> types.CodeType:
        return compile_kept(self, self._source)


class Sources(importlib.abc.MetaPathFinder):
    def __init__(self, files: dict[str, File] | None) -> None:
        """Without `files`, reads and records files from disk until `recording` is turned off."""
        self.recording = files is None
        self.files = files or {}
        # The modules that were really imported, in order.
        self.imported: list[str] = []
        # What the first executor looked for, and did not find, while it ran the modules.
        self.absent: set[str] = set()
        self._foreign = {name.partition(".")[0] for name in sys.modules}
        self._own: set[str] = set()
        self._fixed: set[str] = set()

    def is_free(self, name: str) -> bool:
        return not (name in self._foreign or name in sys.stdlib_module_names or name in self.files)

    def is_foreign(self, name: str) -> bool:
        """Whether its package was here before any of the user's code ran."""
        return name.partition(".")[0] in self._foreign

    def add_file(self, name: str, path: str) -> None:
        self.files[name] = _read(path, None)
        self._fixed.add(name)

    def add_package(self, name: str) -> None:
        """Treats the whole package of `name` as the user's own, even if it is installed."""
        self._own.add(name.partition(".")[0])

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if self.recording:
            self._record(fullname, path, importing=True)
        file = self.files.get(fullname)
        if file is None:
            return self._spec_as_it_was(fullname, path)
        self.imported.append(fullname)
        loader = (
            machinery.ExtensionFileLoader(fullname, file.path)
            if file.is_extension
            else _KeptLoader(fullname, file.path, file.contents)
        )
        return importlib.util.spec_from_file_location(
            fullname, file.path, loader=loader, submodule_search_locations=file.folders
        )

    def _spec_as_it_was(
        self, name: str, folders: Sequence[str] | None
    ) -> machinery.ModuleSpec | None:
        """Handles a module with no file in the build, which may have come or gone on disk since."""
        if self.recording:
            return None
        if name in self.absent:
            found = self._search(name, folders)
            if found and found.origin and not is_installed(found):
                raise ModuleNotFoundError(f"No module named {name!r} in this build", name=name)
        elif any(each.startswith(name + ".") for each in self.files) and not self._search(
            name, folders
        ):
            return machinery.ModuleSpec(name, None, is_package=True)
        return None

    def forget_unimported(self) -> None:
        """Drops unimported files, which may resolve elsewhere now that modules have set
        sys.path."""
        kept = {*self.imported, *self._fixed}
        self.files = {name: file for name, file in self.files.items() if name in kept}

    def closure(
        self, names: Iterable[str], *, main_blocks: bool = True, dynamic: bool = True
    ) -> set[str]:
        """Records these modules and all that they may import, even inside functions, without
        running them. Returns the ones that are the user's own. `main_blocks` follows imports under
        `if __name__ == "__main__":`, and `dynamic` follows calls of importlib."""
        seen: set[str] = set()
        waiting = list(names)
        while waiting:
            parts = waiting.pop().split(".")
            folders: list[str] | None = None
            for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
                folders = (
                    self.files[name].folders if name in self.files else self._record(name, folders)
                )
                if name in self.files and name not in seen:
                    seen.add(name)
                    imports = self.imports_of(name, main_blocks)
                    waiting += imports.modules
                    waiting += self._dynamic_imports(name, imports) if dynamic else ()
                if folders is None:
                    break
        return seen

    def imports_of(self, name: str, main_block: bool = True) -> Imports:
        file = self.files[name]
        package = name if file.folders is not None else name.rpartition(".")[0]
        main_block = main_block or b"__main__" not in file.contents
        return Imports() if file.is_extension else imports_in(file.contents, package, main_block)

    def fingerprint(self, names: Iterable[str]) -> str:
        return digest(part for name in sorted(names) for part in (name, self.files[name].digest))

    def code_fingerprint(self, names: Iterable[str]) -> str:
        """Like `fingerprint`, but ignores comments and main blocks."""
        parts: list[str | bytes] = []
        for name in sorted(names):
            file = self.files[name]
            parts += [name, file.digest if file.is_extension else _core.module_code(file.contents)]
        return digest(parts)

    def _dynamic_imports(self, name: str, imports: Imports) -> Iterator[str]:
        """Yields the modules that `name` may load with importlib, except ones that it generates."""
        root = self.files[name].split_path(name)[0]
        for pattern in imports.dynamic:
            for module in (
                fnmatch.filter(_modules_below(root), pattern) if "*" in pattern else [pattern]
            ):
                if not is_among(module.rpartition(".")[2] + ".py", imports.generated):
                    yield module

    def _record(
        self, name: str, folders: Sequence[str] | None, importing: bool = False
    ) -> list[str] | None:
        """Records a user's module. For a package that may hold user files, returns its folders."""
        top = name.partition(".")[0]
        if top in self._foreign or name in self._fixed:
            return None
        spec = self._search(name, folders)
        if spec is None:
            if importing:
                self.absent.add(name)
            return None
        inside = spec.submodule_search_locations
        if spec.origin is None:
            return None if inside is None else list(inside)
        readable = (machinery.SourceFileLoader, machinery.ExtensionFileLoader)
        if not isinstance(spec.loader, readable) or (top not in self._own and is_installed(spec)):
            self.files.pop(name, None)
            if importing and name == top:
                self._foreign.add(top)
            return None
        # A module may have changed sys.path since this was first looked for.
        if name not in self.files or self.files[name].path != spec.origin:
            self.files[name] = _read(spec.origin, inside)
        return self.files[name].folders

    def _search(self, name: str, folders: Sequence[str] | None) -> machinery.ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            try:
                if spec := finder.find_spec(name, folders):
                    return spec
            except KeyError:
                # Python can't describe a namespace package whose parent is not imported yet.
                spec = machinery.ModuleSpec(name, None)
                last = name.rpartition(".")[2]
                spec.submodule_search_locations = [os.path.join(f, last) for f in folders or ()]
                return spec
        return None


def is_installed(spec: machinery.ModuleSpec) -> bool:
    parents = Path(spec.origin or "").parents
    depth = spec.name.count(".") + (spec.submodule_search_locations is not None)
    folder = parents[min(depth, len(parents) - 1)]
    return (
        folder.is_relative_to(Path(os.__file__).parent)
        or not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
        or spec.name.partition(".")[0] in _installed_into(folder)
    )


@functools.cache
def _installed_into(folder: Path) -> set[str]:
    """The top-level names that `pip install --target` put in `folder`, perhaps beside user code."""
    return {
        re.split(r"[/.,]", line, maxsplit=1)[0]
        for record in folder.glob("*.dist-info/RECORD")
        for line in record.read_text(errors="replace").splitlines()
    }


@functools.cache
def _modules_below(folder: str) -> list[str]:
    """Lists the modules below `folder`, except top-level scripts, which are run, not imported."""
    real = os.path.realpath(folder)
    files = _core.read_python_files([real]).items()
    paths = (
        os.path.relpath(path, real)
        for path, text in files
        if b"\nif __name__ ==" not in text or os.path.dirname(path) != real
    )
    return [module_name(path) for path in paths if not path.startswith("..")]


def is_among(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(os.path.basename(path), pattern) for pattern in patterns)


def module_name(relative_path: str) -> str:
    return relative_path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
