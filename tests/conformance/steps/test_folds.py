"""Built-in reduces and scans, by offsets and along axes."""

import itertools

import numpy as np
import pytest

from conformance.steps import oracle
from conformance.steps.oracle import NEED_VALUES, REDUCE_OPS, SCAN_OPS, same
from conformance.steps.samples import (
    INTEGERS,
    KINDS,
    LONG_EDGES,
    SHORT_EDGES,
    any_bits,
    around,
    every_shape,
    every_type,
    mixed,
    offsets_of,
    send,
    summable,
    values_for,
)

TOP = 2**63 - 1


def check(gpu, x, op, offsets, overflow="error", **options):
    for kind in KINDS if op in SCAN_OPS else ["reduce"]:
        actual = send(gpu, kind, x, op, offsets=offsets, overflow=overflow, **options)
        same(actual, oracle.built_in(kind, x, op, offsets, **options), f"{kind} {op} {options}")


@every_type
def test_every_operator(gpu, rng, dtype):
    for op in REDUCE_OPS:
        offsets = mixed(rng, empty=op not in NEED_VALUES)
        check(gpu, values_for(rng, op, dtype, offsets[-1]), op, offsets)


@every_shape
def test_every_shape(gpu, rng, shape):
    offsets = shape(rng)
    check(gpu, summable(rng, "float64", offsets[-1]), "sum", offsets)
    check(gpu, summable(rng, "int16", offsets[-1]), "sum", offsets)
    check(gpu, any_bits(rng, "uint8", offsets[-1]), "argmax", np.unique(offsets))


@pytest.mark.parametrize("edge", SHORT_EDGES + LONG_EDGES)
def test_the_longest_segment_is_at_an_edge(gpu, rng, edge):
    for length in around(edge):
        for lengths in ([length] * max(2, 1500 // length), [1, length, 0, length // 2]):
            offsets = offsets_of(lengths)
            x = summable(rng, "float64", offsets[-1])
            prefixes = oracle.built_in("inclusive", x, "sum", offsets)
            same(gpu.scan(x, offsets=offsets), prefixes, f"length {length}")
            filled = np.diff(offsets) > 0
            same(gpu.reduce(x, offsets=offsets), np.where(filled, prefixes[offsets[1:] - 1], 0))


@pytest.mark.parametrize("op", REDUCE_OPS)
def test_a_segment_gives_what_it_gives_alone(gpu, rng, op):
    offsets = offsets_of([7, 593, 1, 5000, 33])
    x = values_for(rng, op, "float32", offsets[-1])
    alone = [gpu.reduce(part, op) for part in np.split(x, offsets[1:-1])]
    same(gpu.reduce(x, op, offsets=offsets), np.array(alone))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_offsets_of_any_integer_type(gpu, dtype):
    offsets = np.array([0, 3, 3, 7], dtype)
    same(gpu.reduce(np.arange(1, 8), offsets=offsets), [6, 0, 22])
    same(gpu.scan(np.arange(1, 8), offsets=offsets), [1, 3, 6, 4, 9, 15, 22])
    same(gpu.argsort(-np.arange(7), offsets=offsets), [2, 1, 0, 3, 2, 1, 0])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "bfloat16", "float64"])
def test_initial_joins_each_segment(gpu, rng, dtype):
    offsets = mixed(rng, [16, 512])
    for op in [*SCAN_OPS, "any", "all"]:
        initial = op in ("max", "any") if dtype == "bool" or op in ("any", "all") else 3
        check(gpu, values_for(rng, op, dtype, offsets[-1]), op, offsets, initial=initial)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_on_request(gpu, rng, dtype):
    offsets = mixed(rng, [16, 512], empty=False)
    x = any_bits(rng, dtype, offsets[-1]) | 1
    for op, result in itertools.product(SCAN_OPS, [None, "int8", "uint32"]):
        check(gpu, x, op, offsets, overflow="wrap", dtype=result)


@pytest.mark.parametrize("result", ["float16", "float32", "float64"])
def test_floats_round_once_to_a_named_type(gpu, rng, result):
    offsets = mixed(rng, [16, 512], empty=False)
    for op in [*SCAN_OPS, "mean"]:
        check(gpu, values_for(rng, op, "float32", offsets[-1]), op, offsets, dtype=result)


