"""What workers to start, and where."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from . import _registry, _script_arguments
from ._calls import NO_FILE
from ._errors import BadOption
from ._files import Path
from ._options import checked_bytes, checked_count, checked_resources, checked_seconds


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Launcher:
    # A folder to copy to the workers, without the files that git ignores.
    sync: Path = ""
    # Files and folders to send even though git ignores them.
    sync_include: Path | Sequence[Path] = ()


@dataclasses.dataclass(frozen=True)
class Ssh(_Launcher):
    """A worker on each host: "a,b", "node[01-16]", a list of those, or a host file."""

    hosts: Path | Sequence[str]
    _: dataclasses.KW_ONLY
    tunnel: bool = False
    keep_partial: bool = False
    command: str = "ssh"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slurm(_Launcher):
    """A job for each worker. With `min` or `max`, the pool follows the backlog."""

    partition: str = ""
    time: str | int = ""
    account: str = ""
    flags: Sequence[str] = ()
    min: int | None = None
    max: int | None = None


@dataclasses.dataclass(frozen=True)
class Kubernetes(_Launcher):
    """A pod for each worker. The image holds callsign, and any modules that aren't synced."""

    image: str
    _: dataclasses.KW_ONLY
    namespace: str = ""


def as_list(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    return [
        os.fsdecode(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def checked_launcher(on: object, sync: Path, sync_include: Path | Iterable[Path]) -> dict[str, Any]:
    """Validates the launcher, and returns its fields in the form that the core reads."""
    if on is None:
        if sync or sync_include:
            raise BadOption("sync goes with on=callsign.Ssh, Slurm or Kubernetes")
        return {}
    if not isinstance(on, Ssh | Slurm | Kubernetes):
        raise BadOption(f"on must be a callsign.Ssh, Slurm or Kubernetes, not {on!r}")
    changes: dict[str, Any] = {
        "sync": os.path.expanduser(os.fsdecode(sync or on.sync or "")),
        "sync_include": as_paths(on.sync_include) + as_paths(sync_include),
    }
    if isinstance(on, Ssh):
        changes["hosts"] = ",".join(as_paths(on.hosts))
        changes.update(tunnel=bool(on.tunnel), keep_partial=bool(on.keep_partial))
    elif isinstance(on, Slurm):
        changes.update(min=checked_count("min", on.min, 0), max=checked_count("max", on.max, 1))
        changes.update(time=str(on.time), flags=as_list(on.flags))
    return {name: str(value) for name, value in vars(on).items()} | changes


def cluster_name(name: Path) -> str:
    return name if isinstance(name, str) else os.path.abspath(name)


def driver_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` has each parameter of `Cluster.local` or `Cluster.connect`."""
    return {
        "wait_for_worker": checked_seconds("wait_for_worker", given["wait_for_worker"], True),
        "worker_timeout": checked_seconds("worker_timeout", given["worker_timeout"]),
        "allow_mixed_builds": bool(given.get("allow_mixed_builds")),
        "show_output": bool(given["show_output"]),
        "timeline": os.fsdecode(given["timeline"] or ""),
        "results": os.path.expanduser(os.fsdecode(given["results"] or "")),
    }


def worker_options(given: Mapping[str, Any], has_this_interpreter: bool) -> dict[str, Any]:
    """`given` has each parameter of `Cluster.local`."""
    modules, programs, python = given["modules"], as_list(given["programs"]), given["python"]
    if isinstance(modules, (str, os.PathLike)):
        modules = [modules]
    if modules is None:
        modules = [] if programs else _registered_files()
    uses_this_one = has_this_interpreter and not python
    names = [os.fsdecode(each) for each in modules]
    least = {"workers": 1, "cpus": 1, "gpus": 0, "max_calls": 0}
    return {
        **{name: checked_count(name, given[name], least[name]) for name in least},
        **{name: checked_bytes(name, given[name]) for name in ("memory_bytes", "store_bytes")},
        **driver_options(given),
        "modules": names,
        "resources": checked_resources(given["resources"]),
        "spill_directory": os.fsdecode(given["spill_directory"] or ""),
        "compiler": given["compiler"],
        "compile_timeout": checked_seconds("compile_timeout", given["compile_timeout"]),
        "python": sys.executable if uses_this_one else os.fsdecode(python or ""),
        "import_path": [os.path.abspath(folder) for folder in sys.path] if uses_this_one else [],
        "programs": programs,
        "metric_patterns": [f"{k}={v}" for k, v in (given["metric_patterns"] or {}).items()],
        "script_arguments": _script_arguments.encode(names),
    }


def _registered_files() -> list[str]:
    places = [each.place for each in _registry.by_name.values()]
    files = [place.module or place.file for place in places if place.file]
    if not files:
        first = next(iter(_registry.by_name), None)
        raise BadOption(
            f"{first} {NO_FILE}"
            if first
            else "no function is registered here yet; name the workers' files with modules=[...]"
        )
    return list(dict.fromkeys(files))
