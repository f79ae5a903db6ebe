"""Takes a script's command-line arguments to the workers that load it as a module."""

import json
import os
import sys

from ._errors import BadFile

_FORMAT = 1


def encode(modules: list[str]) -> str:
    """In the driver. Empty unless the running script has arguments and is one of the modules."""
    main = vars(sys.modules["__main__"])
    file, name = main.get("__file__"), getattr(main.get("__spec__"), "name", None)
    for module in modules if file and sys.argv[1:] else ():
        is_the_file = os.path.realpath(module) == os.path.realpath(str(file))
        if is_the_file or module == name:
            # Only the last part of its path is sure to be the same where it is copied to.
            given = {"module": os.path.basename(module), "arguments": sys.argv[1:]}
            return json.dumps({"format": _FORMAT, **given})
    return ""


def argv_for(module: str, encoded: str) -> list[str]:
    """In an executor: what `sys.argv` is for the module."""
    if not encoded:
        return [module]
    given = json.loads(encoded)
    if given["format"] != _FORMAT:
        raise BadFile("the driver's callsign package is of another release; install the same one")
    return (
        [module, *given["arguments"]] if given["module"] == os.path.basename(module) else [module]
    )
