"""pydantic's models. A receiver must have the class already, or it gets the fields as a dict.

A model's validators ran when it was made, and might change it if they ran again, so they don't.
"""

import dataclasses
import enum
import functools
import sys
import types
from collections import deque
from typing import Any

from . import _names
from ._frameworks import Unfit, loaded
from ._tagged import Tagged, require


def is_model_class(kind: type) -> bool:
    return issubclass(kind, loaded("pydantic.main", "BaseModel")) and hasattr(kind, "model_fields")


def lower(model: Any) -> Tagged:
    fields = {name: item for name, item in vars(model).items() if name in type(model).model_fields}
    rebuilt = [name for name, item in fields.items() if _needs_annotation(item)]
    fields.update({name: _as_data(fields[name]) for name in rebuilt}, **(model.model_extra or {}))
    content = {
        "class": _names.class_name(type(model)),
        "fields": fields,
        "rebuilt": rebuilt,
        "unset": [name for name in fields if name not in model.model_fields_set],
    }
    private = model.__pydantic_private__
    return Tagged("model", content | ({"private": private} if private else {}))


def open_model(content: dict[str, Any]) -> Any:
    base, fields = loaded("pydantic.main", "BaseModel"), dict(content["fields"])
    # A generic class exists for some arguments only once it has been used with them.
    names = (content["class"], content["class"].partition("[")[0]) if base else ()
    kind: Any = next(filter(None, (_names.find_class(name, base) for name in names)), None)
    if kind is None:
        return fields
    for name, field in kind.model_fields.items():
        require(name in fields or not field.is_required(), f"a {kind.__name__} lacks {name}")
    unknown = fields.keys() - kind.model_fields.keys()
    require(
        not unknown or kind.model_config.get("extra") == "allow", f"it has the fields {unknown}"
    )
    for name in content["rebuilt"]:
        fields[name] = _adapter(kind, name).validate_python([fields[name]])[0]
    given = fields.keys() - set(content["unset"])
    model = kind.model_construct(_fields_set=given, **fields)
    # Set again, since `model_construct` takes aliases first and runs `model_post_init`.
    vars(model).update((name, fields[name]) for name in kind.model_fields if name in fields)
    if model.__pydantic_private__ is not None:
        model.__pydantic_private__.update(content.get("private", {}))
    return model


def read_model(kind: Any, value: Any) -> Any:
    """For an annotation. A dict, or a model of another class, is validated."""
    if isinstance(value, kind):
        return value
    if is_model_class(type(value)):
        value = value.root if value.__pydantic_root_model__ else dict(value)
    try:
        return kind.model_validate(value)
    except ValueError as error:
        raise Unfit(str(error)) from None


@functools.lru_cache(maxsize=1024)
def _adapter(kind: Any, name: str) -> Any:
    """Makes a list of a field's type from plain data, without the validators of its model. It is
    a list because pydantic takes no settings for a bare dataclass."""
    listed = types.GenericAlias(list, kind.model_fields[name].annotation)
    return sys.modules["pydantic"].TypeAdapter(listed, config={"arbitrary_types_allowed": True})


def _is_text(value: object) -> bool:
    """Whether it is a URL or an address, which pydantic makes from its str."""
    return type(value).__module__.startswith(("pydantic.networks", "pydantic_core", "ipaddress"))


def _needs_annotation(value: Any) -> bool:
    """Whether some part of it would arrive as plainer data."""
    if type(value) is dict:
        return _needs_annotation([*value, *value.values()])
    if type(value) in (list, tuple, set, frozenset):
        return any(map(_needs_annotation, value))
    return (
        isinstance(value, (enum.Enum, tuple, dict, deque))
        or dataclasses.is_dataclass(value)
        or hasattr(type(value), "get_secret_value")
        or _is_text(value)
    )


def _as_data(value: Any) -> Any:
    if type(value) is dict:
        return {_as_data(key): _as_data(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(_as_data, value))
    if hasattr(type(value), "get_secret_value"):
        return value.get_secret_value()
    return str(value) if _is_text(value) else value
