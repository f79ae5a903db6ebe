"""Makes a received pydantic model, whose class this process must have already."""

import functools
from typing import Any

from . import _names
from ._annotations import Form, Translator, check_and_read, read_inside
from ._errors import SignatureMismatch
from ._frameworks import Unfit, loaded


def open_model(content: dict[str, Any]) -> Any:
    """Makes a pydantic model as it was sent, or gives its fields if this process lacks its class.
    Its validators ran when it was first made, and might change it if they ran again."""
    base = loaded("pydantic.main", "BaseModel")
    kind: Any = base and _names.find_class(content["class"], base)
    fields = dict(content["fields"])
    if not kind:
        return fields
    try:
        for name, form in _model_fields(kind).items():
            if name in fields and not kind.model_config.get("use_enum_values"):
                fields[name] = read_inside(functools.partial(_read_field, form), fields[name], name)
            elif name not in fields and kind.model_fields[name].is_required():
                raise Unfit(f"it lacks the field {name}")
        unknown = fields.keys() - kind.model_fields.keys()
        if unknown and kind.model_config.get("extra") != "allow":
            raise Unfit(f"it has the unknown fields {sorted(unknown)}")
    except Unfit as error:
        raise SignatureMismatch(f"a {kind.__name__}{error.path}: {error}") from None
    model = kind.model_construct(fields.keys() - set(content["unset"]), **fields)
    # Set again, since `model_construct` takes aliases first and runs `model_post_init`.
    vars(model).update((name, fields[name]) for name in kind.model_fields if name in fields)
    if model.__pydantic_private__ is not None:
        model.__pydantic_private__.update(content.get("private", {}))
    return model


@functools.lru_cache(maxsize=256)
def _model_fields(kind: Any) -> dict[str, Form]:
    return Translator({}).model_fields(kind)


def _read_field(form: Form, value: Any) -> Any:
    # pydantic doesn't check defaults, so `size: int = None` is common.
    return None if value is None else check_and_read(form, value)
