"""Digests the code that a registered function can reach, for the keys of cached calls.

That is all of the user's files, less comments, main blocks, and the top-level functions that only
other code names. Names are matched across files by their spelling alone, and any sign that one may
be looked up dynamically keeps every function in, so a doubt can only cause a miss.
"""

import ast
import dataclasses
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable

from . import _core
from ._imports import outside_main_block
from ._sources import Sources, digest

# Stands, among the names that a statement uses, for every name.
_ANY = "*"
# Among the same, marks a function that Callsign's decorator registers.
_TASK = "@"
_LOOKUP_BUILTINS = {"globals", "eval", "exec", "__import__"}
_LOOKUP_FUNCTIONS = {
    *("import_module", "run_module", "getmodule", "__globals__", "f_globals", "resolve_name"),
    *("instantiate", "locate", "get_method", "get_object", "import_string"),
}
_WORD = re.compile(r"\w+")
# In text with spaces, as in `frame.query("@limit(x) > 1")`.
_WORD_IN_EXPRESSION = re.compile(r"(?<=@)\w+|\w+(?=\()")


@dataclasses.dataclass(frozen=True, eq=False)
class _Statement:
    path: str
    lines: range
    digest: str
    uses: frozenset[str]
    # The function that it defines, if that is all that it does.
    defines: str | None = None


class Reach:
    def __init__(self, sources: Sources, names: Iterable[str]) -> None:
        """`names` are modules of `sources`."""
        modules = frozenset(part for name in sources.files for part in name.split("."))
        self._statements: list[_Statement] = []
        self._originals: dict[str, set[str]] = defaultdict(set)
        used_by_main_blocks: set[str] = set()
        for name in sorted(names):
            file = sources.files[name]
            parsed = None if file.is_extension else _parse(file.path, file.contents, modules)
            heading = digest([name, "" if parsed else file.digest])
            self._statements.append(_Statement("", range(0), heading, frozenset()))
            if parsed:
                self._statements += parsed.statements
                used_by_main_blocks |= parsed.used_by_main_block
                for alias, original in parsed.aliases:
                    self._originals[alias].add(original)
        self._definitions: dict[str, list[_Statement]] = defaultdict(list)
        for statement in self._statements:
            if statement.defines:
                self._definitions[statement.defines].append(statement)
        self._always = self._closure(self._roots(used_by_main_blocks), set())

    def digest_from(self, path: str | None, line: int) -> str:
        """For the function that was registered at this place."""
        own = [each for each in self._statements if each.path == path and line in each.lines]
        reached = self._closure(own or self._statements, self._always)
        return digest(each.digest for each in self._statements if each in reached)

    def _roots(self, used_by_main_blocks: set[str]) -> list[_Statement]:
        """A function that nothing names is kept, since only a dynamic lookup could explain it."""
        used = used_by_main_blocks.union(*(each.uses - {each.defines} for each in self._statements))
        used = used.union(["main"], *(self._originals.get(name, ()) for name in used))
        return [
            each for each in self._statements if each.defines not in used and not _is_task(each)
        ]

    def _closure(self, start: list[_Statement], known: set[_Statement]) -> set[_Statement]:
        reached, seen = set(known), set()
        waiting = [each for each in start if each not in known]
        while waiting:
            reached.add(statement := waiting.pop())
            if _ANY in statement.uses:
                return set(self._statements)
            names = list(statement.uses)
            while names:
                if (name := names.pop()) not in seen:
                    seen.add(name)
                    names += self._originals.get(name, ())
                    waiting += [
                        each for each in self._definitions.get(name, ()) if each not in known
                    ]
        return reached


def _is_task(statement: _Statement) -> bool:
    return statement.defines is not None and _TASK in statement.uses


@dataclasses.dataclass
class _Parsed:
    statements: list[_Statement]
    used_by_main_block: set[str]
    # Each `import original as alias`.
    aliases: list[tuple[str, str]]


