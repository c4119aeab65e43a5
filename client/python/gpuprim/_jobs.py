"""The jobs that a client runs."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuprim import _core
from gpuprim._arguments import (
    FoldOptions,
    Initial,
    Operator,
    Overflow,
    ReduceOp,
    ScanOp,
    ScanOptions,
    SortOptions,
    fold,
    number,
    text,
)
from gpuprim._deferred import Deferred
from gpuprim._dtypes import is_time
from gpuprim._error import invalid
from gpuprim._inputs import SEQUENCES, HostArray, to_numpy
from gpuprim._server_array import ServerArray
from gpuprim._shapes import UNKNOWN, Shape, along, common, flat
from gpuprim._step import Array, Step, as_array, as_arrays, elements_of, like, result

Input: TypeAlias = HostArray | ServerArray | Deferred
Inputs: TypeAlias = Input | tuple[Input, ...]
# Their results' kinds depend on more than a signature can say.
Indirect: TypeAlias = Deferred | tuple[NDArray[Any] | ServerArray | Deferred, ...]


class Jobs:
    """Client's methods that compute."""

    def _open(self) -> _core.Connection:
        raise NotImplementedError

    def reduce(
        self,
        x: Inputs,
        op: ReduceOp | Operator = "sum",
        *,
        offsets: Input | None = None,
        initial: Initial = None,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "error",
        axis: int | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Combines the elements into one NumPy scalar, or each segment's into one element.

        x: For an Operator, it can be a tuple of arrays. The result is then a tuple too.
        offsets: Where the segments start, and last the length of x.
        initial: Combined last, on the left of the result.
        dtype: The result's type, of the input's kind. Sums and products of integers are int64 or
            uint64 by default, and those of 16-bit floats float32.
        overflow: An integer result that does not fit is OUT_OF_RANGE, unless this is "wrap".
        axis: Each line along it is a segment.
        """
        x, arrays = _fold_inputs(x, op)
        step = Step("reduce", arrays, fold(arrays[0].dtype, op, initial, dtype, overflow))
        shape, line = _cut(step, arrays, None, axis)
        shape = () if line is None else shape[:line] + shape[line + 1 :]
        if offsets is not None:
            (count,) = _cut_at(step, offsets)
            shape = UNKNOWN if count == -1 else (count - 1,)
        return like(x, step.submit(self, shape, _kept_times(arrays, op), timeout, not shape))

    @overload
    def scan(
        self, x: Indirect, op: ScanOp | Operator = ..., **options: Unpack[ScanOptions]
    ) -> Any: ...
    @overload
    def scan(
        self, x: ServerArray, op: ScanOp | Operator = ..., **options: Unpack[ScanOptions]
    ) -> ServerArray: ...
    @overload
    def scan(
        self, x: HostArray, op: ScanOp | Operator = ..., **options: Unpack[ScanOptions]
    ) -> NDArray[Any]: ...
    def scan(
        self,
        x: Inputs,
        op: ScanOp | Operator = "sum",
        *,
        exclusive: bool = False,
        offsets: Input | None = None,
        keys: Inputs | None = None,
        initial: Initial = None,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "error",
        axis: int | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Every prefix's reduction, from each segment's start. Other options are those of `reduce`.

        exclusive: Leaves each element out of its own prefix. The first result is then `initial`,
            or the operator's identity.
        keys: One array or a tuple. Each run of equal keys is a segment.
        """
        x, arrays = _fold_inputs(x, op)
        step = Step("scan", arrays, fold(arrays[0].dtype, op, initial, dtype, overflow))
        step.options["exclusive"] = bool(exclusive)
        by = [] if keys is None else as_arrays(keys)
        step.options["keys"] = step.operands(by)
        shape, _ = _cut(step, arrays + by, offsets, axis)
        return like(x, step.submit(self, shape, _kept_times(arrays, op), timeout))

    def reduce_by_key(
        self,
        keys: Inputs,
        values: Inputs | None = None,
        op: ReduceOp | Operator = "sum",
        **options: Unpack[FoldOptions],
    ) -> tuple[Any, Any]:
        """Each run of equal keys: its key, and the `reduce` of its values. A count needs none."""
        return self._by_key(keys, values, op, False, **options)

    def group_by(
        self,
        keys: Inputs,
        values: Inputs | None = None,
        op: ReduceOp | Operator = "sum",
        **options: Unpack[FoldOptions],
    ) -> tuple[Any, Any]:
        """Each distinct key, ascending, and the `reduce` of its values. A count needs none."""
        return self._by_key(keys, values, op, True, **options)

    @overload
    def sort(self, x: Indirect, **options: Unpack[SortOptions]) -> Any: ...
    @overload
    def sort(self, x: ServerArray, **options: Unpack[SortOptions]) -> ServerArray: ...
    @overload
    def sort(self, x: HostArray, **options: Unpack[SortOptions]) -> NDArray[Any]: ...
    def sort(
        self,
        x: Inputs,
        *,
        descending: bool | Sequence[bool] = False,
        offsets: Input | None = None,
        axis: int | None = -1,
        timeout: float | None = None,
    ) -> Any:
        """A sorted copy of each segment. It is stable, with NaN and NaT last, in both directions.

        x: In a tuple of keys, each settles the ties of those before it. All come back sorted.
        descending: For all keys, or for each.
        """
        x, keys = _sort_inputs(x, axis)
        step, shape = _sort_step("sort", keys, [], descending, offsets, axis)
        return like(x, step.submit(self, shape, [key.dtype for key in keys], timeout))

    @overload
    def argsort(self, x: Indirect, **options: Unpack[SortOptions]) -> Any: ...
    @overload
    def argsort(self, x: ServerArray, **options: Unpack[SortOptions]) -> ServerArray: ...
    @overload
    def argsort(self, x: HostArray, **options: Unpack[SortOptions]) -> NDArray[np.int64]: ...
    def argsort(
        self,
        x: Inputs,
        *,
        descending: bool | Sequence[bool] = False,
        offsets: Input | None = None,
        axis: int | None = -1,
        timeout: float | None = None,
    ) -> Any:
        """The int64 positions, within each segment, that put the elements in `sort`'s order."""
        step, shape = _sort_step("argsort", _sort_inputs(x, axis)[1], [], descending, offsets, axis)
        return step.submit(self, shape, [], timeout)[0]

    def sort_by_key(
        self,
        keys: Inputs,
        values: Inputs,
        *,
        descending: bool | Sequence[bool] = False,
        offsets: Input | None = None,
        axis: int | None = -1,
        timeout: float | None = None,
    ) -> tuple[Any, Any]:
        """The sorted keys, and the values moved with them. Either can be a tuple."""
        by, moved = as_arrays(keys), as_arrays(values)
        step, shape = _sort_step("sort", by, moved, descending, offsets, axis)
        outputs = step.submit(self, shape, [array.dtype for array in by + moved], timeout)
        return like(keys, outputs[: len(by)]), like(values, outputs[len(by) :])

    def top_k(
        self, x: Input, k: int, largest: bool = True, *, timeout: float | None = None
    ) -> tuple[Any, Any]:
        """The first k values of the sort, or all if there are fewer, and their int64 positions."""
        array = as_array(x)
        if array.ndim != 1:
            raise invalid(f"top_k takes one dimension, not {array.ndim}: reshape(-1) gives that")
        if operator.index(k) < 0:
            raise invalid(f"k must not be negative; got {k}")
        k = min(operator.index(k), 2**63)
        step = Step("top_k", [array], {"k": k, "largest": bool(largest)})
        values, indices = step.submit(self, (min(k, array.shape[0]),), [array.dtype], timeout)
        return values, indices

    def gather(self, x: Inputs, indices: Input, *, timeout: float | None = None) -> Any:
        """x[indices], for one array or each of a tuple. Negative indices count from the end."""
        arrays, places = as_arrays(x), _integers(indices)
        shape = common([array.shape for array in arrays], "the arrays")
        if not shape or 0 in shape[1:]:
            raise invalid(f"an array of shape {shape} has no elements or rows to gather")
        step = Step("gather", arrays, {"row_length": math.prod(shape[1:])})
        step.options["indices"] = step.operands([places])
        dtypes = [array.dtype for array in arrays]
        return like(x, step.submit(self, places.shape + shape[1:], dtypes, timeout))

    def map(self, expression: str, /, *, timeout: float | None = None, **variables: Inputs) -> Any:
        """The expression's value for each element: an array, or for a tuple, a tuple of arrays.

        variables: Arrays, tuples of them, or numbers. They broadcast as in NumPy.
        """
        step = Step("map", [], {"expression": text(expression)})
        outputs = step.submit(self, _bind(step, variables, []), [], timeout)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def filter(
        self,
        x: Inputs,
        condition: str | Input,
        /,
        *,
        timeout: float | None = None,
        **variables: Inputs,
    ) -> Any:
        """The elements where the condition holds, in C order, of one array or each of a tuple.

        condition: Bools in the input's shape, or an expression of the variables, which are as in
            `map`. In it, `x` is the input, unless a variable has that name.
        """
        arrays = as_arrays(x)
        shape = common([array.shape for array in arrays], "the arrays")
        if not isinstance(condition, str):
            mask = as_array(condition)
            if mask.dtype != bool and math.prod(mask.shape) != 0:
                raise invalid(f"the condition must be an expression or bools, not {mask.dtype}")
            # NumPy's x[mask] would pick rows, where broadcasting would pick columns.
            if mask.shape not in ((), shape) and -1 not in mask.shape + shape:
                raise invalid(
                    f"the mask has the shape {mask.shape}, but the input {shape}"
                    + (": for rows, gather at numpy.flatnonzero(mask)" if len(shape) > 1 else "")
                )
            condition, variables = "mask", {"mask": mask}
        step = Step("filter", arrays, {"expression": text(condition)})
        common([shape, _bind(step, variables, [shape])], "the input and the condition")
        return like(x, step.submit(self, UNKNOWN, [array.dtype for array in arrays], timeout))

    def defer(self, x: Input) -> Deferred:
        """The start of a pipeline: jobs on it, and on their results, wait for `run`."""
        array = as_array(x)
        if isinstance(array, Deferred):
            return array
        return Deferred(elements_of(array), array.dtype, array.shape)

    def run(self, *outputs: Deferred | tuple[Any, ...], timeout: float | None = None) -> Any:
        """Computes deferred arrays in one round trip. Gives one result, or a tuple of several.

        outputs: A tuple among them, such as `group_by` gives, comes back as a tuple.
        """
        wanted = _flattened(outputs)
        if not wanted or not all(isinstance(output, Deferred) for output in wanted):
            raise invalid("run takes one or more deferred arrays: see defer")
        computed = iter(Step("collect", wanted, {}).run(self, timeout))
        results = {
            i: result(self, next(computed), wanted[i].dtype, wanted[i].shape)
            for i in sorted(range(len(wanted)), key=lambda i: not wanted[i]._is_value)
        }
        in_order = (results[i] for i in range(len(wanted)))
        return _nested(outputs[0] if len(outputs) == 1 else outputs, in_order)

    def _by_key(
        self,
        keys: Inputs,
        values: Inputs | None,
        op: ReduceOp | Operator,
        group: bool,
        *,
        initial: Initial = None,
        dtype: DTypeLike | None = None,
        overflow: Overflow = "error",
        timeout: float | None = None,
    ) -> tuple[Any, Any]:
        if values is None and op != "count":
            raise invalid("only a count can go without values")
        by = as_arrays(keys)
        arrays = by[:1] if values is None else as_arrays(values)
        common([array.shape for array in by + arrays], "keys and values")
        step = Step("reduce", arrays, fold(arrays[0].dtype, op, initial, dtype, overflow))
        step.options.update(keys=step.operands(by), group=group)
        dtypes = [key.dtype for key in by] + _kept_times(arrays, op)
        outputs = step.submit(self, UNKNOWN, dtypes, timeout)
        return like(keys, outputs[: len(by)]), like(values, outputs[len(by) :])


def _flattened(x: object) -> list[Any]:
    return [leaf for part in x for leaf in _flattened(part)] if isinstance(x, tuple) else [x]


def _nested(form: object, leaves: Iterator[Any]) -> Any:
    if isinstance(form, tuple):
        return tuple(_nested(part, leaves) for part in form)
    return next(leaves)


def _fold_inputs(x: Any, op: object) -> tuple[Any, list[Array]]:
    if not isinstance(op, Operator) and _is_rows(x):
        x = list(x)
    return x, as_arrays(x)


def _sort_inputs(x: Any, axis: int | None) -> tuple[Any, list[Array]]:
    if axis != -1 and _is_rows(x):
        x = list(x)
    return x, as_arrays(x)


def _is_rows(x: object) -> bool:
    """A tuple of lists is rows of one array, where the job has no use for several."""
    return isinstance(x, tuple) and all(isinstance(part, SEQUENCES) for part in x)


def _kept_times(arrays: list[Array], op: object) -> list[np.dtype[Any]]:
    return [arrays[0].dtype] if is_time(arrays[0].dtype) and op in ("min", "max") else []


def _integers(x: Input) -> Array:
    """An empty list would be floats."""
    array = as_array(x)
    return array.astype(np.int64) if isinstance(array, np.ndarray) and not array.size else array


def _cut_at(step: Step, offsets: Input) -> Shape:
    array = _integers(offsets)
    if array.ndim != 1:
        raise invalid(f"offsets must have one dimension; got the shape {array.shape}")
    step.options["offsets"] = step.operands([array])
    return array.shape


def _cut(
    step: Step, arrays: list[Array], offsets: Input | None, axis: int | None
) -> tuple[Shape, int | None]:
    """Sets the step's segments. Gives a scan's or sort's shape, and the axis if there is one."""
    shape = arrays[0].shape
    if len(arrays) > 1:
        shape = common([array.shape for array in arrays], "the arrays")
    if offsets is not None:
        _cut_at(step, offsets)
    line = along(shape, axis)
    if line is None:
        return shape if len(shape) == 1 else flat(shape), None
    step.options["axis"] = shape, line
    return shape, line


def _sort_step(
    kind: str,
    keys: list[Array],
    values: list[Array],
    descending: bool | Sequence[bool],
    offsets: Input | None,
    axis: int | None,
) -> tuple[Step, Shape]:
    # For a bool, np.iterable raises and catches an exception.
    each = (
        list(descending)
        if not isinstance(descending, bool) and np.iterable(descending)
        else [descending] * len(keys)
    )
    if len(each) != len(keys):
        raise invalid(f"descending has {len(each)} values for {len(keys)} keys")
    step = Step(kind, keys + values, {"descending": [bool(one) for one in each]})
    return step, _cut(step, keys + values, offsets, axis)[0]


def _bind(step: Step, variables: dict[str, Inputs], shapes: list[Shape]) -> Shape:
    """Sets the step's variables. Gives the shape that they and `shapes` broadcast to."""
    bound: dict[str, Any] = {}
    named: dict[str, list[Array]] = {}
    for name, value in variables.items():
        if type(value) in (bool, int, float):
            bound[text(name)] = number(value, None, name)
        else:
            named[text(name)] = as_arrays(value)
    shapes = shapes + [array.shape for arrays in named.values() for array in arrays]
    known = [shape for shape in shapes if -1 not in shape]
    try:
        shape = np.broadcast_shapes(*known)
    except ValueError:
        raise invalid(f"the shapes {' and '.join(map(str, known))} do not broadcast") from None
    if math.prod(shape) == 1:
        shape = next((unknown for unknown in shapes if -1 in unknown), shape)
    for unknown in shapes:
        if -1 in unknown and unknown[1:] != shape[1:]:
            raise invalid(f"the data decide the shape {unknown}, so it cannot broadcast to {shape}")

    def stretched(array: Array) -> Array:
        if -1 in shape + array.shape or math.prod(array.shape) in (1, math.prod(shape)):
            return array
        if isinstance(array, np.ndarray):
            return to_numpy(np.broadcast_to(array, shape))
        raise invalid(
            f"an array on the server has the shape {array.shape}, and broadcasts to {shape} only "
            "if it has one element: repeat its elements with gather"
        )

    for name, arrays in named.items():
        bound[name] = step.operands([stretched(array) for array in arrays])
    step.options["variables"] = bound
    return shape
