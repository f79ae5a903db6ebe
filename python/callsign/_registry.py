"""`@callsign.function`, and the functions that it has registered in this process."""

import contextlib
import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._annotations import ANY, Form, Read, Translator, Unsupported, optional
from ._errors import BadOption, SignatureMismatch
from ._frameworks import Unfit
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
        registration = Registration(name, target, where, *options, file, caller.f_lineno)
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
        {each.name: each.default for each in parameters if each.default is not each.empty},
    )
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
    try:
        form = Translator(namespace).form(parameter.annotation)
    except Unsupported as error:
        raise SignatureMismatch(f"{name}: parameter {parameter.name}: {error}") from None
    return optional(form) if parameter.default is None else form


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