@functools.cache
def _parse(path: str, source: bytes, modules: frozenset[str]) -> _Parsed | None:
    """`modules` has each part of the names of the user's modules."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    names = _ImportedNames(tree, modules)
    lines = source.splitlines(keepends=True)
    parsed = _Parsed([], set(), names.aliases)
    for top in tree.body:
        kept = outside_main_block(top)
        if kept != [top]:
            parsed.used_by_main_block |= names.used_in(top)
        for node in kept:
            decorators: list[ast.expr] = getattr(node, "decorator_list", [])
            first = min([node.lineno, *(each.lineno for each in decorators)])
            span = range(first, (node.end_lineno or first) + 1)
            code = _core.module_code(b"".join(lines[span.start - 1 : span.stop - 1]))
            uses, defines = names.used_in(node), None
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                # One of the user's decorators may put the function where any code can find it.
                roots = [names.packages.get(_root_of(each)) for each in decorators]
                defines = node.name if all(roots) else None
                uses |= {_TASK} if "callsign" in roots else set()
            parsed.statements.append(
                _Statement(path, span, digest([code]), frozenset(uses), defines)
            )
    return parsed


class _ImportedNames:
    """What one file's imports bind."""

    def __init__(self, tree: ast.Module, modules: frozenset[str]) -> None:
        self._modules = modules
        # The names that may be the user's modules.
        self._own: set[str] = set()
        # The installed package that each other name comes from.
        self.packages: dict[str, str] = {}
        self.aliases: list[tuple[str, str]] = []
        for node in ast.walk(tree):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                for alias in node.names:
                    self._note(node, alias)

    def _note(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> None:
        is_from = isinstance(node, ast.ImportFrom)
        origin = (getattr(node, "module", None) or "") if is_from else alias.name
        package = origin.partition(".")[0]
        bound = alias.asname or alias.name.partition(".")[0]
        if is_from and alias.asname:
            self.aliases.append((alias.asname, alias.name))
        if package not in self._modules and not getattr(node, "level", 0):
            self.packages[bound] = package
        elif alias.name == "*":
            self._own |= self._modules
        elif not is_from or alias.name in self._modules:
            self._own.add(bound)

    def used_in(self, statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.Assign) and _root_of(statement.targets[0]) == "__all__":
            return set()
        used: set[str] = set()
        # Each node, and whether an attribute is taken of it.
        waiting: list[tuple[ast.AST, bool]] = [(statement, False)]
        while waiting:
            node, is_base = waiting.pop()
            if isinstance(node, ast.Name):
                is_module = node.id in self._own and not is_base and isinstance(node.ctx, ast.Load)
                is_lookup = node.id in _LOOKUP_BUILTINS or node.id in _LOOKUP_FUNCTIONS
                used.add(_ANY if is_module or is_lookup else node.id)
            elif isinstance(node, ast.Attribute):
                used |= self._used_by_attribute(node, is_base)
                waiting.append((node.value, True))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                pattern = _WORD_IN_EXPRESSION if " " in node.value else _WORD
                used.update(pattern.findall(node.value))
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                waiting += [(child, False) for child in ast.iter_child_nodes(node)]
        return used

    def _used_by_attribute(self, node: ast.Attribute, is_base: bool) -> set[str]:
        root = _root_of(node)
        if node.attr in _LOOKUP_FUNCTIONS or (root, node.attr) == ("sys", "modules"):
            return {_ANY}
        if root not in self._own:
            # A function of a module that is reached any other way has made that module a value.
            return set()
        is_module = node.attr in self._modules and not is_base
        return {_ANY if is_module or node.attr == "__dict__" else node.attr}


def _root_of(node: ast.expr) -> str:
    """The `a` of `a.b(c).d`. Empty if the expression doesn't start with a name."""
    while isinstance(node, (ast.Attribute, ast.Call)):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return node.id if isinstance(node, ast.Name) else ""