@pytest.mark.parametrize("padding", [0, 600, 300_000])
def test_only_returned_integers_have_to_fit(gpu, refused, padding):
    def job(kind, values, op="sum", **options):
        """The values end a middle segment."""
        x = np.concatenate([[5], np.full(padding, int(op == "product")), values, [7]])
        return send(gpu, kind, x, op, offsets=[0, 1, len(x) - 1, len(x)], **options)

    same(job("reduce", [TOP, 1, -1]), [5, TOP, 7])
    same(job("reduce", [2**62, 4, 0], "product"), [5, 0, 7])
    same(job("reduce", [-(2**62), 2], "product"), [5, -(2**63), 7])
    same(job("reduce", [TOP, 1], initial=-1), [4, TOP, 6])
    same(job("exclusive", [TOP, 1])[-2:], [TOP, 0])
    for kind, values, options in [
        ("reduce", [TOP, 1], {}),
        ("reduce", [TOP], {"initial": 1}),
        ("reduce", [2**62, 2], {"op": "product"}),
        ("reduce", [100, 28], {"dtype": "int8"}),
        ("reduce", [-1], {"op": "min", "dtype": "uint64"}),
        ("inclusive", [TOP, 1, -1], {}),
        ("exclusive", [TOP, 1, -1], {}),
    ]:
        with refused("fit", "OUT_OF_RANGE"):
            job(kind, values, **options)


def test_a_count_must_fit_its_type(gpu, refused):
    x = np.zeros(301)
    same(gpu.reduce(x, "count", offsets=[0, 46, 301], dtype="u1"), np.uint8([46, 255]))
    same(gpu.reduce(x, "count", dtype="u1", overflow="wrap"), np.uint8(45))
    with refused("256 does not fit uint8", "OUT_OF_RANGE"):
        gpu.reduce(x, "count", offsets=[0, 45, 301], dtype="u1")


@pytest.mark.parametrize("edge", [1024, 4096, 8192, 1 << 16, 1 << 17])
def test_an_empty_segment_at_an_edge(gpu, edge):
    for padding in (edge - 4, edge - 3, edge - 2):
        x = np.concatenate([np.zeros(padding, np.int64), np.arange(1, 8)])
        offsets = [0, padding + 3, padding + 3, len(x)]
        for way in (gpu, gpu._via("striped", 1024)):
            same(way.reduce(x, offsets=offsets), [6, 0, 22])
            same(way.reduce(x.astype(np.float64), offsets=offsets), [6.0, 0.0, 22.0])


def test_known_pitfalls(gpu):
    def twice(kind, op, values, dtype):
        x = np.array(values * 2, dtype)
        return send(gpu, kind, x, op, offsets=[0, len(values), len(x)]).tolist()

    assert twice("reduce", "min", [np.inf, np.inf], "f4") == [np.inf] * 2
    assert twice("reduce", "argmin", [np.inf], "f4") == [0, 0]
    assert twice("reduce", "argmax", [3] * 16, "i4") == [0, 0]
    assert twice("reduce", "argmin", [0.0, -0.0], "f8") == [0, 0]
    assert twice("exclusive", "sum", [100, 28, 1], "i1") == [0, 100, 128] * 2
    assert twice("reduce", "sum", [2**31 - 1, 1], "i4") == [2**31] * 2
    assert twice("reduce", "sum", [2048, 1, 1], "f2") == [2050] * 2
    assert twice("reduce", "mean", [TOP, TOP], "i8") == [2.0**63] * 2
    same(gpu.reduce([-0.0, -0.0], offsets=[0, 0, 2]), [0.0, -0.0])
    same(gpu.reduce(np.zeros(0), "mean"), np.nan)


@pytest.mark.parametrize(
    "shape", [(5, 7), (1, 600), (3, 1, 4), (37, 65, 33), (2, 3, 4, 5), (4500, 3)], ids=str
)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
def test_each_line_along_an_axis_is_a_segment(gpu, rng, shape, dtype):
    x = summable(rng, dtype, np.prod(shape)).reshape(shape)
    for axis in range(-1, x.ndim - 1):
        lines = np.moveaxis(x, axis, -1)
        offsets = np.arange(0, x.size + 1, shape[axis])
        for op in ("sum", "argmin", "mean"):
            results = oracle.built_in("reduce", lines.ravel(), op, offsets)
            same(gpu.reduce(x, op, axis=axis), results.reshape(lines.shape[:-1]), op)
        results = oracle.built_in("exclusive", lines.ravel(), "sum", offsets).reshape(lines.shape)
        same(gpu.scan(x, axis=axis, exclusive=True), np.moveaxis(results, -1, axis))


