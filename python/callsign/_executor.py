"""The process in which a worker runs Python functions. The core drives it."""

import atexit
import dataclasses
import functools
import os
import sys
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from . import _core, _registry, _script_arguments
from ._caches import Caches
from ._context import tie_threads_to_tasks
from ._errors import BadFile
from ._exceptions import is_machinery
from ._kept import Module
from ._modules import Modules
from ._options import Defaults
from ._packages import packages_digest
from ._registry import Registration
from ._site import sitecustomize
from ._sources import digest


@dataclasses.dataclass(frozen=True)
class Offer:
    signature: _core.Signature
    invoke: Callable[..., Any]
    place: str
    module: str
    build: str
    code: str
    format1_build: str
    # These four make the keys of cached calls.
    result_code: str
    packages: str
    script_arguments: str
    default_paths: list[str]
    sources: dict[str, str]
    role: int
    options: Defaults


@dataclasses.dataclass(frozen=True)
class Loaded:
    offers: list[Offer]
    kept: bytes
    files: dict[str, str]
    # Whether this executor should be replaced by a new one at once.
    needs_replacing: bool


class Host:
    def load(
        self,
        given: list[str],
        cache_directory: str,
        kept: bytes,
        arguments: str,
        loading: Callable[[int], None],
    ) -> Loaded:
        """Raises BadFile."""
        self._caches = Caches(cache_directory)
        modules = Modules(given, kept)
        foreseen = modules.fingerprint()
        self._caches.use_build(foreseen)
        registered = []
        for position, module in enumerate(modules.modules):
            loading(position)
            sys.argv = _script_arguments.argv_for(module.given, arguments)
            registered += [(module, each) for each in self._run(modules, module)]
        # Tasks see the script's arguments, whichever module was loaded last.
        sys.argv = max((_script_arguments.argv_for(each, arguments) for each in given), key=len)
        kept = modules.finish()
        # The cache folder was chosen from the import statements. If more files were imported, Numba
        # and PyTorch have already read a folder that belongs to another build.
        changed = modules.fingerprint() != foreseen
        if changed:
            self._caches.use_build(modules.fingerprint())
        self._packages, self._import_path = modules.packages, list(sys.path)
        self._modules, self._modules_seen, self._has_unkeyed = modules, 0, False
        self.clean_up()
        needs_replacing = changed and ("numba" in sys.modules or "torch" in sys.modules)
        offers = [_offer(module, each, modules.packages) for module, each in registered]
        return Loaded(offers, kept, modules.digests() if kept else {}, needs_replacing)

    @functools.cached_property
    def has_other_packages(self) -> bool:
        return self._packages != packages_digest(self._import_path)

    def has_unkeyed_code(self) -> bool:
        if not self._has_unkeyed and self._modules_seen != len(sys.modules):
            self._modules_seen = len(sys.modules)
            for path in self._modules.unkeyed_files():
                self._has_unkeyed = True
                advice = "add one, and calls that may use it can be cached"
                print(f"callsign: no import statement leads to {path}; {advice}", file=sys.stderr)
        return self._has_unkeyed

    def clean_up(self) -> None:
        self._caches.clean_up()
        # Older PyTorch can't take its share of a GPU from the environment.
        share, torch = os.environ.get("CALLSIGN_GPU_SHARE"), sys.modules.get("torch")
        if share and torch and torch.cuda.is_available():
            torch.cuda.set_per_process_memory_fraction(float(share))

    def explain(self, error: BaseException, frames: TracebackType | None) -> str:
        """The exception, and then its traceback without Callsign's own frames at the top."""
        while frames is not None and is_machinery(frames.tb_frame.f_globals.get("__name__")):
            frames = frames.tb_next
        whole = traceback.TracebackException(type(error), error, frames)
        whole.stack[:] = [
            frame for frame in whole.stack if "<frozen importlib" not in frame.filename
        ]
        summary = next(line for line in whole.format_exception_only() if not line.startswith(" "))
        text = summary.partition("\n")[0] + "\n" + "".join(whole.format()).rstrip()
        return text.encode(errors="backslashreplace").decode()

    def _run(self, modules: Modules, module: Module) -> list[Registration]:
        try:
            registered = modules.run(module)
            for registration in registered:
                _ = registration.compiled
        except BaseException as error:
            problem = self.explain(error, error.__traceback__)
            if isinstance(error, SystemExit):
                problem += '\nput a script\'s own work under `if __name__ == "__main__":`'
            raise BadFile(f"cannot load the module {module.given}: {problem}") from None
        return registered


def _offer(module: Module, registration: Registration, packages: str) -> Offer:
    return Offer(
        registration.compiled.signature,
        registration.compiled.invoke,
        f"{registration.place.file or module.given}:{registration.place.line}",
        os.path.basename(os.path.normpath(module.given)),
        module.build,
        module.code,
        module.format1_build,
        module.result_codes.get(registration.name, ""),
        packages,
        digest(sys.argv[1:]),
        registration.compiled.default_paths,
        module.sources,
        int(registration.role),
        registration.options,
    )


def _noting_directory_change(change: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(change)
    def noting(*arguments: Any, **keywords: Any) -> None:
        _core.note_directory_change()
        change(*arguments, **keywords)

    return noting


def _break(*_: Any, **__: Any) -> None:
    # Imported here, since pdb is slow to import.
    from ._debugger import stop_in

    stop_in(sys._getframe(1))


def main() -> None:
    """The arguments are the node's link version, and the folders to search first."""
    version, *folders = sys.argv[1:]
    if int(version) != _core.link_version:
        sys.exit(
            f"the callsign package of {sys.executable} (version {_core.version}) doesn't work "
            "with this callsign command; use the command that came with the package"
        )
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    tie_threads_to_tasks()
    if not os.environ.get("PYTHONBREAKPOINT"):
        sys.breakpointhook = _break
    sitecustomize.import_from_synced_copy()
    sitecustomize.hold_to_gpu_share()
    os.chdir, os.fchdir = map(_noting_directory_change, (os.chdir, os.fchdir))
    # It is registered first, so it runs after the handlers that tasks register.
    atexit.register(_registry.flush_open_files)
    _core.run_executor(Host())
    _registry.finalise_actor()
