"""Derives a callable's signature, and a wrapper that calls it with plain values."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from . import _core, _frameworks
from ._annotations import ANY, Form, Read, Translator, Unsupported, constant_default, optional
from ._errors import SignatureMismatch
from ._frameworks import Unfit
from ._lowering import is_data


class ArgumentMismatch(SignatureMismatch):
    """Raised before the function runs, and distinct from the errors that the function raises."""


@dataclasses.dataclass(frozen=True)
class Compiled:
    signature: _core.Signature
    fingerprint: str
    # Takes one plain value for each parameter, by position.
    invoke: Callable[..., Any]
    # Rebuilds the result, or each item of a stream.
    read_result: Read | None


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
    forms = [_parameter_form(label, parameter, namespace) for parameter in parameters]
    is_constructor = isinstance(declared, type) and run is not declared
    result = Form("none") if is_constructor else _result_form(written, source, namespace)
    listed = ", ".join(
        f"{each.name}: {form.text}" for each, form in zip(parameters, forms, strict=True)
    )
    defaults = {
        each.name: each.default if is_data(each.default) else None
        for each in parameters
        if each.default is not each.empty
    }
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
        result.read and _reading(signature, "result", result.read, SignatureMismatch),
    )


def _result_form(written: inspect.Signature, source: object, namespace: dict[str, Any]) -> Form:
    translator, annotation = Translator(namespace), written.return_annotation
    is_generator = inspect.isgeneratorfunction(source)
    try:
        item = translator.item_form(annotation, is_generator)
        return Form(f"stream[{item.text}]", item.read) if item else translator.form(annotation)
    except Unsupported:
        # A type such as TrainState arrives as plain data, and is checked when it is sent.
        return Form("stream") if is_generator else ANY


def _parameter_form(name: str, parameter: inspect.Parameter, namespace: dict[str, Any]) -> Form:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise SignatureMismatch(
            f"{name}: a signature can't have {parameter}; take one list or dict instead"
        )
    default = parameter.default
    has_default = default is not parameter.empty
    is_sendable = not has_default or is_data(default)
    try:
        translator = Translator(namespace, takes_partial=True)
        form = translator.form(parameter.annotation, default=constant_default(default))
    except Unsupported as error:
        if is_sendable:
            raise SignatureMismatch(f"{name}: parameter {parameter.name}: {error}") from None
        form = Form("none")
    if not is_sendable:
        # The default isn't data (`activation=jax.nn.relu`, a sentinel), so none stands for it.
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
