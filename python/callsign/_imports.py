"""What a Python file may load, as far as its text shows."""

import ast
import dataclasses
import functools
import importlib.util
import re
import warnings

_IMPORTERS = ("import_module", "__import__", "run_module")
_LIBRARY_NAME = re.compile(r"[^/\s]+\.so(\.\d+)*$")


@dataclasses.dataclass
class Imports:
    modules: list[str] = dataclasses.field(default_factory=list)
    # For each name that a function computes and imports: how that name is known to start.
    prefixes: list[str] = dataclasses.field(default_factory=list)
    # Strings that end in the name of a shared library's file.
    libraries: list[str] = dataclasses.field(default_factory=list)


@functools.cache
def imports_in(source: bytes, package: str) -> Imports:
    """Those inside functions too. Relative names are resolved against `package`."""
    found = Imports()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return found  # Importing it will say what is wrong.
    waiting: list[tuple[ast.AST, bool]] = [(tree, False)]
    while waiting:
        node, in_function = waiting.pop()
        try:
            _note(node, package, in_function, found)
        except ImportError:
            continue
        in_function |= isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
        waiting += [(child, in_function) for child in ast.iter_child_nodes(node)]
    return found


def _note(node: ast.AST, package: str, in_function: bool, found: Imports) -> None:
    if isinstance(node, ast.Import):
        found.modules += [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        found.modules += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        if len(node.value) < 4096 and ".so" in node.value and _LIBRARY_NAME.search(node.value):
            found.libraries.append(node.value)
    elif isinstance(node, ast.Call) and node.args and _name_of(node.func) in _IMPORTERS:
        start = _known_start(node.args[0])
        if start.startswith("."):
            base = _known_start(node.args[1]) if node.args[1:] else ""
            start = importlib.util.resolve_name(start, base or package)
        if isinstance(node.args[0], ast.Constant):
            found.modules.append(start)
        elif in_function:
            # What the top level imports is seen when that runs.
            found.prefixes.append(start)


def _name_of(function: ast.expr) -> object:
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _known_start(text: ast.expr) -> str:
    """Of "models." + name, f"models.{name}" and the like."""
    if isinstance(text, ast.Constant) and isinstance(text.value, str):
        return text.value.partition("%")[0]
    if isinstance(text, ast.JoinedStr) and text.values:
        return _known_start(text.values[0])
    return _known_start(text.left) if isinstance(text, ast.BinOp) else ""
