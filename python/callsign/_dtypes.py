"""Maps between NumPy's dtypes and Callsign's."""

from typing import Any

import numpy as np

# Our name and NumPy's, in the order of the core's numbers.
_PAIRS = (
    ("bool", "bool"),
    *((f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64)),
    *((f"u{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)),
    ("f16", "float16"),
    ("bf16", "bfloat16"),
    ("f32", "float32"),
    ("f64", "float64"),
    ("c64", "complex64"),
    ("c128", "complex128"),
)
_NUMBER_OF_NUMPY_NAME = {theirs: number for number, (_, theirs) in enumerate(_PAIRS)}
_NUMBER_OF_EITHER_NAME = {name: number for number, pair in enumerate(_PAIRS) for name in pair}

# Without ml_dtypes, NumPy has no bfloat16. This struct holds the bits and forbids arithmetic.
_RAW_BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

FLOAT8_NAMES = tuple(
    f"float8_{kind}"
    for kind in ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
)


class _Numbers(dict[np.dtype[Any], int | None]):
    def __missing__(self, dtype: np.dtype[Any]) -> int | None:
        name = "bfloat16" if dtype == _RAW_BFLOAT16 else dtype.name
        if not dtype.isnative or name not in _NUMBER_OF_NUMPY_NAME:
            return None
        return self.setdefault(dtype, _NUMBER_OF_NUMPY_NAME[name])


class _Dtypes(dict[int, np.dtype[Any]]):
    def __missing__(self, number: int) -> np.dtype[Any]:
        name = _PAIRS[number][1]
        return self.setdefault(number, _bfloat16() if name == "bfloat16" else np.dtype(name))


def _bfloat16() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        return _RAW_BFLOAT16
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def float8(name: str) -> np.dtype[Any]:
    """Without ml_dtypes, this is a struct that holds the bits, as for bfloat16."""
    try:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError):
        dtype = np.dtype([(name, np.uint8)])
    return dtype


def float8_name(dtype: np.dtype[Any]) -> str | None:
    name = dtype.names[0] if dtype.names and dtype.itemsize == 1 else dtype.name
    return name if name in FLOAT8_NAMES else None


# The core uses these maps. NUMBERS gives None for an unsupported or byte-swapped dtype.
NUMBERS = _Numbers()
DTYPES = _Dtypes()


def name_of(dtype: np.dtype[Any]) -> str | None:
    """Our name for a dtype, such as "f32"."""
    number = NUMBERS[dtype]
    return None if number is None else _PAIRS[number][0]


def named(name: str) -> np.dtype[Any]:
    """Returns the dtype for our name ("f32") or NumPy's long one ("float32")."""
    return DTYPES[_NUMBER_OF_EITHER_NAME[name]]


def of_scalar_type(kind: Any) -> np.dtype[Any] | None:
    """The dtype of a class like np.float32 or jnp.float32. None if abstract, like np.floating."""
    if not isinstance(kind, type):
        return None
    concrete = issubclass(kind, np.generic) and not kind.__subclasses__()
    dtype = np.dtype(kind) if concrete else getattr(kind, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) and NUMBERS[dtype] is not None else None
