"""The cluster that a running task gets from its context."""

import os
import weakref
from typing import cast

from . import _core, _registry
from ._actors import Actor
from ._calls import resolve
from ._cluster import Cluster
from ._errors import BadOption, UnknownFunction
from ._open_clusters import newest_open


class TaskCluster(Cluster):
    """Its calls go to the task's driver. It lasts as long as the task, or the actor."""

    def __init__(self, core: _core.Cluster, parent: Cluster | None = None) -> None:
        self._core = core
        self._root = parent and (parent._root or parent)
        self._returns_errors = parent is not None and parent._returns_errors
        self._compared = {}
        self._maps = weakref.WeakSet()

    def close(self, *, cancel: bool = False) -> None:
        """Waits for the task's children, or cancels them. The task may make more calls."""
        if cancel:
            self._core.close(True, True)
        else:
            (self._root or self)._finish_work()

    def __del__(self, *unused: object) -> None:
        pass

    def _resolve(self, function: object) -> str | _registry.Registration:
        # A child is of its parent's build, so there are no files to compare.
        return resolve(function)

    def _offers(self, name: str) -> bool:
        try:
            self._core.parameters(name)
        except UnknownFunction:
            return False
        return True


# The running task's, under its number and this process's id.
_current: dict[tuple[int, int], TaskCluster] = {}


def cluster_for(owner: int) -> Cluster:
    """`owner` is the number of the task that the caller belongs to, or 0 for whichever runs."""
    key = (owner or _core.task_number(), os.getpid())
    if (cluster := _current.get(key)) is not None:
        return cluster
    if (core := _core.task_cluster(owner)) is not None:
        _current.clear()
        return _current.setdefault(key, TaskCluster(core))
    if (opened := newest_open()) is None:
        raise BadOption("no task is running and no cluster is open, so context() has no cluster")
    return cast(Cluster, opened)


def open_actor(name: str, constructor: _core.Ref) -> Actor:
    """The core calls this for an actor in a task's arguments."""
    cluster = cluster_for(0)
    handle = cluster._core.adopt_actor(name, constructor)
    return Actor(handle, name, _registry.by_name.get(name), cluster)
