"""Names for modules and classes that are the same in a driver and on its workers."""

import os
import re
import sys
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def module_name(names: dict[str, Any]) -> str:
    """The dotted name of the module with these globals. It comes from the file's place, since a
    script is `__main__` in the driver and is imported by its stem on a worker."""
    file = names.get("__file__")
    if not isinstance(file, str) or not file.endswith(".py"):
        return str(names.get("__name__", "__main__"))
    path = Path(os.path.abspath(file))
    parts, folder = [] if path.stem == "__init__" else [path.stem], path.parent
    while folder.name.isidentifier() and _is_in_package(folder):
        parts, folder = [folder.name, *parts], folder.parent
    return ".".join(re.sub(r"^(?=\d)|\W", "_", part, flags=re.ASCII) for part in parts)


def _is_in_package(folder: Path) -> bool:
    """A package may hold a folder that has no __init__.py."""
    return (folder / "__init__.py").exists() or (folder.parent / "__init__.py").exists()


def class_name(kind: type) -> str:
    module = sys.modules.get(kind.__module__)
    is_script = module is not None and "." not in kind.__module__
    return f"{module_name(vars(module)) if is_script else kind.__module__}:{kind.__qualname__}"


def find_class(name: str, base: type[T]) -> type[T] | None:
    """Finds `base` or a subclass by its `class_name`, among those that exist. Imports nothing."""
    qualified = name.partition(":")[2]
    found, unseen, seen = [], [base], set()
    while unseen:
        kind = unseen.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            unseen += reversed(type.__subclasses__(kind))
            if kind.__qualname__ == qualified and class_name(kind) == name:
                found.append(kind)
    # A script that is also imported, or a module that was reloaded, defines a class twice.
    return max(reversed(found), key=_preference, default=None)


def _preference(kind: type) -> tuple[bool, bool]:
    names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    return names.get(kind.__name__) is kind, kind.__module__ == "__main__"
