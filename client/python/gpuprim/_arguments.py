"""Checks of a job's arguments that only the Python side can make."""

import operator
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from gpuprim._dtypes import BFLOAT16, DType, is_time, parse, type_name
from gpuprim._error import Error, invalid
from gpuprim._inputs import to_numpy

ScanOp: TypeAlias = Literal["sum", "product", "min", "max"]
ReduceOp: TypeAlias = ScanOp | Literal["argmin", "argmax", "any", "all"]
Overflow: TypeAlias = Literal["error", "wrap"]
Initial: TypeAlias = int | float | np.generic | None


class ScanOptions(TypedDict, total=False):
    exclusive: bool
    initial: Initial
    dtype: DTypeLike | None
    overflow: Overflow
    axis: int | None
    timeout: float | None


class SortByKeyOptions(TypedDict, total=False):
    descending: bool
    timeout: float | None


class SortOptions(SortByKeyOptions, total=False):
    axis: int | None


def check_axis(axis: int | None, ndim: int) -> None:
    """Refuses an axis along which NumPy would not take the array whole."""
    if axis is None:
        return
    if not -ndim <= operator.index(axis) < ndim:
        raise invalid(f"axis {axis} is out of bounds for an array of {ndim} dimensions")
    if ndim > 1:
        raise Error(
            "UNIMPLEMENTED",
            f"working along axis {axis} of an array of {ndim} dimensions is not supported: "
            "pass axis=None to take the array whole, in C order",
        )


def fold(
    elements: DType, op: str, initial: Initial, dtype: DTypeLike | None, overflow: Overflow
) -> tuple[int | float | None, str | None, bool]:
    """A reduce's or scan's options, as the extension takes them."""
    if overflow not in ("error", "wrap"):
        raise invalid(f"overflow must be 'error' or 'wrap'; got {overflow!r}")
    wrap = overflow == "wrap"
    if is_time(elements):
        if op in ("sum", "product", "any", "all"):
            raise invalid(
                f"{op} does not take {elements}: drop any NaT and pass x.view('int64'), its ticks"
            )
        if dtype is not None and parse(dtype) != elements:
            raise invalid(f"results keep the type {elements}: convert them with astype")
        return None if initial is None else _ticks(initial, elements), None, wrap
    value = None if initial is None else _number(initial, elements)
    if dtype is None:
        return value, None, wrap
    result = parse(dtype)
    if is_time(result):
        raise invalid(f"{elements} cannot give results of type {result}")
    return value, type_name(result), wrap


def _number(initial: Any, elements: DType) -> int | float:
    if isinstance(initial, int) and not -(2**63) <= initial < 2**64:
        if type_name(elements).startswith(("float", "bfloat")) and initial.bit_length() < 1024:
            return float(initial)
        raise invalid(f"the initial value is too large for {elements}")
    value = to_numpy(initial)
    if value.ndim == 0 and (value.dtype.kind == "f" or value.dtype == BFLOAT16):
        return float(value)
    if value.ndim == 0 and value.dtype.kind in "biu":
        return bool(value) if value.dtype.kind == "b" else int(value)
    raise invalid(f"the initial value must be one real number; got {initial!r}")


def _ticks(initial: Any, elements: DType) -> int:
    if isinstance(initial, elements.type) and np.can_cast(initial.dtype, elements, "same_kind"):
        value = initial.astype(elements)
        if np.isnat(initial) or value.astype(initial.dtype) == initial:
            return int(value.view(np.int64))
    raise invalid(
        f"the initial value must be a NumPy time that {elements} holds exactly; got {initial!r}"
    )
