"""Takes a script's command-line arguments to the workers that load it or its modules."""

import contextlib
import json
import os
import sys

from ._errors import BadFile

_FORMAT = 1


def encode(modules: list[str]) -> str:
    """For the driver: encodes its arguments, and which of `modules` this program has run."""
    names, files = set(sys.modules), set()
    for module in list(sys.modules.values()) if sys.argv[1:] else ():
        # Bypass the module's own getattr, which would make a lazy module load.
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            attributes = object.__getattribute__(module, "__dict__")
            files.add(os.fspath(attributes["__file__"]).removesuffix(os.sep + "__init__.py"))
            names.add(attributes["__spec__"].name)

    def has_run(module: str) -> bool:
        path = os.path.realpath(module)
        alike = (
            file
            for file in files
            if os.path.basename(file) in (_last_part(module), _last_part(path))
        )
        return module in names or path in map(os.path.realpath, alike)

    # Use base names, since a module's full path may differ on the workers.
    given = [_last_part(module) for module in modules if files and has_run(module)]
    return (
        json.dumps({"format": _FORMAT, "modules": given, "arguments": sys.argv[1:]})
        if given
        else ""
    )


def argv_for(module: str, encoded: str) -> list[str]:
    """For an executor: returns the module's `sys.argv`."""
    if not encoded:
        return [module]
    given = json.loads(encoded)
    if given["format"] != _FORMAT:
        raise BadFile("the driver's callsign package is of another release; install the same one")
    return [module, *given["arguments"]] if _last_part(module) in given["modules"] else [module]


def _last_part(path: str) -> str:
    return os.path.basename(os.path.normpath(path))
