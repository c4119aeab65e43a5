"""Sorts by segment and by several keys, and top-k."""

import itertools

import numpy as np
import pytest

from conformance.steps import oracle
from conformance.steps.oracle import same
from conformance.steps.samples import (
    SHORT_EDGES,
    TYPES,
    any_bits,
    around,
    edge_values,
    every_shape,
    mixed,
    offsets_of,
    tied,
)

every_key_type = pytest.mark.parametrize("dtype", [*TYPES, "M8[ns]"])


def check(gpu, keys, values, offsets, descending):
    order = oracle.argsort(keys, offsets, descending)
    options = {"offsets": offsets, "descending": descending}
    same(gpu.argsort(keys, **options), order, "argsort")
    if offsets is not None:
        order += oracle.starts(offsets)
    expected = tuple(tuple(array[order] for array in arrays) for arrays in (keys, values))
    same(gpu.sort(keys, **options), expected[0], "sort")
    same(gpu.sort_by_key(keys, values, **options), expected, "sort_by_key")


@every_key_type
def test_every_type(gpu, rng, dtype):
    offsets = mixed(rng)
    for descending, payload in [(False, "bool"), (True, "float16"), (False, "f4"), (True, "f8")]:
        length = offsets[-1]
        some = rng.random(length) < 0.5
        keys = np.where(some, tied(rng, dtype, length), any_bits(rng, dtype, length))
        check(gpu, (keys,), (any_bits(rng, payload, length),), offsets, [descending])


@every_shape
@pytest.mark.parametrize(("dtype", "descending"), [("float32", False), ("int64", True)])
def test_every_shape(gpu, rng, shape, dtype, descending):
    offsets = shape(rng)
    keys = tied(rng, dtype, offsets[-1], distinct=1000)
    check(gpu, (keys,), (any_bits(rng, "uint32", len(keys)),), offsets, [descending])


