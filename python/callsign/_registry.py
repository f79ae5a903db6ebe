"""`@callsign.function`, and the functions that it has registered in this process."""

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from . import _core, _frameworks
from ._annotations import ANY, Form, Read, Translator, Unsupported, optional
from ._errors import BadOption, SignatureMismatch
from ._frameworks import Unfit
from ._lowering import is_data
from ._options import checked_count, checked_seconds

F = TypeVar("F", bound=Callable[..., Any])


class ArgumentMismatch(SignatureMismatch):
    """Raised before the function runs, so the executor can tell it from the function's own."""


@dataclasses.dataclass(frozen=True)
class Compiled:
    signature: _core.Signature
    fingerprint: str
    # Takes one plain value for each parameter, by position.
    invoke: Callable[..., Any]
    read_result: Read | None


@dataclasses.dataclass(eq=False)
class Registration:
    name: str
    function: Callable[..., Any]
    where: str
    cpus: int | None
    retries: int | None
    timeout: float | None
    # Where the decorator ran. There is no file in a notebook or at a prompt.
    file: str | None
    line: int
    # The name to import that file by, if it runs as `python -m package.module`.
    module: str | None
    # The same `def` has been registered under this name before.
    is_repeat: bool

    @functools.cached_property
    def compiled(self) -> Compiled:
        try:
            return _compile(self)
        except NameError as error:
            raise SignatureMismatch(
                f"{self.name}: an annotation can't be evaluated: {error}\n"
                "  import or define it at the top level of the module, not only for type checkers"
            ) from None


# The latest under each name, and each under its function.
by_name: dict[str, Registration] = {}
_by_function: dict[object, Registration] = {}
# While an executor imports a module: what that has registered so far.
collecting: list[Registration] | None = None


def function(
    name: str,
    *,
    cpus: int | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    where: str = "",
) -> Callable[[F], F]:
    """Registers a function under `name`, with the signature that its annotations give.

    The function itself is unchanged. `cpus`, `retries` and `timeout` hold for every call that
    doesn't set its own. `where` constrains dtype variables: "T: f32 | f64".
    """
    if not isinstance(name, str):
        raise BadOption('a function needs a name of your choice: @callsign.function("stats.mean")')
    options = (
        checked_count("cpus", cpus, 1),
        checked_count("retries", retries, 0),
        checked_seconds("timeout", timeout),
    )

    def register(target: F) -> F:
        caller = sys._getframe(1)
        file = caller.f_globals.get("__file__")
        file = os.path.abspath(file) if file and os.path.isfile(file) else None
        spec = caller.f_globals.get("__spec__")
        module = spec.name if spec and caller.f_globals["__name__"] == "__main__" else None
        earlier = by_name[name].function if name in by_name else target
        is_repeat = earlier is not target and _code(earlier) is _code(target)
        registration = Registration(
            name, target, where, *options, file, caller.f_lineno, module, is_repeat
        )
        # An annotation may name a class that is defined further down.
        with contextlib.suppress(NameError):
            registration.compiled = _compile(registration)
        by_name[name] = _by_function[_key(target)] = registration
        if collecting is not None:
            collecting.append(registration)
        return target

    return register


def find(target: object) -> Registration | None:
    return _by_function.get(_key(target))


def _code(target: Callable[..., Any]) -> object:
    return getattr(inspect.unwrap(target), "__code__", target)


def _key(target: object) -> object:
    """A bound method is a new object each time, and not every callable can be hashed."""
    return (id(target.__self__), target.__func__) if inspect.ismethod(target) else id(target)


def _compile(registration: Registration) -> Compiled:
    name, target = registration.name, registration.function
    try:
        declared = inspect.signature(target)
    except (TypeError, ValueError):
        raise SignatureMismatch(f"{name}: {target!r} has no signature; wrap it in a def") from None
    source = inspect.unwrap(target.func if isinstance(target, functools.partial) else target)
    if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
        raise SignatureMismatch(f"{name} yields; return a list instead")
    module = sys.modules.get(getattr(source, "__module__", None) or "")
    namespace = getattr(source, "__globals__", vars(module) if module else {})
    parameters = list(declared.parameters.values())
    forms = [_parameter_form(name, parameter, namespace) for parameter in parameters]
    try:
        result = Translator(namespace).form(declared.return_annotation)
    except Unsupported:
        # Such as a TrainState. It arrives as plain data, and is checked as it is sent.
        result = ANY
    listed = ", ".join(
        f"{each.name}: {form.text}" for each, form in zip(parameters, forms, strict=True)
    )
    where = registration.where and f" where {registration.where}"
    signature = _core.Signature(
        f"{name}({listed}) -> {result.text}{where}",
        {
            each.name: each.default if is_data(each.default) else None
            for each in parameters
            if each.default is not each.empty
        },
    )
    if _frameworks.is_jitted(target):
        forms = [form if form.read else Form(form.text, _frameworks.unnarrowed) for form in forms]
    if inspect.iscoroutinefunction(source):
        target = _run_to_end(target)
    return Compiled(
        signature,
        signature.fingerprint,
        _invoker(signature, target, parameters, forms),
        result.read and _reading(signature, "result", result.read, SignatureMismatch),
    )


def _parameter_form(name: str, parameter: inspect.Parameter, namespace: dict[str, Any]) -> Form:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise SignatureMismatch(
            f"{name}: a signature can't have {parameter}; take one list or dict instead"
        )
    default = parameter.default
    has_default = default is not parameter.empty
    if has_default and not is_data(default):
        # Such as `activation=jax.nn.relu`. No caller can send another, so it keeps its own.
        return Form("none", lambda _: default)
    try:
        form = Translator(namespace).form(parameter.annotation)
    except Unsupported as error:
        raise SignatureMismatch(f"{name}: parameter {parameter.name}: {error}") from None
    if form == ANY and has_default and type(default) not in (type(None), bool, int, float, str):
        # An enum or a dataclass, say, would otherwise come back as plain data.
        return Form("any", lambda value: default if _core.are_same(value, default) else value)
    return optional(form) if default is None else form


def _reading(signature: _core.Signature, what: str, read: Read, error: type[Exception]) -> Read:
    def checked(value: Any) -> Any:
        try:
            return read(value)
        except Unfit as unfit:
            raise error(f"{signature.text}\n  {what}{unfit.path}: {unfit}") from None

    return checked


def _invoker(
    signature: _core.Signature,
    target: Callable[..., Any],
    parameters: list[inspect.Parameter],
    forms: list[Form],
) -> Callable[..., Any]:
    readers = [
        (at, _reading(signature, f"argument {parameters[at].name}", form.read, ArgumentMismatch))
        for at, form in enumerate(forms)
        if form.read
    ]
    keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    positional = len(parameters) - len(keywords)

    def invoke(*plain: Any) -> Any:
        values = list(plain)
        for at, read in readers:
            values[at] = read(values[at])
        return target(*values[:positional], **dict(zip(keywords, values[positional:], strict=True)))

    return invoke if readers or keywords else target


def _run_to_end(target: Callable[..., Any]) -> Callable[..., Any]:
    import asyncio

    return lambda *positional, **keywords: asyncio.run(target(*positional, **keywords))
