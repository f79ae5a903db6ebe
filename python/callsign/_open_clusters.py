"""The clusters that this process has open."""

import os
import weakref
from typing import Any, Protocol

from ._future import Future


class OpenCluster(Protocol):
    """What the modules that `_cluster` imports may ask of a Cluster."""

    def _submit_by_value(
        self, function: object, arguments: Any, keywords: dict[str, Any]
    ) -> Future[Any]: ...
    def put(self, value: object) -> object: ...
    def _offers(self, name: str) -> bool: ...
    def _cpus(self) -> int: ...
    def _close(self, cancel: bool, keep_results: bool) -> None: ...


# By their ids, oldest first.
open_clusters: weakref.WeakValueDictionary[int, OpenCluster] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=open_clusters.clear)


def newest_open() -> OpenCluster | None:
    return next(reversed(list(open_clusters.values())), None)
