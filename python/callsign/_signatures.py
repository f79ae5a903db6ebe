"""Derives a callable's signature, and a wrapper that calls it with plain values."""

import dataclasses
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from typing import Any

from . import _core, _frameworks
from ._annotations import (
    ANY,
    Form,
    Read,
    Translator,
    Unsupported,
    constant_default,
    optional,
    read_inside,
    wrapper_name,
)
from ._default_paths import default_paths
from ._errors import SignatureMismatch
from ._frameworks import Unfit
from ._lowering import is_data, is_plain_data

_STARS: dict[object, str] = {
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.VAR_KEYWORD: "**",
}


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a caller that has the function itself opens its result, or each item of its stream."""

    signature: _core.Signature | None = None
    read: Read | None = None

    def result_of(self, task: _core.Task | _core.Job) -> Any:
        value = task.value_as(self.signature) if self.signature else task.value()
        return self.read(value) if self.read else value


# For a function that is called by its name, or whose result needs no rebuilding.
AS_SENT = Reading()


class ArgumentMismatch(SignatureMismatch):
    """Raised before the function runs, and distinct from the errors that the function raises."""


@dataclasses.dataclass(frozen=True)
class Compiled:
    signature: _core.Signature
    fingerprint: str
    # Takes one plain value for each parameter, by position.
    invoke: Callable[..., Any]
    reading: Reading
    default_paths: list[str]


def compile_signature(
    name: str, declared: Callable[..., Any], run: Callable[..., Any], where: str, actor: str
) -> Compiled:
    """`declared` has the annotations, and `run` is what is called. For a method, `actor` is the
    name of its class. Raises NameError if an annotation names what is not defined yet."""
    label = f"{actor}.{name}" if actor else name
    try:
        written = inspect.signature(declared)
    except (TypeError, ValueError):
        raise SignatureMismatch(
            f"{label}: {declared!r} has no signature; wrap it in a def"
        ) from None
    source = inspect.unwrap(declared.func if isinstance(declared, functools.partial) else declared)
    if inspect.isasyncgenfunction(source):
        raise SignatureMismatch(f"{label} is an async generator; make it a plain one")
    module = sys.modules.get(getattr(source, "__module__", None) or "")
    owner = source.__init__ if isinstance(source, type) else source  # type: ignore[misc]
    namespace = {**(vars(module) if module else {}), **getattr(owner, "__globals__", {})}
    parameters = list(written.parameters.values())
    defaults: dict[str, Any] = {}
    forms = [_parameter_form(label, parameter, namespace, defaults) for parameter in parameters]
    is_constructor = isinstance(declared, type) and run is not declared
    result = Form("none") if is_constructor else _result_form(written, source, namespace)
    listed = ", ".join(
        f"{_STARS.get(each.kind, '')}{each.name}: {form.text}"
        for each, form in zip(parameters, forms, strict=True)
    )
    text = f"{name}({listed}) -> {result.text}{where and f' where {where}'}"
    signature = _core.Signature(text, defaults, actor)
    if _frameworks.is_jitted(declared):
        forms = [form if form.read else Form(form.text, _frameworks.unnarrowed) for form in forms]
    if inspect.iscoroutinefunction(source):
        run = _run_to_end(run)
    return Compiled(
        signature,
        signature.fingerprint,
        _invoker(signature, run, parameters, forms),
        Reading(
            signature if " as " in result.text else None,
            _reading(signature, "result", result.read, SignatureMismatch),
        )
        if result.read
        else AS_SENT,
        default_paths(parameters, namespace),
    )


def _result_form(written: inspect.Signature, source: object, namespace: dict[str, Any]) -> Form:
    translator, annotation = Translator(namespace), written.return_annotation
    is_generator = inspect.isgeneratorfunction(source)
    try:
        item = translator.item_form(annotation, is_generator)
        # A reference that is returned stands for its value.
        if translator.resolve(annotation) is _core.Ref:
            return ANY
        return Form(f"stream[{item.text}]", item.read) if item else translator.form(annotation)
    except Unsupported:
        # A type such as TrainState arrives as plain data, and is checked when it is sent.
        return Form("stream") if is_generator else ANY


def _parameter_form(
    name: str, parameter: inspect.Parameter, namespace: dict[str, Any], defaults: dict[str, Any]
) -> Form:
    """Adds the parameter's default, as the signature will hold it, to `defaults`."""
    default = parameter.default
    has_default = default is not parameter.empty
    is_sendable = not has_default or is_plain_data(default)
    try:
        translator = Translator(namespace, takes_partial=True)
        annotation = translator.resolve(parameter.annotation)
        # These describe all the arguments together, not each of them.
        is_whole = parameter.kind in _STARS and (
            isinstance(annotation, (typing.ParamSpecArgs, typing.ParamSpecKwargs))
            or wrapper_name(typing.get_origin(annotation)) == "Unpack"
        )
        form = ANY if is_whole else translator.form(annotation, default=constant_default(default))
    except Unsupported as error:
        if is_sendable:
            raise SignatureMismatch(f"{name}: parameter {parameter.name}: {error}") from None
        form = Form("none")
    # Where None is a value of its own, it can't stand for the default.
    is_sendable = is_sendable or (form.text.endswith("?") and is_data(default))
    if has_default:
        defaults[parameter.name] = default if is_sendable else None
    if not is_sendable:
        # The default stays here (`activation=jax.nn.relu`, a path), so none stands for it.
        read = form.read or (lambda value: value)
        return Form(optional(form).text, lambda value: default if value is None else read(value))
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
        (
            at,
            _reading(signature, f"argument {each.name}", _whole(each, form.read), ArgumentMismatch),
        )
        for at, (each, form) in enumerate(zip(parameters, forms, strict=True))
        if form.read
    ]
    keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    kinds = [each.kind for each in parameters]
    has_rest, has_options = (kind in kinds for kind in _STARS)
    positional = len(parameters) - len(keywords) - has_rest - has_options

    def invoke(*plain: Any) -> Any:
        values = list(plain)
        for at, read in readers:
            values[at] = read(values[at])
        options = values.pop() if has_options else {}
        rest = values.pop(positional) if has_rest else ()
        named = dict(zip(keywords, values[positional:], strict=True))
        return target(*values[:positional], *rest, **named, **options)

    return invoke if readers or positional < len(parameters) else target


def _whole(parameter: inspect.Parameter, read: Read) -> Read:
    """The annotation of `*args` or `**kwargs` is that of each item."""
    if parameter.kind is parameter.VAR_POSITIONAL:
        return lambda items: [read_inside(read, item, at) for at, item in enumerate(items)]
    if parameter.kind is parameter.VAR_KEYWORD:
        return lambda items: {key: read_inside(read, item, key) for key, item in items.items()}
    return read


def _run_to_end(target: Callable[..., Any]) -> Callable[..., Any]:
    import asyncio

    return lambda *positional, **keywords: asyncio.run(target(*positional, **keywords))
