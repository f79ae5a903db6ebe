"""Makes a Python process load the user's files as its worker kept them, whatever is on the disk,
holds it to its share of a GPU, and connects a program's use of W&B to its task.

A worker puts this folder on the PYTHONPATH of the processes that tasks and programs start, so
Python runs this as it starts. That may be any Python from 3.7 on, with no Callsign installed.

$CALLSIGN_KEPT_FILES names a file in memory. It has three fields for each kept file, and a NUL after
every field: the kind, the real path, and the contents or, for a library, a path that loads it.
"""

from __future__ import annotations

import io
import os
import sys
from importlib import machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any

VARIABLE = "CALLSIGN_KEPT_FILES"
# Kinds of kept file: source in the build's fingerprint, source beside it, a shared library.
IN_BUILD, NEARBY, LIBRARY = b"build", b"nearby", b"library"

_RUN_SCRIPT = """import os, runpy, sys
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")"""


def compile_kept(loader: machinery.SourceFileLoader, source: bytes) -> CodeType:
    import linecache
    from importlib.util import decode_source

    # No bytecode is read or written: it may be stale after two edits in one second.
    code = loader.source_to_code(source, loader.path)
    lines = [line + "\n" for line in decode_source(source).split("\n")]
    # With no mtime in the entry, tracebacks show these lines even if the file changes.
    linecache.cache[loader.path] = (0, None, lines, loader.path)
    return code


def serve_sources(files: dict[str, tuple[bytes, bytes]]) -> None:
    """Makes imports use `files`, which maps each real path to a kind and contents."""
    names = {os.path.basename(path) for path in files}
    get_code, open_code = machinery.SourceFileLoader.get_code, io.open_code

    def source_of(path: str) -> bytes | None:
        found = files.get(os.path.realpath(path)) if os.path.basename(path) in names else None
        if found and found[0] == NEARBY and _differs(path, found[1]):
            print(f"callsign: {path} has changed; using it as the worker read it", file=sys.stderr)
        return found[1] if found else None

    def get_kept_code(self: machinery.SourceFileLoader, fullname: str) -> CodeType | None:
        source = source_of(self.path)
        return get_code(self, fullname) if source is None else compile_kept(self, source)

    def open_kept_code(path: str) -> Any:
        source = source_of(path)
        return open_code(path) if source is None else io.BytesIO(source)

    machinery.SourceFileLoader.get_code = get_kept_code  # type: ignore[assignment,method-assign]
    # runpy reads with this, as when multiprocessing imports the main script in a child.
    io.open_code = open_kept_code


def serve_libraries(path_to_load: Callable[[str], str]) -> None:
    import ctypes

    create_module, open_library = machinery.ExtensionFileLoader.create_module, ctypes.CDLL.__init__

    def create_kept_module(self: Any, spec: machinery.ModuleSpec) -> ModuleType:
        origin = str(spec.origin)
        spec.origin = path_to_load(origin)
        try:
            module = create_module(self, spec)
        finally:
            spec.origin = origin
        module.__file__ = origin
        return module

    def open_kept_library(self: ctypes.CDLL, name: Any, *arguments: Any, **keywords: Any) -> None:
        path = os.fsdecode(name or "")
        kept = path_to_load(path) if os.sep in path else path
        open_library(self, name if kept == path else kept, *arguments, **keywords)
        self._name = name

    machinery.ExtensionFileLoader.create_module = create_kept_module  # type: ignore[method-assign]
    ctypes.CDLL.__init__ = open_kept_library  # type: ignore[method-assign]


def import_from_synced_copy() -> None:
    """Redirects import paths that lead into the folder that --sync copied, to the copy."""
    original, copy = (os.environ.get(f"CALLSIGN_SYNCED_{end}") for end in ("FROM", "TO"))
    if not original or not copy:
        return

    def moved(path: str) -> str:
        inside = os.path.relpath(os.path.realpath(path), original)
        there = os.path.normpath(os.path.join(copy, inside))
        is_copied = os.path.exists(there) or os.path.exists(there + ".py")
        return there if os.path.isabs(path) and not inside.startswith("..") and is_copied else path

    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        # Without a src folder, setuptools' editable install uses a finder with a MAPPING table.
        table = getattr(module, "MAPPING", {}) if name.startswith("__editable__") else {}
        table.update({package: moved(path) for package, path in table.items()})


