"""Translates an annotation to a signature type, and to a function that rebuilds such a value.

The receiver always takes a dataclass or an enum from its own annotation: their names are not sent.
"""

import collections
import collections.abc as abc
import concurrent.futures
import contextlib
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _core, _dtypes, _frameworks, _models, _tagged_forms, _types
from ._errors import SignatureMismatch
from ._frameworks import Unfit, loaded
from ._lowering import is_named_tuple
from ._records import make_record

Read = Callable[[Any], Any]
Namespace = dict[str, Any]
# Returns the default for a value that is left out.
Default = Callable[[], Any]


class Form(NamedTuple):
    text: str
    # Rebuilds the annotated type from plain data. None if no conversion is needed.
    read: Read | None = None


class Unsupported(Exception):
    """The annotation names a type that can't be sent."""


ANY = Form("any")
_PLAIN: dict[Any, Form] = {
    Any: ANY,
    object: ANY,
    inspect.Parameter.empty: ANY,
    None: Form("none"),
    type(None): Form("none"),
    typing.NoReturn: Form("none"),
    bool: Form("bool"),
    int: Form("int"),
    float: Form("float"),
    complex: Form("c128[]", complex),
    str: Form("str"),
    bytes: Form("bytes"),
    bytearray: Form("bytes", bytearray),
    np.dtype: Form("dtype", _dtypes.named),
}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable, collections.deque)
_SETS = (set, frozenset, abc.Set, abc.MutableSet)
_DICTS = (dict, abc.Mapping, abc.MutableMapping, collections.OrderedDict)


def _is_future(origin: object) -> bool:
    return isinstance(origin, type) and issubclass(origin, concurrent.futures.Future)


def read_inside(read: Read | None, value: Any, key: int | str) -> Any:
    try:
        return value if read is None else read(value)
    except Unfit as error:
        error.path = (f'["{key}"]' if isinstance(key, str) else f"[{key}]") + error.path
        raise


def read_enum(kind: type[enum.Enum], value: Any) -> enum.Enum:
    try:
        return kind(value)
    except ValueError:
        raise Unfit(f"expected one of {[each.value for each in kind]}, got {value!r}") from None


def optional(form: Form) -> Form:
    read = form.read
    marked = form.text in ("any", "none") or form.text.endswith("?")
    return Form(
        form.text if marked else form.text + "?",
        read and (lambda value: None if value is None else read(value)),
    )


