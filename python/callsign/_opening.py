"""Makes the object that a tagged value stands for. The core calls `open_tagged`.

A tag only selects among the openers here and the types that this process registered.
"""

import importlib
import warnings
from collections.abc import Callable
from typing import Any

from . import _arrays, _estimators, _everyday, _sparse, _tables, _types
from ._errors import BuildMismatch, Error, NotData
from ._tagged import Missing, Opening, Tagged

_OPENERS: dict[str, Callable[[Any], Any]] = {
    **_everyday.OPENERS,
    "array": _arrays.open_array,
    "objects": _arrays.open_objects,
    "masked": _arrays.open_masked,
    "sparse": _sparse.open_sparse,
    "estimator": _estimators.open_estimator,
}


def open_tagged(tag: str, content: Any, table_kind: str, opening: int) -> Any:
    """`table_kind` is what an annotation asks a table to become, or is empty."""
    if opening == Opening.PLAIN and (tag in ("estimator", "model") or "." in tag):
        return Tagged(tag, content)
    try:
        return _open(tag, content, table_kind)
    except (Missing, BuildMismatch) as error:
        if opening == Opening.PLAIN:
            return Tagged(tag, content)
        if opening == Opening.STORED and tag == "estimator":
            warnings.warn(f"{error}\n  it is given as plain data", stacklevel=3)
            return Tagged(tag, content)
        hint = "\n  load(..., plain=True) gives its data" if opening == Opening.STORED else ""
        raise (NotData if isinstance(error, Missing) else BuildMismatch)(f"{error}{hint}") from None
    except (Error, KeyboardInterrupt, SystemExit):
        raise
    # Polars reports some faults with an exception that isn't an Exception.
    except BaseException as error:
        problem = f"it lacks {error}" if type(error) is KeyError else str(error) or repr(error)
        raise NotData(f"a value of type {tag} is damaged: {problem[:500]}") from error


def _open(tag: str, content: Any, table_kind: str) -> Any:
    if tag == "table":
        return _tables.open_table(content, table_kind)
    if tag == "trial":
        # Imported here, since it needs the task's context, which needs this module.
        return importlib.import_module("callsign._objective").ObjectiveTrial(**content)
    if tag in _OPENERS:
        return _OPENERS[tag](content)
    if tag in _types.by_tag:
        return _types.by_tag[tag].from_data(content)
    advice = (
        "call callsign.register_type for it here too, in a module that both ends import"
        if "." in tag
        else "a newer Callsign may know it"
    )
    raise Missing(f"a value has the unknown type {tag.removeprefix('user.')}\n  {advice}")