@pytest.mark.parametrize("shape", [(2, 1031, 259), (70_003, 2)], ids=str)
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "bfloat16", "float64"])
def test_columns_with_every_operator(gpu, rng, shape, dtype):
    offsets = np.arange(0, np.prod(shape) + 1, shape[-2])
    for op in REDUCE_OPS:
        x = values_for(rng, op, dtype, offsets[-1]).reshape(shape)
        results = oracle.built_in("reduce", x.swapaxes(-1, -2).ravel(), op, offsets)
        same(gpu.reduce(x, op, axis=-2, overflow="wrap").ravel(), results, op)


def test_a_column_that_does_not_fit_is_refused(gpu, refused):
    with refused("does not fit", "OUT_OF_RANGE"):
        gpu.reduce(np.array([[1, TOP], [1, 1]]), axis=0)


@pytest.mark.parametrize("length", [2**21, 2**22 + 3])
def test_a_mean_of_integers_adds_float64(gpu, rng, length):
    x = rng.integers(2**32 - 1000, 2**32, length, np.uint32)
    same(gpu.reduce(x, "mean"), gpu.reduce(x.astype(np.float64), "mean"))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 0, 3), (0, 0)], ids=str)
def test_axes_of_no_elements(gpu, shape):
    x = np.zeros(shape, np.int32)
    for axis in range(x.ndim):
        same(gpu.reduce(x, "product", axis=axis), x.prod(axis))
        same(gpu.reduce(x, "max", axis=axis, initial=4), x.max(axis, initial=4))
        same(gpu.scan(x, axis=axis), x.cumsum(axis))
        same(gpu.argsort(x, axis=axis), x.argsort(axis))


@pytest.mark.parametrize("op", NEED_VALUES)
def test_an_empty_segment_has_no_extreme(gpu, refused, op):
    with refused(f"segment 5000 is empty.* {op} "):
        gpu.reduce(np.ones(5002), op, offsets=offsets_of([1] * 5000 + [0, 2, 0]))
    with refused("segment 0 is empty"):
        gpu.reduce(np.ones((2, 0)), op, axis=1)


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([], "none"),
        ([0], "last is 0.* 6"),
        ([1, 6], "first is 1"),
        ([0, 3, 5], "last is 5"),
        ([0, 3, 7], "last is 7"),
        ([0, 4, 2, 6], "element 2 is 2"),
        ([0, 9, 6], "element 1 is 9"),
        (np.int8([0, -1, 6]), "element 1 is -1"),
        ([0, -(2**63), 6], f"element 1 is {-(2**63)}"),
        ([0, 2**64 - 1, 6], f"element 1 is {2**64 - 1}"),
        ([0] * 70_000 + [2, 1, 6], "element 70001 is 1"),
        ([0.0, 6.0], "integers, not float64"),
        ([False, True], "integers, not bool"),
        ([[0, 6]], "one dimension"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_offsets_are_named(gpu, refused, offsets, cause):
    for job in (gpu.reduce, gpu.scan, gpu.sort):
        with refused(f"offsets.*{cause}"):
            job(np.arange(6), offsets=offsets)


def test_options_that_do_not_go_together(gpu, refused):
    x = np.arange(4)
    with refused("only one"):
        gpu.scan(x, offsets=[0, 4], keys=x)
    with refused("only one"):
        gpu.reduce(x.reshape(2, 2), offsets=[0, 4], axis=0)
    with refused("takes one array"):
        gpu.reduce((x, x), "sum")
    for op in ("count", "mean", "argmax"):
        with refused("initial"):
            gpu.reduce(x, op, offsets=[0, 4], initial=1)
    for op, dtype in [("count", "float32"), ("mean", "int64"), ("sum", "float64")]:
        with refused(f"result_type.*{dtype}"):
            gpu.reduce(x, op, offsets=[0, 4], dtype=dtype)


@pytest.mark.parametrize("dtype", ["bool", "int16", "int64", "float16", "float32", "float64"])
def test_a_whole_mean_has_one_segments_bits(gpu, rng, dtype):
    for length, result in [(1, None), (999, "float16"), (70_000, None), (2_500_001, None)]:
        x = values_for(rng, "sum", dtype, length)
        expected = gpu.reduce(x, "mean", offsets=[0, length], dtype=result)[0]
        same(gpu.reduce(x, "mean", dtype=result), expected)
