"""The user's own shared libraries and extension modules, as a worker loaded them."""

import os
from pathlib import Path

from . import _core


class Libraries:
    def __init__(self, contents: dict[str, bytes], links: dict[str, list[tuple[str, str]]]) -> None:
        # Both are keyed by real path. `links` has the name and path of each linked library.
        self.contents = contents
        self.links = links
        self._bundles: dict[str, str] = {}

    def add(self, path: str, folder: str, contents: bytes = b"") -> list[str]:
        """Keeps a copy of the library and of the user's libraries that it links, and returns their
        real paths. `folder` holds the user's module."""
        path = os.path.realpath(path)
        if path not in self.links:
            self.contents.setdefault(path, contents or Path(path).read_bytes())
            self.links[path] = []
            for name, linked, own in _core.read_shared_libraries(path, folder):
                linked = os.path.realpath(linked)
                self.links[path].append((name, linked))
                if own:
                    self.contents.setdefault(linked, own)
        return [path, *(linked for _, linked in self.links[path] if linked in self.contents)]

    def path_to_load(self, path: str) -> str:
        """Returns the path that this process or a child should load instead of `path`."""
        real = os.path.realpath(path)
        if real not in self.contents:
            return path
        if real not in self._bundles:
            members = [(real, real), *self.links.get(real, ())]
            self._bundles[real] = _core.bundle_libraries(
                [(name, file, self.contents.get(file, b"")) for name, file in members]
            )
        return self._bundles[real]
