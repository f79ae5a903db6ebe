"""`@callsign.function` and `@callsign.actor`, and what they have registered in this process."""

import contextlib
import dataclasses
import enum
import functools
import gc
import inspect
import io
import os
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TypeVar, overload

from . import _names, _types
from ._errors import BadOption, SignatureMismatch
from ._options import (
    Defaults,
    checked_count,
    checked_cpus,
    checked_flag,
    checked_needs,
    checked_seconds,
)
from ._own_code import note_imported_files
from ._signatures import Compiled, compile_signature

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)


class Role(enum.IntEnum):
    """Numbered as in the core."""

    FUNCTION = 0
    CONSTRUCTOR = 1
    METHOD = 2


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a decorator ran."""

    # None in a notebook or at a prompt.
    file: str | None
    line: int
    # The name to import that file by, if it runs as `python -m package.module`.
    module: str | None

    @classmethod
    def of(cls, frame: FrameType) -> "Place":
        names = frame.f_globals
        file, spec = names.get("__file__"), names.get("__spec__")
        return cls(
            os.path.abspath(file) if file and os.path.isfile(file) else None,
            frame.f_lineno,
            spec.name if spec and names.get("__name__") == "__main__" else None,
        )


@dataclasses.dataclass(eq=False)
class Registration:
    name: str
    target: Callable[..., Any]
    role: Role
    options: Defaults
    place: Place
    compile: Callable[[], Compiled]
    # Whether the same `def` was registered under this name before, as with a closure.
    is_repeat: bool = False
    methods: dict[str, "Registration"] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def compiled(self) -> Compiled:
        try:
            return self.compile()
        except NameError as error:
            raise SignatureMismatch(
                f"{self.name}: an annotation can't be evaluated: {error}\n"
                "  import or define it at the top level of the module, not only for type checkers"
            ) from None


# The latest registration of each name, and the registration of each function or class.
by_name: dict[str, Registration] = {}
_by_target: dict[object, Registration] = {}
# A quicker `find`, which takes the `id` of a function, and finds no bound method.
find_by_id = _by_target.get
# While an executor imports a module, the registrations that the module has made so far.
collecting: list[Registration] | None = None
# In an executor: the one actor that it has built.
_instance: list[object] = []


@overload
def function(name: F, /) -> F: ...
@overload
def function(
    name: str | None = None,
    *,
    cpus: int | None = None,
    gpus: float | None = None,
    memory_bytes: int | None = None,
    resources: Mapping[str, float] | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    cache: bool = False,
    where: str = "",
) -> Callable[[F], F]: ...
def function(
    name: Any = None,
    *,
    cpus: int | None = None,
    gpus: float | None = None,
    memory_bytes: int | None = None,
    resources: Mapping[str, float] | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    cache: bool = False,
    where: str = "",
) -> Any:
    """Registers a function with the signature that its annotations give, under `name`, or else
    as "module.function".

    The function itself is unchanged. The options hold for every call that doesn't set its own.
    With `cache`, a call whose code and arguments are unchanged returns its stored result.
    `where` constrains dtype variables: "T: f32 | f64". A function that yields is a stream.
    """
    options = Defaults(
        checked_count("cpus", cpus, 1),
        checked_count("retries", retries, 0),
        checked_seconds("timeout", timeout),
        checked_needs(gpus, memory_bytes, resources),
        bool(checked_flag("cache", cache)),
    )

    def register(target: F) -> F:
        frame = sys._getframe(2 if callable(name) else 1)
        chosen = _chosen_name(name, target, frame)
        compile = functools.partial(compile_signature, chosen, target, target, where, "")
        _add(Registration(chosen, target, Role.FUNCTION, options, Place.of(frame), compile))
        _types.functions[chosen] = target
        return target

    return register(name) if callable(name) else register


@overload
def actor(name: C, /) -> C: ...
@overload
def actor(
    name: str | None = None,
    *,
    cpus: float | None = None,
    gpus: float | None = None,
    memory_bytes: int | None = None,
    resources: Mapping[str, float] | None = None,
    restarts: int | None = None,
    where: str = "",
) -> Callable[[C], C]: ...
def actor(
    name: Any = None,
    *,
    cpus: float | None = None,
    gpus: float | None = None,
    memory_bytes: int | None = None,
    resources: Mapping[str, float] | None = None,
    restarts: int | None = None,
    where: str = "",
) -> Any:
    """Registers a class with its constructor and the public methods that you wrote, under `name`,
    or else as "module.Class".

    The class itself is unchanged. An actor that dies is built again up to `restarts` times.
    `cpus` may be 0 or a share of one, for an actor that mostly waits.
    """
    options = Defaults(
        checked_cpus(cpus),
        checked_count("restarts", restarts, 0),
        resources=checked_needs(gpus, memory_bytes, resources),
    )

    def register(kind: C) -> C:
        if not isinstance(kind, type):
            raise BadOption("@callsign.actor goes on a class; a function takes @callsign.function")

        def build(*arguments: Any, **keywords: Any) -> None:
            _instance.append(kind(*arguments, **keywords))

        frame = sys._getframe(2 if callable(name) else 1)
        chosen, place = _chosen_name(name, kind, frame), Place.of(frame)
        compile = functools.partial(compile_signature, chosen, kind, build, where, "")
        methods = {each: _method(kind, chosen, each, place) for each in _public_methods(kind)}
        _add(Registration(chosen, kind, Role.CONSTRUCTOR, options, place, compile, methods=methods))
        return kind

    return register(name) if callable(name) else register


def find(target: object) -> Registration | None:
    return _by_target.get(_key(target))


def flush_open_files() -> None:
    """The garbage collector may close a file before its buffer, as when a module is torn down."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                each.flush()


