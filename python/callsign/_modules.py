"""Imports a worker's Python modules, and gives each its build fingerprint."""

import dataclasses
import importlib
import importlib.machinery
import json
import os
import sys
from pathlib import Path

from . import _registry
from ._errors import BadFile
from ._sources import File, Sources


@dataclasses.dataclass
class Module:
    # As it was on the command line.
    given: str
    name: str
    build: str = ""


class Modules:
    def __init__(self, given: list[str], kept: str) -> None:
        """Finds the modules on disk, or in what the first executor `kept`. Raises BadFile."""
        record = json.loads(kept) if kept else None
        self._sources = Sources(record and {k: File(**v) for k, v in record["files"].items()})
        if record:
            sys.path[:] = record["path"]
            self.modules = [Module(**fields) for fields in record["modules"]]
        else:
            self.modules = [self._locate(each) for each in given]
            self._sources.closure(module.name for module in self.modules)
        self._path = list(sys.path)
        self._imported_by: dict[str, list[str]] = {}
        sys.meta_path.insert(0, self._sources)

    def run(self, module: Module) -> list[_registry.Registration]:
        """Imports one, and returns what that registers."""
        before = len(self._sources.imported)
        registered = _registry.collecting = []
        try:
            importlib.import_module(module.name)
        finally:
            _registry.collecting = None
        self._imported_by[module.given] = self._sources.imported[before:]
        return registered

    def finish(self) -> str:
        """Once all have run: sets their builds, and returns what later executors need."""
        if not self._sources.recording:
            return ""
        self._sources.forget_unimported()
        for module in self.modules:
            names = self._sources.closure([module.name, *self._imported_by[module.given]])
            module.build = self._sources.fingerprint(names)
            self._refuse_clashes(module)
        self._sources.recording = False
        return json.dumps(
            {"path": self._path, "modules": self.modules, "files": self._sources.files},
            default=vars,
        )

    def fingerprint(self) -> str:
        """Of every file that is known so far."""
        return self._sources.fingerprint(self._sources.files)

    def _locate(self, given: str) -> Module:
        path = Path(os.path.abspath(given))
        if not given.endswith(".py") and not (path / "__init__.py").exists():
            _search_first(os.getcwd())
            self._sources.add_package(given)
            return Module(given, given)
        if not path.exists():
            raise BadFile(f"cannot read {given}: No such file or directory")
        # A file in a package keeps its dotted name, so that its relative imports work.
        path = path.parent if path.name == "__init__.py" else path
        parts, root = [path.name.removesuffix(".py")], path.parent
        while (root / "__init__.py").exists() and root.name.isidentifier():
            parts, root = [root.name, *parts], root.parent
        if path.is_dir() or (len(parts) > 1 and parts[-1].isidentifier()):
            _search_first(str(root))
            sys.path.append(str(path.parent))
            self._sources.add_package(parts[0])
            name = ".".join(parts)
            self._sources.closure([name])
            if self._is_at(name, path / "__init__.py" if path.is_dir() else path):
                return Module(given, name)
            if path.is_dir():
                raise BadFile(f"cannot load the module {given}: another is named {parts[0]}")
        _search_first(str(path.parent))
        name = path.stem.replace(".", "_")
        while not self._sources.is_free(name) and not self._is_at(name, path):
            name += "_"
        try:
            self._sources.add_file(name, str(path))
        except OSError as error:
            raise BadFile(f"cannot read {given}: {error.strerror}") from None
        return Module(given, name)

    def _is_at(self, name: str, path: Path) -> bool:
        file = self._sources.files.get(name)
        return file is not None and os.path.samefile(file.path, path)

    def _refuse_clashes(self, module: Module) -> None:
        """Two scripts in different folders can't each have a helper of one name."""
        files = self._sources.files
        if module.name not in files or "." in module.name or files[module.name].folders:
            return
        folder = os.path.dirname(files[module.name].path)
        for name in self._sources.imports_of(module.name):
            beside = name in files and importlib.machinery.PathFinder.find_spec(name, [folder])
            if "." not in name and beside and beside.origin:
                others = {
                    os.path.dirname(files[m.name].path) for m in self.modules if m.name in files
                }
                found = files[name].path
                if not self._is_at(name, Path(beside.origin)) and os.path.dirname(found) in others:
                    raise BadFile(
                        f"cannot load the module {module.given}: its `import {name}` would get "
                        f"{found}, not {beside.origin}; rename one, or make the folders packages"
                    )


def _search_first(folder: str) -> None:
    sys.path[:] = [folder, *(each for each in sys.path if each != folder)]