class Translator:
    """Translates annotations to Forms. Raises Unsupported, or NameError for an undefined name."""

    def __init__(
        self,
        namespace: Namespace,
        takes_partial: bool = False,
        records: dict[type, Form | None] | None = None,
    ):
        """With `takes_partial`, a record may lack the fields that have defaults."""
        self._namespace = namespace
        self._takes_partial = takes_partial
        # Caches each record's Form. An entry is None while the record's fields are translated.
        self._records = {} if records is None else records

    def form(self, annotation: Any, depth: int = 0, default: Default | None = None) -> Form:
        """A record's missing fields come from `default` first, then from its class's defaults."""
        annotation = self.resolve(annotation)
        origin = typing.get_origin(annotation) or annotation
        arguments = typing.get_args(annotation)
        # An alias that contains itself, such as one for JSON, can't be spelled out.
        if depth > 8 or isinstance(annotation, typing.TypeVar):
            return ANY
        inner = functools.partial(self.form, depth=depth + 1)
        same = functools.partial(inner, default=default)
        if isinstance(origin, abc.Hashable) and origin in _PLAIN:
            return _PLAIN[origin]
        if origin is typing.Annotated:
            return _annotated(same(arguments[0]), arguments[1:])
        if origin in (typing.Union, types.UnionType):
            return self._union(arguments, same)
        if _is_future(origin):
            return same(arguments[0]) if arguments else ANY
        if origin is typing.Literal:
            return _choice(arguments)
        if origin in _LISTS:
            return _list(origin, inner(arguments[0]) if arguments else ANY)
        if origin in _SETS:
            return _set(origin, inner(arguments[0]) if arguments else ANY)
        if origin is tuple:
            return _tuple(annotation, arguments, inner)
        if origin in _DICTS:
            return _dict(origin, *map(inner, arguments or (Any, Any)))
        if wrapper_name(origin) in ("Required", "NotRequired", "ReadOnly", "Final") and arguments:
            return inner(arguments[0])
        if isinstance(origin, type):
            return self._class(origin, arguments, default)
        # A NewType, or an alias made by a `type` statement.
        for attribute in ("__supertype__", "__value__"):
            if hasattr(origin, attribute):
                return inner(getattr(origin, attribute))
        raise Unsupported(f"{annotation!r} is not a type that can be sent")

    def item_form(self, annotation: Any, is_generator: bool) -> Form | None:
        """Returns the items' Form if this return annotation means a stream, and otherwise None."""
        annotation = self.resolve(annotation)
        origin = typing.get_origin(annotation) or annotation
        if origin in (abc.Iterator, abc.Generator) or (is_generator and origin is abc.Iterable):
            return self.form((*typing.get_args(annotation), Any)[0])
        return ANY if is_generator else None

    def resolve(self, annotation: Any) -> Any:
        # With postponed annotations, a quoted one is quoted twice.
        for _ in range(2):
            module = sys.modules.get(getattr(annotation, "__forward_module__", None) or "")
            if isinstance(annotation, typing.ForwardRef):
                annotation = annotation.__forward_arg__
            if isinstance(annotation, str):
                annotation = eval(annotation, dict(vars(module) if module else self._namespace))
        return annotation

    def _union(self, members: tuple[Any, ...], inner: Callable[[Any], Form]) -> Form:
        """Signatures have no unions, so a union of several types is `any`, with no conversion."""
        # A future stands for its value, so `int | Future[int]` is an int.
        values: list[Any] = []
        for member in members:
            is_future = _is_future(typing.get_origin(member) or member)
            value = (*typing.get_args(member), Any)[0] if is_future else member
            values += [value] * (value not in values)
        others = [member for member in values if member is not type(None)]
        if len(values) == 1:
            return inner(values[0])
        if len(others) == 1:
            return optional(inner(others[0]))
        for member in others:
            if isinstance(member, type) and _is_rebuilt(member) and member not in _types.by_class:
                raise Unsupported(
                    f"a union can't say when to rebuild a {member.__name__}; give each kind a "
                    "parameter or a function of its own"
                )
        return ANY

    def _class(self, kind: type, arguments: tuple[Any, ...], default: Default | None) -> Form:
        if (found := _tagged_forms.form_of(kind)) is not None:
            return Form(*found)
        if kind in (loaded("optuna.trial", "Trial"), loaded("optuna.trial", "BaseTrial")):
            return ANY
        if _models.is_model_class(kind):
            return self._model(kind)
        if kind is np.ndarray:
            scalar = typing.get_args(arguments[1]) if len(arguments) == 2 else ()
            name = _dtype_name(scalar[0]) if scalar else None
            return Form(f"{name}[...]" if name else "tensor")
        if kind is loaded("jax", "Array"):
            return Form("tensor", _frameworks.to_jax)
        if kind is loaded("torch", "Tensor"):
            return Form("tensor", _frameworks.to_torch)
        if name := _dtype_name(kind):
            return Form(name + "[]" if name.startswith("c") else name, kind)
        if issubclass(kind, enum.Enum):
            text = _choice([member.value for member in kind]).text
            return Form(text, functools.partial(read_enum, kind))
        if kind is loaded("flax.core", "FrozenDict"):
            return Form("dict", kind)
        if issubclass(kind, loaded("flax.linen", "Module")):
            raise Unsupported("a Flax module is code; take its options, and build it here")
        if _is_rebuilt(kind) or hasattr(kind, "__required_keys__"):
            return self._record(kind, default if _is_rebuilt(kind) else None)
        if _frameworks.is_pytree_class(kind):
            raise Unsupported(_needs_template(kind))
        raise Unsupported(
            f"{kind.__name__} is not a type that can be sent; call callsign.register_type for it "
            "above this function, or use a dataclass, a container, a number, a str or an array"
        )

    def _model(self, kind: Any) -> Form:
        """A pydantic model is a record, unless its keys may be other than its fields' names."""
        if kind in self._records:
            return self._records[kind] or Form("any", functools.partial(_models.read_model, kind))
        if kind.__pydantic_root_model__:
            return Form("any", functools.partial(_models.read_model, kind))
        self._records[kind] = None
        forms = self._model_fields(kind)
        is_record = kind.model_config.get("extra") != "allow" and all(
            name.isascii() and field.validation_alias is None
            for name, field in kind.model_fields.items()
        )
        marked = (
            name + "?" * (not field.is_required()) + ": " + forms[name].text
            for name, field in kind.model_fields.items()
        )
        text = "{" + ", ".join(marked) + "}" if is_record else "dict[str,any]"
        form = self._records[kind] = Form(text, functools.partial(_models.read_model, kind))
        return form

    def _model_fields(self, kind: Any) -> dict[str, Form]:
        forms = dict.fromkeys(kind.model_fields, ANY)
        for name, field in kind.model_fields.items():
            with contextlib.suppress(Unsupported, NameError):
                forms[name] = self.form(field.annotation)
        return forms

    def _record(self, kind: type, default: Default | None) -> Form:
        if kind in self._records and self._records[kind] is None:
            # A recursive record can't be spelled out, so it is `any` and is checked when read.
            return Form("any", lambda value: _check_and_read(self._records[kind] or ANY, value))
        plain = self._records.get(kind)
        self._records[kind] = None
        plain = plain or self._translate_fields(kind, None)
        form = plain if default is None else self._translate_fields(kind, default)
        self._records[kind] = plain
        return form

    def _translate_fields(self, kind: type, default: Default | None) -> Form:
        fields: dict[str, Form] = {}
        defaults = _field_defaults(kind, default) if self._takes_partial else {}
        required = set(getattr(kind, "__required_keys__", ()))
        for name, (annotation, namespace) in _fields_of(kind).items():
            translator = Translator(namespace, self._takes_partial, self._records)
            try:
                fields[name] = translator.form(annotation, default=defaults.get(name))
            except Unsupported as error:
                is_tree = dataclasses.is_dataclass(kind) and _frameworks.is_pytree_class(kind)
                reason = _needs_template(kind) if is_tree else f"{kind.__name__}.{name}: {error}"
                raise Unsupported(reason) from None
            # With postponed annotations, a TypedDict misses Required and NotRequired.
            marker = wrapper_name(typing.get_origin(translator.resolve(annotation)))
            if _is_rebuilt(kind) or marker == "Required":
                required.add(name)
            elif marker == "NotRequired":
                required.discard(name)
        return _record_form(kind, fields, required, defaults, default)


