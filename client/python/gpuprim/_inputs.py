"""Whatever callers pass, as NumPy arrays. What NumPy would misread is refused.

pandas, pyarrow and torch are never imported: a caller who has one of their objects has done that.
"""

import sys
from collections import deque
from collections.abc import Collection
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuprim import _core
from gpuprim._dtypes import BFLOAT16, unsupported
from gpuprim._error import invalid


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


HostArray: TypeAlias = ArrayLike | SupportsDLPack

SEQUENCES = (list, tuple, range, deque)
_SCALARS = (int, float, complex, str, bytes, np.generic)
_INTEGERS = (int, np.integer, np.bool_)
# DLPack's numbers for ordinary memory, and for host memory pinned by CUDA and by ROCm.
_HOST_DEVICES = (1, 3, 11)

_NULLS = "the input has nulls: drop or fill them first (dropna or fillna; drop_null or fill_null)"
_MASKED = "a masked array's mask would be lost: pass x.compressed() or x.filled(value)"
_TABLE = "the input is a table: pass one of its columns"


def to_numpy(x: object) -> NDArray[Any]:
    """The elements of x in C order and native byte order, copied only if they are not so."""
    array = x if type(x) is np.ndarray else _convert(x)
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    if array.dtype.isnative:
        return np.ascontiguousarray(array)
    return array.astype(array.dtype.newbyteorder("="), order="C")


def _convert(x: Any) -> NDArray[Any]:
    # From NumPy 2.6, scalars offer DLPack, but a bfloat16 one cannot deliver it.
    if isinstance(x, np.ndarray | np.generic):
        if hasattr(x, "mask"):
            raise invalid(_MASKED)
        return np.asarray(x)
    if isinstance(x, SEQUENCES):
        return _from_sequence(x)
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(
        x, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray
    ):
        return _from_pandas(x, pandas)
    if arrow and isinstance(x, arrow.Array | arrow.ChunkedArray):
        return _from_arrow(x)
    if hasattr(x, "columns"):
        raise invalid(_TABLE)
    if hasattr(x, "__dlpack_device__"):
        return _from_dlpack(x)
    # Other libraries' columns, such as those of Polars, turn their nulls into NaNs for NumPy.
    nulls = getattr(x, "null_count", 0)
    if nulls() if callable(nulls) else nulls:
        raise invalid(_NULLS)
    return np.asarray(x)


def _from_sequence(x: Any) -> NDArray[Any]:
    items, kinds = _leaves(x)
    try:
        array = np.asarray(x)
    except (ValueError, TypeError) as error:
        raise invalid(f"the list does not make an array: {error}") from None
    if array.dtype.kind in "mM":
        _check_times(items, array)
    if array.dtype.kind not in "fO":
        return array
    # NumPy turns to floats or objects where no one integer type suits every item's own.
    integers = {kind for kind in kinds if issubclass(kind, _INTEGERS)}
    if integers and integers == kinds:
        exact = list(map(int, items))
        low, high = min(exact), max(exact)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(exact, dtype).reshape(array.shape)
        raise invalid(
            "neither int64 nor uint64 holds every integer of the list: "
            "to round them, pass numpy.array(x, float)"
        )
    if integers and array.dtype.kind == "f":
        for item, rounded in zip(items, array.ravel().tolist(), strict=True):
            if type(item) in integers and int(item) != rounded:
                raise invalid(
                    f"the list mixes floats with {item}, which a float cannot hold: "
                    "to round it, pass numpy.array(x, float)"
                )
    return array


def _check_times(items: Collection[Any], array: NDArray[Any]) -> None:
    """NumPy gives all the times of a list the finest unit, even those that it cannot hold."""
    for item, stored in zip(items, array.flat, strict=True):
        own = getattr(item, "dtype", array.dtype)
        if own == array.dtype or own.kind not in "mM":
            continue
        if own.kind != array.dtype.kind:
            raise invalid("the list mixes dates with durations: pass one kind")
        if not np.isnat(item) and stored.astype(own) != item:
            raise invalid(
                f"{array.dtype}, the list's finest unit, cannot hold {item}: "
                "convert the times to one unit first"
            )


def _leaves(items: Collection[Any]) -> tuple[Collection[Any], set[type]]:
    """The scalars of nested sequences in C order, and their types."""
    for _ in range(64):  # NumPy's most dimensions. A list can hold itself.
        kinds = set(map(type, items))
        if not kinds or not all(issubclass(kind, SEQUENCES) for kind in kinds):
            break
        items = [item for row in items for item in row]
    if type(None) in kinds:
        raise invalid("the list holds None: drop or replace it first")
    for kind in kinds:
        if not issubclass(kind, _SCALARS):
            raise invalid(
                f"a list must hold numbers, or lists of equal length, not {kind.__name__}: "
                "make a NumPy array of numbers or times from it first, "
                "or where a job takes several arrays, pass a tuple of arrays only"
            )
    return items, kinds


def _from_pandas(x: Any, pandas: Any) -> NDArray[Any]:
    dtype = x.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(x)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return np.asarray(x, dtype.base)  # In UTC.
    if isinstance(dtype, pandas.ArrowDtype):
        return _from_arrow(getattr(x, "array", x).__arrow_array__())
    if isinstance(dtype, pandas.CategoricalDtype):
        raise unsupported(dtype, "category")
    if isinstance(dtype, pandas.StringDtype):
        raise unsupported(dtype, "U")
    if not hasattr(dtype, "numpy_dtype"):
        raise unsupported(dtype)
    if x.isna().any():
        raise invalid(_NULLS)
    return np.asarray(x, dtype.numpy_dtype)


def _from_arrow(x: Any) -> NDArray[Any]:
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(x.type):
        raise unsupported(x.type, "category")
    if x.null_count:
        raise invalid(_NULLS)
    numbers = (types.is_boolean, types.is_integer, types.is_floating)
    times = (types.is_timestamp, types.is_date, types.is_duration)
    if not any(accepts(x.type) for accepts in numbers + times):
        raise unsupported(x.type, "U" if "string" in str(x.type) else "")
    if hasattr(x, "chunks"):
        x = x.chunk(0) if x.num_chunks == 1 else x.combine_chunks()
    return np.asarray(x.to_numpy(zero_copy_only=False))


def _from_dlpack(x: Any) -> NDArray[Any]:
    try:
        if x.__dlpack_device__()[0] not in _HOST_DEVICES:
            raise invalid("the tensor is on a GPU: copy it to the host first, as x.cpu() does")
        if getattr(x, "requires_grad", False):
            x = x.detach()
        if hasattr(x, "resolve_neg"):  # torch negates lazily, and DLPack would lose the sign.
            x = x.resolve_neg()
        bits = _core.bfloat16_bits(x)
        return np.from_dlpack(x) if bits is None else bits.view(BFLOAT16)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise invalid(
            f"the tensor cannot be read ({error}): pass a dense CPU tensor of numbers"
        ) from error
