"""What a worker's first Python executor hands to the later ones, and to their child processes."""

import dataclasses
import json
import os
from typing import Any

from . import _core
from ._libraries import Libraries
from ._site import sitecustomize
from ._sources import File, is_among


@dataclasses.dataclass
class Module:
    # The module as it was given on the command line.
    given: str
    name: str
    # For a package that registers nothing itself: the modules in it that do.
    submodules: list[str] = dataclasses.field(default_factory=list)
    build: str = ""
    # A study can resume if either of these matches what it stored. See signature.capnp.
    code: str = ""
    format1_build: str = ""
    # The digest of each Python file of the build, by its path below the import path.
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    # For cached calls: the digest of the code that each function can reach, by its name.
    result_codes: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Kept:
    import_path: list[str] = dataclasses.field(default_factory=list)
    modules: list[Module] = dataclasses.field(default_factory=list)
    # By module name.
    files: dict[str, File] = dataclasses.field(default_factory=dict)
    # Python files by real path. Nothing is known to import them, but a library may be told to.
    nearby: dict[str, bytes] = dataclasses.field(default_factory=dict)
    libraries: Libraries = dataclasses.field(default_factory=lambda: Libraries({}, {}))
    # The names of modules that could not be found.
    absent: list[str] = dataclasses.field(default_factory=list)
    # The digest of the installed packages' versions.
    packages: str = ""
    # The modules that the keys of cached calls cover.
    keyed: list[str] = dataclasses.field(default_factory=list)

    def add_nearby_files(self, folders: list[str], generated: set[str]) -> None:
        own = [each for each in folders if not each.endswith(("site-packages", "dist-packages"))]
        files = _core.read_python_files(own).items()
        self.nearby = {path: data for path, data in files if not is_among(path, generated)}
        for file in self.files.values():
            self.nearby.pop(os.path.realpath(file.path), None)

    def serve(self) -> None:
        """From now on this process, and the Python processes that it starts, load these files."""
        files = {path: (sitecustomize.NEARBY, data) for path, data in self.nearby.items()}
        for file in self.files.values():
            if not file.is_extension:
                files[os.path.realpath(file.path)] = (sitecustomize.IN_BUILD, file.contents)
        sitecustomize.serve_sources(files)
        libraries = {
            path: (sitecustomize.LIBRARY, os.fsencode(self.libraries.path_to_load(path)))
            for path in self.libraries.contents
        }
        fields = (
            b"\0".join([kind, os.fsencode(path), data, b""])
            for path, (kind, data) in (files | libraries).items()
            if b"\0" not in data
        )
        os.environ[sitecustomize.VARIABLE] = _core.share_kept_files(b"".join(fields))
        folders = [os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))

    def encode(self) -> bytes:
        """Returns JSON, a NUL, and then the files' contents, which the JSON refers to by offset."""
        contents = bytearray()
        starts: dict[bytes, int] = {}

        def as_json(part: object) -> object:
            if not isinstance(part, bytes):
                return {name: each for name, each in vars(part).items() if name[0] != "_"}
            if part not in starts:
                starts[part] = len(contents)
                contents.extend(part)
            return {"[bytes]": [starts[part], starts[part] + len(part)]}

        return json.dumps(self, default=as_json).encode() + b"\0" + contents

    @classmethod
    def decode(cls, data: bytes) -> "Kept":
        text, _, contents = data.partition(b"\0")

        def from_json(part: dict[str, Any]) -> object:
            return contents[slice(*part["[bytes]"])] if "[bytes]" in part else part

        fields = json.loads(text, object_hook=from_json)
        return cls(
            fields["import_path"],
            [Module(**module) for module in fields["modules"]],
            {name: File(**file) for name, file in fields["files"].items()},
            fields["nearby"],
            Libraries(**fields["libraries"]),
            fields["absent"],
            fields["packages"],
            fields["keyed"],
        )