@pytest.mark.parametrize("edge", [*SHORT_EDGES, 2 * 4096])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_the_longest_segment_is_at_an_edge(gpu, rng, edge, dtype):
    for length in around(edge):
        for lengths in ([length] * max(2, 5000 // length), [1, length, 0, length // 2]):
            offsets = offsets_of(lengths)
            keys = tied(rng, dtype, offsets[-1])
            check(gpu, (keys,), (np.arange(len(keys)),), offsets, [length % 2 == 0])


@every_key_type
def test_short_segments_of_similar_lengths(gpu, rng, dtype):
    for longest in (10, 16, 18, 32, 33, 64, 100, 128, 256):
        for lengths in ([longest] * 301, [0, *rng.integers(longest * 7 // 8, longest + 1, 300)]):
            offsets = offsets_of(lengths)
            for keys in (any_bits(rng, dtype, offsets[-1]), tied(rng, dtype, offsets[-1])):
                descending = bool(rng.integers(2))
                order = oracle.argsort((keys,), offsets, [descending]) + oracle.starts(offsets)
                same(gpu.sort(keys, offsets=offsets, descending=descending), keys[order], longest)


def test_a_huge_segment_beside_short_ones(gpu, rng):
    offsets = offsets_of([3, 5000, 2**24 + 1, 0, 70, 9000])
    keys = any_bits(rng, "int16", offsets[-1])
    parts = np.split(keys, offsets[1:-1])
    orders = [np.argsort(part, kind="stable") for part in parts]
    same(gpu.argsort(keys, offsets=offsets), np.concatenate(orders))
    same(gpu.sort(keys, offsets=offsets), np.concatenate(list(map(np.take, parts, orders))))


@pytest.mark.parametrize(("keys", "values"), [(1, 2), (2, 1), (3, 3), (8, 8)])
@pytest.mark.parametrize("segmented", [False, True])
def test_later_keys_settle_ties(gpu, rng, keys, values, segmented):
    offsets = mixed(rng, [32, 4352])
    types = ["float16", "bool", "m8[s]", "int8", "float64", "uint32", "bfloat16", "uint64"]
    by = tuple(rng.choice(tied(rng, dtype, 4), offsets[-1]) for dtype in types[:keys])
    moved = tuple(any_bits(rng, dtype, offsets[-1]) for dtype in types[-values:])
    for flip in (0, 1):
        descending = [i % 2 == flip for i in range(keys)]
        check(gpu, by, moved, offsets if segmented else None, descending)


@pytest.mark.parametrize(
    "shape", [(5, 7), (3, 1, 4), (37, 65, 33), (4500, 3), (3, 2, 700)], ids=str
)
def test_each_line_along_an_axis_is_sorted(gpu, rng, shape):
    x, y = rng.integers(0, 9, (2, *shape), np.int16)
    same(gpu.sort(x), np.sort(x))
    for axis in range(x.ndim):
        same(gpu.argsort(x, axis=axis, descending=True), np.argsort(-x, axis, kind="stable"))
        order = np.lexsort((y, x), axis)
        same(gpu.argsort((x, y), axis=axis), order)
        expected = [np.take_along_axis(array, order, axis) for array in (x, y, x / 2)]
        same(gpu.sort_by_key((x, y), x / 2, axis=axis), (tuple(expected[:2]), expected[2]))


@pytest.mark.parametrize("length", [1024, 70_001])
@pytest.mark.parametrize("dtype", ["int16", "int32", "uint64", "float32", "float64"])
def test_keys_that_differ_in_few_bits(gpu, rng, dtype, length):
    for bits, descending in [(0, False), (10, True), (14, False), (15, True), (24, False)]:
        keys = (rng.integers(1 << bits, size=length) * 8 - 40).astype(dtype)
        if keys.dtype.kind == "f":
            keys = np.where(keys > 0, keys, rng.choice([0.0, -0.0], length)).astype(dtype)
        check(gpu, (keys,), (any_bits(rng, "uint16", length),), None, [descending])
    keys[:-1], keys[-1] = 3, any_bits(rng, dtype, 1)[0]
    check(gpu, (keys,), (any_bits(rng, "uint64", length),), None, [False])


def test_known_pitfalls(gpu):
    x = np.array([1, -np.nan, -np.inf, np.nan] * 2, np.float32)
    same(gpu.sort(x, offsets=[0, 4, 8]), x[[2, 0, 1, 3] * 2])
    same(gpu.argsort([0, 1, 0] * 2, offsets=[0, 3, 6], descending=True), [1, 0, 2] * 2)
    same(gpu.top_k([0, 1, 0], 3), ([1, 0, 0], [1, 0, 2]))


def check_top(gpu, x, counts):
    for largest in (True, False):
        order = oracle.argsort([x], descending=[largest])
        for k in counts:
            same(gpu.top_k(x, k, largest), (x[order[:k]], order[:k]), f"{k=} {largest=}")


@every_key_type
def test_top_k_of_every_type(gpu, rng, dtype):
    for x in (tied(rng, dtype, 20_011), any_bits(rng, dtype, 20_011)):
        check_top(gpu, x, [1, 100, 1250, 1251])


@pytest.mark.parametrize("length", [0, 1, *around(4096, 16 * 300), 300_007])
def test_top_k_on_each_side_of_its_thresholds(gpu, rng, length):
    check_top(gpu, tied(rng, "float32", length, 2000), [0, 1, 256, 300, length, length + 1, 2**70])


@pytest.mark.parametrize("dtype", ["float64", "m8[s]"])
def test_top_k_wherever_the_best_values_lie(gpu, rng, dtype):
    length = 10_007
    missing, *extremes = (
        [np.nan, -np.inf, np.inf] if dtype == "float64" else ["NaT", 1 - 2**63, 2**63 - 1]
    )
    rising = np.arange(length).astype(dtype)
    for x in (rising, rising[::-1], np.zeros_like(rising)):
        check_top(gpu, x, [1, 50])
    for present, value in itertools.product([0, 3, 60], extremes):
        x = np.full(length, missing, dtype)
        x[rng.choice(length, present)] = value
        check_top(gpu, x, [1, 50])


def test_bad_sorts_are_refused(gpu, refused):
    x = np.arange(4)
    with refused("3 values for 2 keys"):
        gpu.sort((x, x), descending=[True] * 3)
    with refused("limit of"):
        gpu.sort((x,) * 9)
    with refused("limit of 8"):
        gpu.sort_by_key(x, (x,) * 9)
    with refused("negative; got -1"):
        gpu.top_k(x, -1)
    with refused("one dimension"):
        gpu.top_k(x.reshape(2, 2), 1)


@pytest.mark.parametrize("dtype", ["int32", "float32", "int64", "float64"])
def test_few_keys_that_lie_far_apart(gpu, rng, dtype):
    for distinct, descending in [(2, False), (300, True), (16_000, False), (20_000, True)]:
        pool = np.append(any_bits(rng, dtype, distinct), edge_values(dtype))
        keys = rng.choice(pool, 70_001 + 30 * distinct)
        check(gpu, (keys,), (any_bits(rng, "uint32", len(keys)),), None, [descending])


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_columns_of_every_width(gpu, rng, dtype):
    x = rng.integers(200, size=(2, 131, 67)).astype(dtype)
    same(gpu.sort(x, axis=1), np.sort(x, axis=1))