def hold_to_gpu_share() -> None:
    """Sets up TensorFlow and JAX as they are imported, if the task has only a share of a GPU."""
    if "CALLSIGN_GPU_SHARE" not in os.environ or any(
        "tensorflow" in getattr(finder, "callsign_actions", ()) for finder in sys.meta_path
    ):
        return
    # The rest of the share is for what CUDA itself needs in each process.
    fraction = 0.75 * float(os.environ["CALLSIGN_GPU_SHARE"])

    def limit_tensorflow(tensorflow: Any) -> None:
        # The public API, a logical device, would make a program's set_memory_growth fail.
        context = sys.modules["tensorflow.python.eager.context"].context()
        context._config = context._config or tensorflow.compat.v1.ConfigProto()
        context._config.gpu_options.per_process_gpu_memory_fraction = fraction

    def limit_jax(client: Any) -> None:
        generate: Any = getattr(client, "generate_pjrt_gpu_plugin_options", None)

        def generate_within_share() -> Any:
            # The program may have set either name by now, and JAX refuses to start with both.
            names = ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"]
            asked = [float(os.environ.pop(name, "") or fraction) for name in names]
            os.environ[names[0]] = str(min(fraction, *asked))
            return generate()

        if generate:
            client.generate_pjrt_gpu_plugin_options = generate_within_share

    sys.meta_path.insert(
        0, _AfterImport({"tensorflow": limit_tensorflow, "jaxlib.xla_client": limit_jax})
    )


def _connect_wandb(wandb: Any) -> None:
    from importlib import util

    loader = machinery.SourceFileLoader(
        "_callsign_wandb", os.path.join(os.path.dirname(__file__), "wandb_bridge.py")
    )
    bridge = util.module_from_spec(machinery.ModuleSpec(loader.name, loader))
    loader.exec_module(bridge)
    # A user's own file may be named wandb.py.
    if hasattr(wandb, "sdk"):
        bridge.connect(wandb)


class _AfterImport:
    """An import hook that calls `actions[name]` on each listed module, once the module has run."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.callsign_actions = actions

    def find_spec(self, name: str, path: Any, target: Any = None) -> machinery.ModuleSpec | None:
        spec: Any = (
            machinery.PathFinder.find_spec(name, path) if name in self.callsign_actions else None
        )
        if spec is None or not isinstance(spec.loader, machinery.SourceFileLoader):
            return None
        loader: Any = spec.loader
        run = loader.exec_module

        def run_and_act(module: ModuleType) -> None:
            run(module)
            self.callsign_actions[name](module)

        loader.exec_module = run_and_act
        return spec  # type: ignore[no-any-return]


def _differs(path: str, contents: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read() != contents
    except OSError:
        return True


def _read_kept_files() -> dict[str, tuple[bytes, bytes]]:
    path = os.environ.get(VARIABLE, "")
    # The variable may have been passed on to a container or another host.
    if not os.path.islink(path) or not os.readlink(path).startswith("/memfd:callsign-kept"):
        return {}
    with open(path, "rb") as file:
        fields = file.read().split(b"\0")
    return {
        os.fsdecode(fields[at + 1]): (fields[at], fields[at + 2])
        for at in range(0, len(fields) - 1, 3)
    }


def _restart_if_script_changed(files: dict[str, tuple[bytes, bytes]]) -> None:
    """Restarts a changed script under runpy, which, unlike Python, reads it by `io.open_code`."""
    kind, contents = files.get(os.path.realpath(sys.argv[0]), (None, b""))
    if kind in (IN_BUILD, NEARBY) and _differs(sys.argv[0], contents):
        with open("/proc/self/cmdline", "rb") as file:
            flags = os.fsdecode(file.read()).split("\0")[1 : -len(sys.argv) - 1]
        os.execv(sys.executable, [sys.executable, *flags, "-c", _RUN_SCRIPT, *sys.argv])


def _start() -> None:
    files = _read_kept_files()
    libraries = {path: os.fsdecode(to) for path, (kind, to) in files.items() if kind == LIBRARY}
    if libraries:
        serve_libraries(lambda path: libraries.get(os.path.realpath(path), path))
    # These two need features that Python has only from 3.8 on.
    if files and hasattr(io, "open_code"):
        _restart_if_script_changed(files)
        serve_sources(files)
    import_from_synced_copy()
    hold_to_gpu_share()
    # The variable may have been passed on to a container or another host.
    if os.path.exists(os.environ.get("CALLSIGN_WANDB_PIPE", "")):
        sys.meta_path.insert(0, _AfterImport({"wandb": _connect_wandb}))
    # This module shadows any other sitecustomize, so run that one too.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
