"""What workers to start, and where."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from . import _core, _registry, _script_arguments
from ._calls import NO_FILE
from ._errors import BadOption
from ._files import Path
from ._options import checked_bytes, checked_count, checked_resources, checked_seconds

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Launcher:
    # A folder to send to the workers, less what git ignores.
    sync: Path = ""
    # Files and folders to send though git ignores them.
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


def checked_launcher(
    on: object, sync: Path, sync_include: Path | Iterable[Path]
) -> Ssh | Slurm | Kubernetes | None:
    """With each field as the core reads it."""
    if on is None:
        if sync or sync_include:
            raise BadOption("sync goes with on=callsign.Ssh, Slurm or Kubernetes")
        return None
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
    return dataclasses.replace(on, **changes)


def cluster_name(name: Path) -> str:
    return name if isinstance(name, str) else os.path.abspath(name)


def driver_options(given: Mapping[str, Any]) -> _core.DriverOptions:
    """`given` has each parameter of `Cluster.local` or `Cluster.connect`."""
    return _core.driver_options(
        checked_seconds("wait_for_worker", given["wait_for_worker"], zero_allowed=True),
        checked_seconds("worker_timeout", given["worker_timeout"]),
        bool(given.get("allow_mixed_builds")),
        bool(given["show_output"]),
        os.fsdecode(given["timeline"] or ""),
    )


def worker_options(given: Mapping[str, Any], has_this_interpreter: bool) -> _core.WorkerOptions:
    """`given` has each parameter of `Cluster.local`."""

    def checked(check: Callable[..., T], name: str, *limits: int) -> T:
        return check(name, given[name], *limits)

    modules, programs, python = given["modules"], as_list(given["programs"]), given["python"]
    if isinstance(modules, (str, os.PathLike)):
        modules = [modules]
    if modules is None:
        modules = [] if programs else _registered_files()
    uses_this_one = has_this_interpreter and not python
    names = [os.fsdecode(each) for each in modules]
    return _core.worker_options(
        names,
        checked(checked_count, "workers", 1) or 1,
        checked(checked_count, "cpus", 1) or 0,
        checked(checked_count, "gpus", 0),
        checked(checked_bytes, "memory_bytes") or 0,
        checked_resources(given["resources"]),
        checked(checked_bytes, "store_bytes") or 0,
        os.fsdecode(given["spill_directory"] or ""),
        checked(checked_count, "max_calls", 0) or 0,
        given["compiler"] or "",
        checked(checked_seconds, "compile_timeout"),
        sys.executable if uses_this_one else os.fsdecode(python or ""),
        [os.path.abspath(folder) for folder in sys.path] if uses_this_one else [],
        programs,
        [f"{name}={pattern}" for name, pattern in (given["metric_patterns"] or {}).items()],
        driver_options(given),
        _script_arguments.encode(names),
    )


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
