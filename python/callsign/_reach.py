"""Digests the code that a registered function can reach, for the keys of cached calls.

That is all of the user's files, less comments, main blocks, the top-level functions that it doesn't
name, and the files that only those import. Names are matched across files by their spelling alone,
and any sign that one may be looked up dynamically keeps everything in, so a doubt can only cause a
miss.
"""

import ast
import dataclasses
import functools
import re
import symtable
import warnings
from collections import defaultdict
from collections.abc import Iterable

from . import _core
from ._imports import outside_main_block
from ._sources import Sources, digest

# Stands, among the names that a statement uses, for every name.
_ANY = "*"
# Among the same, stands for what a pickle may name: all but the registered functions.
_PICKLED = "?"
# Marks a function that Callsign's decorator registers.
_TASK = "@"
# Comes before each word of an import statement.
_IMPORT = "import "
_PICKLERS = {"pickle", "joblib", "dill", "cloudpickle", "torch"}
_LOOKUP_BUILTINS = {"globals", "eval", "exec", "__import__"}
_LOOKUP_FUNCTIONS = {
    *("import_module", "run_module", "getmodule", "__globals__", "f_globals", "resolve_name"),
    *("instantiate", "locate", "get_method", "get_object", "import_string"),
}
# As in `frame.query("@limit(x) > 1")`.
_WORD_IN_EXPRESSION = re.compile(r"(?<=@)\w+|\w+(?=\()")
# As in "models.net:build".
_DOTTED_NAME = re.compile(r"\w+(?:[.:]\w+)+")


@dataclasses.dataclass(frozen=True, eq=False)
class _Statement:
    path: str
    lines: range
    digest: str
    uses: frozenset[str]
    # The function that it defines, if that is all that it does.
    defines: str | None = None


class Reach:
    def __init__(self, sources: Sources, names: Iterable[str], loaded: set[str]) -> None:
        """`names` are modules of `sources`. Functions import those that are not `loaded`."""
        files = {name: sources.files[name] for name in sorted(names)}
        modules = _names_of_modules(sources.files, [file.contents for file in files.values()])
        self._statements: list[_Statement] = []
        self._originals: dict[str, set[str]] = defaultdict(set)
        # The statements that a use of each name brings in.
        self._definitions: dict[str, list[_Statement]] = defaultdict(list)
        always = []
        for name, file in files.items():
            parsed = None if file.is_extension else _parse(file.path, file.contents, modules)
            heading = _Statement(
                "", range(0), digest([name, "" if parsed else file.digest]), frozenset()
            )
            for statement in (heading, *(parsed.statements if parsed else ())):
                self._statements.append(statement)
                if _TASK not in statement.uses:
                    self._definitions[_PICKLED].append(statement)
                if statement.defines:
                    self._definitions[statement.defines].append(statement)
                elif name in loaded:
                    always.append(statement)
                else:
                    self._definitions[_IMPORT + name.rpartition(".")[2]].append(statement)
            for alias, original in parsed.aliases if parsed else ():
                self._originals[alias].add(original)
        self._always = self._closure(always, set())

    def digest_from(self, path: str | None, line: int) -> str:
        """For the function that was registered at this place."""
        own = [each for each in self._statements if each.path == path and line in each.lines]
        reached = self._closure(own or self._statements, self._always)
        return digest(each.digest for each in self._statements if each in reached)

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


def _names_of_modules(names: Iterable[str], sources: list[bytes]) -> frozenset[str]:
    """Each part of the user's modules' names, and each name that a file imports one of them as."""
    found = {part for name in names for part in name.split(".")}
    renamed = [pair for source in sources for pair in re.findall(rb"(\w+)\s+as\s+(\w+)", source)]
    while more := {new.decode() for old, new in renamed if old.decode() in found} - found:
        found |= more
    return frozenset(found)


@dataclasses.dataclass
class _Parsed:
    statements: list[_Statement]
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
    parsed = _Parsed([], names.aliases)
    for top in tree.body:
        for node in outside_main_block(top):
            decorators: list[ast.expr] = getattr(node, "decorator_list", [])
            first = min([node.lineno, *(each.lineno for each in decorators)])
            span = range(first, (node.end_lineno or first) + 1)
            code = _core.module_code(b"".join(lines[span.start - 1 : span.stop - 1]))
            uses, defines = names.used_in(node), None
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                # One of the user's decorators may put the function where any code can find it.
                roots = [names.packages.get(_root_of(each)) for each in decorators]
                defines = node.name if all(roots) and not node.name.startswith("__") else None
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
        outer = _outer_names(statement)
        # Each node, and whether an attribute is taken of it.
        waiting: list[tuple[ast.AST, bool]] = [(statement, False)]
        while waiting:
            node, is_base = waiting.pop()
            if isinstance(node, ast.Name):
                if node.id in outer and not isinstance(node.ctx, ast.Store):
                    used |= self._used_by_name(node.id, is_base)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                words = [getattr(node, "module", None) or "", *(each.name for each in node.names)]
                used.update(_IMPORT + part for word in words for part in word.split("."))
                if any(each.name == "*" for each in node.names):
                    used.update(_IMPORT + part for part in self._modules)
            elif isinstance(node, ast.Attribute):
                used |= self._used_by_attribute(node, is_base)
                waiting.append((node.value, True))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                used |= self._used_by_text(node.value)
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                waiting += [(child, False) for child in ast.iter_child_nodes(node)]
        return used

    def _used_by_name(self, name: str, is_base: bool) -> set[str]:
        if (name in self._own and not is_base) or name in _LOOKUP_BUILTINS | _LOOKUP_FUNCTIONS:
            return {_ANY}
        return {name, _PICKLED} if self._unpickles(name, name) else {name}

    def _used_by_text(self, text: str) -> set[str]:
        used = set(_WORD_IN_EXPRESSION.findall(text))
        if _DOTTED_NAME.fullmatch(text) and (parts := re.split("[.:]", text))[0] in self._modules:
            used.update(parts, (_IMPORT + part for part in parts))
        return used

    def _unpickles(self, root: str, name: str) -> bool:
        return self.packages.get(root) in _PICKLERS and name in ("load", "loads", "Unpickler")

    def _used_by_attribute(self, node: ast.Attribute, is_base: bool) -> set[str]:
        root = _root_of(node)
        if node.attr in _LOOKUP_FUNCTIONS or (root, node.attr) == ("sys", "modules"):
            return {_ANY}
        if self._unpickles(root, node.attr):
            return {_PICKLED}
        if root not in self._own:
            # A function of a module that is reached any other way has made that module a value.
            return set()
        is_module = node.attr in self._modules and not is_base
        return {_ANY if is_module or node.attr == "__dict__" else node.attr}


def _outer_names(statement: ast.stmt) -> set[str]:
    """The names that it reads, other than its functions' own variables."""
    names: set[str] = set()
    try:
        tables = [symtable.symtable(ast.unparse(statement), "", "exec")]
    except (SyntaxError, RecursionError):
        return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    while tables:
        table = tables.pop()
        tables += table.get_children()
        is_function = isinstance(table, symtable.Function)
        for symbol in table.get_symbols():
            if not is_function or symbol.is_global() or symbol.is_imported():
                names.add(symbol.get_name())
    return names


def _root_of(node: ast.expr) -> str:
    """The `a` of `a.b(c).d`. Empty if the expression doesn't start with a name."""
    while isinstance(node, (ast.Attribute, ast.Call)):
        node = node.value if isinstance(node, ast.Attribute) else node.func
    return node.id if isinstance(node, ast.Name) else ""
