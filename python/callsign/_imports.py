"""Finds what a Python file may load, by static analysis of its source."""

import ast
import dataclasses
import functools
import importlib.util
import re
import warnings

from . import _core

_IMPORTERS = ("import_module", "__import__", "run_module")
_LIBRARY_LOADERS = ("CDLL", "PyDLL", "LoadLibrary", "load_library")
_RUNS_COMPILER = re.compile(rb"""-shared\b|["'](c?make|ninja|nvcc)["' ]""")
_LIBRARY_NAME = re.compile(r"[^/\s]+\.so(\.\d+)*$")


@dataclasses.dataclass
class Imports:
    modules: list[str] = dataclasses.field(default_factory=list)
    # fnmatch patterns of the module names that the file passes to importlib.
    dynamic: list[str] = dataclasses.field(default_factory=list)
    # String constants that name a shared library. Empty if the file seems to run a compiler.
    libraries: list[str] = dataclasses.field(default_factory=list)
    # Whether a function loads a computed path with ctypes, and the file runs no compiler.
    loads_libraries: bool = False
    # fnmatch patterns of the Python files that the file seems to write.
    generated: list[str] = dataclasses.field(default_factory=list)


@functools.cache
def imports_in(source: bytes, package: str, with_main_block: bool) -> Imports:
    """Finds all imports, even inside functions. Relative names are resolved against `package`."""
    found = Imports(generated=_core.generated_names(source))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return found  # Importing it will say what is wrong.
    if not with_main_block:
        tree.body = [kept for each in tree.body for kept in outside_main_block(each)]
    waiting: list[tuple[ast.AST, bool]] = [(tree, False)]
    while waiting:
        node, in_function = waiting.pop()
        try:
            _note(node, package, in_function, found)
        except ImportError:
            continue
        in_function |= isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
        waiting += [(child, in_function) for child in ast.iter_child_nodes(node)]
    if _RUNS_COMPILER.search(source):
        found.libraries, found.loads_libraries = [], False
    return found


def outside_main_block(statement: ast.stmt) -> list[ast.stmt]:
    tests = ("__name__ == '__main__'", "'__main__' == __name__")
    if isinstance(statement, ast.If) and ast.unparse(statement.test) in tests:
        return statement.orelse
    return [statement]


def _note(node: ast.AST, package: str, in_function: bool, found: Imports) -> None:
    if isinstance(node, ast.Import):
        found.modules += [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        found.modules += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        if len(node.value) < 4096 and ".so" in node.value and _LIBRARY_NAME.search(node.value):
            found.libraries.append(node.value)
    elif isinstance(node, ast.Call) and node.args and _name_of(node.func) in _LIBRARY_LOADERS:
        found.loads_libraries |= in_function and not isinstance(node.args[0], ast.Constant)
    elif isinstance(node, ast.Call) and node.args and _name_of(node.func) in _IMPORTERS:
        start = _known_start(node.args[0])
        if start.startswith("."):
            base = _known_start(node.args[1]) if node.args[1:] else ""
            start = importlib.util.resolve_name(start, base or package)
        if isinstance(node.args[0], ast.Constant):
            found.dynamic.append(start)
        elif in_function:
            # Top-level imports need no pattern, since they are observed when the module runs.
            found.dynamic.append(start + "*")


def _name_of(function: ast.expr) -> object:
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _known_start(text: ast.expr) -> str:
    """Returns the constant prefix of "models." + name, f"models.{name}" and the like."""
    if isinstance(text, ast.Constant) and isinstance(text.value, str):
        return text.value.partition("%")[0]
    if isinstance(text, ast.JoinedStr) and text.values:
        return _known_start(text.values[0])
    return _known_start(text.left) if isinstance(text, ast.BinOp) else ""