def finalise_actor() -> None:
    """Destroys the actor, so that its `__del__` runs before its modules are torn down."""
    if _instance:
        flush_open_files()
        _instance.clear()
        gc.collect()


def _chosen_name(given: object, target: object, frame: FrameType) -> str:
    if isinstance(given, str):
        return given
    if given is not None and given is not target:
        raise BadOption(f'a name must be a str, such as "stats.mean", not {given!r}')
    own = getattr(target, "__name__", "")
    if not own.isidentifier():
        raise BadOption(f'{target!r} has no name of its own; give one, such as "stats.mean"')
    return f"{_names.module_name(frame.f_globals)}.{own}"


def _add(registration: Registration) -> None:
    # Methods are listed after their constructor, which is how a worker finds their actor.
    everything = [registration, *registration.methods.values()]
    for each in everything:
        # An annotation may name a class that is defined further down.
        with contextlib.suppress(NameError):
            each.compiled = each.compile()
    target = registration.target
    earlier = by_name[registration.name].target if registration.name in by_name else target
    registration.is_repeat = earlier is not target and _code(earlier) is _code(target)
    by_name[registration.name] = _by_target[_key(target)] = registration
    if collecting is not None:
        collecting.extend(everything)
    elif registration.place.file is not None:
        note_imported_files(registration.place.file)


def _public_methods(kind: type) -> list[str]:
    """Returns public methods and `__call__`, except any that come from a library's class."""

    def is_own(base: type) -> bool:
        package = base.__module__.partition(".")[0]
        file = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
        is_installed = package in sys.stdlib_module_names or "-packages" + os.sep in file
        return package == kind.__module__.partition(".")[0] or not is_installed

    names = {name for base in kind.__mro__ if is_own(base) for name in vars(base)}
    members = {
        name: inspect.getattr_static(kind, name)
        for name in sorted(names)
        if name[0] != "_" or name == "__call__"
    }
    return [
        name
        for name, member in members.items()
        if isinstance(member, classmethod)
        or (callable(member) and hasattr(type(member), "__get__"))
    ]


def _method(kind: type, actor_name: str, name: str, place: Place) -> Registration:
    declared = getattr(kind, name)
    if not isinstance(inspect.getattr_static(kind, name), (staticmethod, classmethod)):
        declared = functools.partial(declared, None)

    def run(*arguments: Any, **keywords: Any) -> Any:
        return getattr(_instance[0], name)(*arguments, **keywords)

    def compile() -> Compiled:
        try:
            return compile_signature(name, declared, run, "", actor_name)
        except SignatureMismatch as error:
            advice = "if it is only for the class's own use, start its name with _"
            if name == "__call__":
                advice = "if it is only for the class's own use, leave out that annotation"
            raise SignatureMismatch(f"{error}\n  {advice}") from None

    return Registration(f"{actor_name}.{name}", declared, Role.METHOD, Defaults(), place, compile)


def _code(target: Callable[..., Any]) -> object:
    return getattr(inspect.unwrap(target), "__code__", target)


def _key(target: object) -> object:
    """A bound method is a new object each time, and not every callable can be hashed."""
    return (id(target.__self__), target.__func__) if inspect.ismethod(target) else id(target)