def wrapper_name(origin: Any) -> str:
    """Wrappers such as Required are matched by name: they may come from typing_extensions."""
    return str(getattr(origin, "_name", ""))


def _is_rebuilt(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or is_named_tuple(kind) or issubclass(kind, enum.Enum)


def _needs_template(kind: type) -> str:
    return (
        f"a {kind.__name__} can't be made from its annotation alone; annotate it as dict, and "
        "call callsign.rebuild(value, like=template)"
    )


def _dtype_name(kind: Any) -> str | None:
    dtype = _dtypes.of_scalar_type(kind)
    return None if dtype is None else _dtypes.name_of(dtype)


def _annotated(form: Form, extras: tuple[Any, ...]) -> Form:
    """A str in `Annotated` gives the exact type. On a non-array, an invalid one is ignored."""
    is_array = form.text.removesuffix("?") == "tensor" or form.text.endswith("[...]")
    for text in (extra for extra in extras if isinstance(extra, str)):
        if text == "key" and form.read is _frameworks.to_jax:
            return Form("u32[...]", _frameworks.to_jax_key)
        if text == "static":
            return Form(f"static {form.text}", form.read)
        if is_array or form.text.startswith("table") or _taking(text):
            # A table keeps the kind that its class gives.
            kind = form.text.removesuffix("?").partition(" as ")[2] if "table" in text[:5] else ""
            is_optional = form.text.endswith("?") or text.endswith("?")
            return Form(
                text.removesuffix("?") + (kind and f" as {kind}") + "?" * is_optional, form.read
            )
    return form


@functools.cache
def _taking(text: str) -> _core.Signature | None:
    """Returns a signature whose one parameter, x, has type `text`, or None if that is invalid."""
    try:
        return _core.Signature(f"f(x: {text}) -> any", {}, "")
    except SignatureMismatch:
        return None


def _check_and_read(form: Form, value: Any) -> Any:
    """Checks and rebuilds a value at a place where the function's signature says only `any`."""
    try:
        if signature := _taking(form.text):
            signature.check_first(value)
    except SignatureMismatch as error:
        path, _, problem = str(error).removeprefix("x").partition(": ")
        unfit = Unfit(problem)
        unfit.path = path
        raise unfit from None
    return form.read(value) if form.read else value


def _choice(allowed: abc.Sequence[Any]) -> Form:
    def read(value: Any) -> Any:
        if isinstance(value, np.ndarray) or value not in allowed:
            raise Unfit(f"expected one of {list(allowed)}, got {value!r}")
        return value

    kinds = {type(value) for value in allowed}
    return Form(_PLAIN.get(kinds.pop(), ANY).text if len(kinds) == 1 else "any", read)


def _list(origin: Any, item: Form) -> Form:
    make = origin if origin is collections.deque else list

    def read(items: Any) -> Any:
        return make(read_inside(item.read, each, at) for at, each in enumerate(items))

    return Form(f"list[{item.text}]", read if item.read or make is not list else None)


def _set(origin: Any, item: Form) -> Form:
    make = frozenset if origin is frozenset else set

    def read(items: Any) -> Any:
        kind = type(items) if origin is abc.Set and isinstance(items, frozenset) else make
        return kind(map(item.read, items) if item.read else items)

    return Form(f"set[{item.text}]", read)


def _tuple(annotation: Any, arguments: tuple[Any, ...], inner: Callable[[Any], Form]) -> Form:
    if annotation in (tuple, typing.Tuple):  # noqa: UP006
        return Form("tuple")
    repeats = len(arguments) == 2 and arguments[1] is Ellipsis
    forms = [inner(each) for each in arguments if each is not Ellipsis and each != ()]

    def read(items: Any) -> Any:
        return tuple(
            read_inside(forms[0 if repeats else at].read, each, at) for at, each in enumerate(items)
        )

    text = ",".join(form.text for form in forms) + (",..." if repeats else "")
    return Form(f"tuple[{text}]", read if any(form.read for form in forms) else None)


def _dict(origin: Any, key: Form, item: Form) -> Form:
    make = origin if origin is collections.OrderedDict else dict

    def read(entries: Any) -> Any:
        return make(
            (read_inside(key.read, name, name), read_inside(item.read, each, name))
            for name, each in entries.items()
        )

    needed = key.read or item.read or make is not dict
    return Form(f"dict[{key.text},{item.text}]", read if needed else None)


def _fields_of(kind: type) -> dict[str, tuple[Any, Namespace]]:
    """Each field's annotation, with the names that are visible where it was written."""
    written = {}
    for base in reversed(kind.__mro__):
        module = sys.modules.get(base.__module__)
        namespace = {**(vars(module) if module else {}), base.__name__: base}
        for name, annotation in inspect.get_annotations(base).items():
            written[name] = (annotation, namespace)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    else:
        names = list(getattr(kind, "_fields", written))
    return {name: written.get(name, (Any, {})) for name in names}


def _field_defaults(kind: type, whole: Default | None) -> dict[str, Default | None]:
    """Returns the optional fields, each with the default that completes a partial record."""
    own: dict[str, Any] = {}
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if field.default_factory is not dataclasses.MISSING:
                own[field.name] = field.default_factory
            elif field.default is not dataclasses.MISSING or not field.init:
                own[field.name] = constant_default(field.default)
    else:
        given = getattr(kind, "_field_defaults", {})
        own = {name: constant_default(value) for name, value in given.items()}
    if whole is None:
        return own
    return {name: functools.partial(_field_of, whole, name) for name in _fields_of(kind)}


def constant_default(value: Any) -> Default | None:
    """Wraps `value` as a Default if it is a record. Other values can't complete a partial one."""
    return (lambda: value) if _is_rebuilt(type(value)) else None


def _field_of(whole: Default, name: str) -> Any:
    return getattr(whole(), name, dataclasses.MISSING)


def _record_form(
    kind: type,
    fields: Mapping[str, Form],
    required: set[str],
    defaults: Mapping[str, Default | None],
    whole: Default | None,
) -> Form:
    readers = {name: form.read for name, form in fields.items()}
    # The keys of a signature's record are plain words.
    if required != fields.keys() or not all(key.isascii() and key.isidentifier() for key in fields):
        text = "dict[str,any]"
        readers = {name: functools.partial(_check_and_read, form) for name, form in fields.items()}
    else:
        marked = (name + "?" * (name in defaults) + ": " + fields[name].text for name in fields)
        text = "{" + ", ".join(marked) + "}"
    needed = required - defaults.keys()

    def read(given: Any) -> Any:
        # A pydantic model fits a record too.
        entries = given if type(given) is dict else dict(given)
        if not needed <= entries.keys() <= readers.keys():
            raise Unfit(
                f"expected a {kind.__name__}, with the keys {list(readers)}; got {list(entries)}"
            )
        values = {name: read_inside(readers[name], entries[name], name) for name in entries}
        if not _is_rebuilt(kind):
            return kind(**values)
        default = whole() if whole and len(values) < len(fields) else None
        return make_record(kind, values, default if isinstance(default, kind) else None)

    return Form(text, read)
