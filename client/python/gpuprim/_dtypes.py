"""NumPy's types as the server's."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from gpuprim import _core
from gpuprim._error import Error, invalid

DType: TypeAlias = np.dtype[Any]

# Importing ml_dtypes also teaches NumPy the name "bfloat16".
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _core.TYPE_NAMES}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}

_STRINGS = "encode strings as integers first, as numpy.unique(x, return_inverse=True) does"
_ADVICE = {
    "S": _STRINGS + "; read raw bytes with numpy.frombuffer(x, dtype)",
    "U": _STRINGS,
    "T": _STRINGS,
    "record": "pass one field, as x[name]",
    "category": "pass the codes of the categories (x.cat.codes, or x.indices in Arrow)",
    "c": "pass the real and imaginary parts separately",
    "O": "convert Python objects to an array of numbers or times first, and " + _STRINGS,
}


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def type_name(dtype: DType) -> str:
    """The server's type for elements of this one. Times are int64 there."""
    if name := _NAMES.get(dtype):
        return name
    if not dtype.isnative:
        raise invalid(f"{dtype} is byte-swapped: name the native type")
    if is_time(dtype):
        return "int64"
    raise unsupported(dtype, dtype.kind if dtype.names is None else "record")


def parse(dtype: DTypeLike) -> DType:
    try:
        return np.dtype(dtype)
    except TypeError as error:
        raise invalid(str(error)) from None


def unsupported(dtype: object, kind: str = "") -> Error:
    """The refusal of a NumPy, pandas or Arrow type, with the advice for its kind."""
    advice = _ADVICE.get(kind, f"convert to one of {', '.join(DTYPES)}, datetime64 or timedelta64")
    return invalid(f"elements of type {dtype} are not supported: {advice}")
