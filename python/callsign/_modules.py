"""Imports a worker's Python modules, and gives each its build fingerprint."""

import importlib
import importlib.machinery
import os
import re
import sys
from pathlib import Path

from . import _core, _registry, _types
from ._errors import BadFile
from ._kept import Kept, Module
from ._packages import packages_digest
from ._reach import Reach
from ._site import sitecustomize
from ._sources import Sources, digest, is_installed, module_name

_MAX_GUESSED_LIBRARIES = 16
_REGISTERS = re.compile(
    rb"^[^#\n]*\bcallsign\.(?:function|actor)\b"
    rb"|^from callsign import (?:\*|(?:\([^)]*|[^\n]*)\b(?:function|actor)\b)"
    rb"|^import callsign as (\w+)[\s\S]*\b\1\.(?:function|actor)\b",
    re.MULTILINE,
)
# Leaves out folders of tests, and __main__, which runs a program when it is imported.
_SERVED = re.compile(r"((?!tests?\.)\w+\.)*(?!__main__$)\w+")
_TESTS = re.compile(rb"^(import|from) (pytest|unittest)\b|^def test_", re.MULTILINE)


class Modules:
    def __init__(self, given: list[str], kept: bytes) -> None:
        """Finds the modules on disk, or in what the first executor `kept`. Raises BadFile."""
        self._kept = Kept.decode(kept) if kept else Kept()
        self._sources = Sources(self._kept.files if kept else None)
        if kept:
            sys.path[:] = self._kept.import_path
            self._sources.absent = set(self._kept.absent)
            self._kept.serve()
        else:
            self._kept.modules = [self._locate(each) for each in given]
            self._sources.closure(module.name for module in self.modules)
            self._kept.import_path = list(sys.path)
        # Maps each module, as it was given, to the modules that were imported while it ran.
        self._imported_by: dict[str, list[str]] = {}
        self._libraries_of: dict[str, set[str]] = {}
        self._registered_by: dict[str, list[_registry.Registration]] = {}
        self._running: Module | None = None
        sys.meta_path.insert(0, self._sources)
        sitecustomize.serve_libraries(self._library_to_load)

    @property
    def modules(self) -> list[Module]:
        return self._kept.modules

    @property
    def packages(self) -> str:
        return self._kept.packages

    def run(self, module: Module) -> list[_registry.Registration]:
        """Imports a module, and returns the registrations that it makes."""
        before = len(self._sources.imported)
        registered = _registry.collecting = []
        self._running = module if self._sources.recording else None
        try:
            folders = getattr(importlib.import_module(module.name), "__path__", None)
            if self._sources.recording and folders:
                self._choose_submodules(module, folders, is_empty=not registered)
            for name in module.submodules:
                importlib.import_module(name)
        finally:
            self._running = _registry.collecting = None
        self._imported_by[module.given] = self._sources.imported[before:]
        if self._sources.recording:
            self._registered_by[module.given] = registered
            own = {file.path for file in self._sources.files.values()}
            # An installed package may register functions, and a driver may hold those too.
            for file in {each.place.file for each in registered if each.place.file} - own:
                module.sources[_below_import_path(file)] = digest([Path(file).read_bytes()])
        return registered

    def finish(self) -> bytes:
        """Call after every `run`. Sets the builds, and returns what later executors need."""
        # Stop blocking absent modules, since a task may create one and then import it.
        self._kept.absent, self._sources.absent = sorted(self._sources.absent), set()
        if not self._sources.recording:
            return b""
        self._sources.forget_unimported()
        libraries: set[str] = set()
        for module in self.modules:
            libraries.update(self._describe_build(module))
            self._refuse_clashes(module)
        self._key_results(sorted(libraries))
        self._kept.packages = packages_digest(sys.path)
        self._sources.recording = False
        self._kept.files = self._sources.files
        roots = (file.split_path(name)[0] for name, file in self._sources.files.items())
        generated = (self._sources.imports_of(name).generated for name in self._sources.files)
        self._kept.add_nearby_files(list(dict.fromkeys(roots)), set().union(*generated))
        self._kept.serve()
        return self._kept.encode()

    def digests(self) -> dict[str, str]:
        """Returns the digest of each file that the builds were made from, by path."""
        sources = {file.path: file.contents for file in self._sources.files.values()}
        return {
            path: digest([data]) for path, data in (sources | self._kept.libraries.contents).items()
        }

    def fingerprint(self) -> str:
        """Returns the fingerprint of all the files known so far."""
        return self._sources.fingerprint(self._sources.files)

    def _choose_submodules(self, package: Module, folders: list[str], is_empty: bool) -> None:
        """A package that registers nothing serves those that use Callsign's decorators. If the user
        has chosen some, by importing them or by giving them as modules, the rest are only named."""
        found = set()
        for folder in folders:
            for path, text in _core.read_python_files([folder]).items():
                name = module_name(os.path.relpath(path, os.path.realpath(folder)))
                if _REGISTERS.search(text) and _SERVED.fullmatch(name) and not _TESTS.search(text):
                    found.add(f"{package.name}.{name}".removesuffix(".__init__"))
        names = sorted(found - {each.name for each in self.modules} - set(sys.modules))
        if is_empty and len(names) == len(found - {package.name}):
            package.submodules = names
        elif names:
            print(
                f"callsign: {package.name} doesn't import {', '.join(names)}, so their functions "
                "are not served; import them in its __init__.py, or give them as modules too",
                file=sys.stderr,
            )

    def _describe_build(self, module: Module) -> list[str]:
        """Returns the digests of the shared libraries that it uses."""
        sources, imported = self._sources, [module.name, *self._imported_by[module.given]]
        names = sources.closure(imported)
        libraries, folder = self._kept.libraries, self._folder_of(module)
        linked = self._libraries_of.get(module.given, set())
        extensions = set()
        for name in names:
            file = self._sources.files[name]
            if file.is_extension:
                linked.update(libraries.add(file.path, folder, file.contents))
                extensions.add(os.path.realpath(file.path))
                continue
            module.sources[file.split_path(name)[1]] = digest([file.contents])
            for path in self._libraries_named_in(name, folder):
                linked.update(libraries.add(path, folder))
        module.build = sources.fingerprint(names)
        module.code = sources.code_fingerprint(sources.closure(imported, main_blocks=False))
        module.format1_build = sources.fingerprint(sources.closure(imported, dynamic=False))
        if others := sorted(digest([libraries.contents[path]]) for path in linked - extensions):
            module.build = digest([module.build, *others])
            module.code = digest([module.code, *others])
        return others

    def _key_results(self, libraries: list[str]) -> None:
        """One module may change what another does, as by filling its registry, and any function may
        be given an object of a registered class. So each key starts from all that is imported."""
        loaded = {
            *self._sources.imported,
            *(module.name for module in self.modules),
            *_types.modules(),
        }
        names = self._sources.closure(loaded, main_blocks=False)
        self._kept.keyed = sorted(names)
        reach = Reach(self._sources, names, loaded)
        for module in self.modules:
            for each in self._registered_by[module.given]:
                code = reach.digest_from(each.place.file, each.place.line)
                module.result_codes[each.name] = digest([code, *libraries])

    def unkeyed_files(self) -> list[str]:
        """The user's files that tasks have imported, though no import statement leads to them."""
        files, keyed = self._sources.files, set(self._kept.keyed)
        roots = tuple({os.path.join(files[name].split_path(name)[0], "") for name in keyed})
        specs = (
            getattr(module, "__dict__", {}).get("__spec__")
            for name, module in list(sys.modules.items())
            if name not in keyed and not self._sources.is_foreign(name)
        )
        return [
            spec.origin
            for spec in specs
            if spec
            and spec.has_location
            and os.path.abspath(spec.origin).startswith(roots)
            and not is_installed(spec)
        ]

    def _libraries_named_in(self, name: str, folder: str) -> list[str]:
        """Returns the user's libraries that this file may load with ctypes when a task runs."""
        imports, file = self._sources.imports_of(name), self._sources.files[name]
        beside = os.path.dirname(file.path)
        paths = [*imports.libraries, *(f"{beside}/{text}" for text in imports.libraries)]
        if imports.loads_libraries:
            nearby = [p for p in _core.find_libraries(folder) if not _is_tagged_extension(p)]
            # The path is computed, so any library may be meant. Prefer ones that the file names.
            nearby.sort(key=lambda path: os.fsencode(Path(path).stem) not in file.contents)
            paths += nearby[:_MAX_GUESSED_LIBRARIES]
        return [path for path in paths if _core.is_own_library(path, folder)]

    def _folder_of(self, module: Module) -> str:
        file = self._sources.files.get(module.name)
        return file.split_path(module.name)[0] if file else os.getcwd()

    def _library_to_load(self, path: str) -> str:
        libraries = self._kept.libraries
        if self._running is not None:
            folder = self._folder_of(self._running)
            known = [file.contents for file in self._sources.files.values() if file.path == path]
            if (
                known
                or os.path.realpath(path) in libraries.contents
                or (not _is_tagged_extension(path) and _core.is_own_library(path, folder))
            ):
                linked = libraries.add(path, folder, *known[:1])
                self._libraries_of.setdefault(self._running.given, set()).update(linked)
        return libraries.path_to_load(path)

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
        """Raises BadFile if scripts in different folders have helper modules of the same name."""
        files = self._sources.files
        if module.name not in files or "." in module.name or files[module.name].folders:
            return
        folder = os.path.dirname(files[module.name].path)
        for name in self._sources.imports_of(module.name).modules:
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


def _below_import_path(file: str) -> str:
    paths = (os.path.relpath(file, folder or ".") for folder in sys.path)
    inside = (path for path in paths if not path.startswith(".."))
    return min(inside, key=len, default=os.path.basename(file))


def _is_tagged_extension(path: str) -> bool:
    """Whether `path` is an ABI-tagged extension module. Sources decides if those are the user's."""
    return path.endswith(tuple(set(importlib.machinery.EXTENSION_SUFFIXES) - {".so"}))


def _search_first(folder: str) -> None:
    sys.path[:] = [folder, *(each for each in sys.path if each != folder)]
