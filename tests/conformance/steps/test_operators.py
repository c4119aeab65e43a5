"""User operators."""

import re

import numpy as np
import pytest

from conformance.steps import oracle
from conformance.steps.oracle import same
from conformance.steps.samples import (
    KINDS,
    SHAPES,
    any_bits,
    around,
    every_shape,
    mixed,
    offsets_of,
    send,
    summable,
    values_for,
)
from gpuprim import Operator

SUM = Operator("a + b", identity=0)
LAST_NONZERO = Operator("b != 0 ? b : a", identity=0)

# Parts of a tuple that are not associative, so any other order or grouping changes their bits.
# NumPy reads the same text.
PARTS = [
    ("uint32", "a[0] * 3 + b[0] * 5 + 1"),
    ("float32", "a[1] * 0.9 + b[1]"),
    ("int8", "a[2] - b[2] * 3"),
    ("bool", "a[3] ^ (b[3] | (a[2] < b[2]))"),
    ("float16", "a[4] - b[4] * 0.7"),
    ("uint64", "(a[5] ^ (a[5] >> 7)) * 11 + b[5] + a[0]"),
    ("bfloat16", "a[6] / 3 + b[6]"),
    ("int64", "a[7] * 7 - b[7] + b[2]"),
]


def check_tuples(gpu, rng, width, offsets, kinds=KINDS, initial=None):
    types, texts = zip(*PARTS[:width], strict=True)
    text, identity = ", ".join(texts), (1,) * width
    columns = tuple(summable(rng, dtype, offsets[-1]) for dtype in types)
    carried = [oracle.numbers(column) for column in columns]
    results = [oracle.sum_type(c.dtype) if oracle.is_float(c.dtype) else c.dtype for c in columns]
    op, combine = Operator(text, identity, check=False), eval(f"lambda a, b: [{text}]")
    for kind in kinds:
        expected = oracle.fold(kind, carried, combine, offsets, identity, initial)
        actual = send(gpu, kind, columns, op, offsets=offsets, initial=initial)
        same(actual, tuple(map(oracle.rounded, expected, results)), f"{kind} {np.diff(offsets)}")


@pytest.mark.parametrize("width", range(1, 9))
def test_tuples_combine_in_the_fixed_order(gpu, rng, width):
    block = {1: 512, 2: 256, 3: 128, 4: 128}.get(width, 64)
    check_tuples(gpu, rng, width, mixed(rng))
    check_tuples(gpu, rng, width, mixed(rng, [block]), initial=(0,) + (1,) * (width - 1))
    for length in around(block // 32, block, block**2):
        for lengths in ([length], [length] * 2, [3, length]):
            check_tuples(gpu, rng, width, offsets_of(lengths), KINDS[:2])


@every_shape
def test_every_shape(gpu, rng, shape):
    check_tuples(gpu, rng, 2, shape(rng))


def test_blocks_of_blocks_of_blocks(gpu, rng):
    check_tuples(gpu, rng, 5, offsets_of([5, 64**3 + 64**2 + 67, 64**3]), KINDS[:2])


@pytest.mark.parametrize("dtype", ["int8", "float16", "uint32", "float64"])
def test_one_whole_array_combines_in_the_fixed_order(gpu, rng, dtype):
    text = "a * 0.9 + b" if "float" in dtype else "a * 3 + b * 5 + 1"
    op, combine = Operator(text, 1, check=False), eval(f"lambda a, b: [({text})]")
    for i, length in enumerate([0, 1, 17, 513, *around(2048, 4096, 32 * 4096), 330 * 4096 + 5]):
        x, initial = summable(rng, dtype, length), (2,) if i % 3 == 2 else None
        result = oracle.sum_type(x.dtype) if "float" in dtype else x.dtype
        for kind in KINDS:
            (expected,) = oracle.fold(
                kind, [oracle.numbers(x)], lambda a, b: combine(*a, *b), [0, length], (1,), initial
            )
            actual = send(gpu, kind, x, op, initial=initial and initial[0])
            same(np.atleast_1d(actual), oracle.rounded(expected, result), f"{kind} {length}")


def test_the_order_of_seven_values(gpu):
    def f(a, b):
        return a * 3 + b * 5 + 1

    x = [2, 30, 500, 7000, 110_000, 13, 17]
    expected = f(f(f(f(x[0], x[1]), f(x[2], x[3])), f(x[4], x[5])), x[6])
    op = Operator(PARTS[0][1], check=False)
    same(gpu.reduce(np.uint32(x), op), np.uint32(expected))
    same(gpu.reduce(np.uint32(x), op, initial=9), np.uint32(f(9, expected)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sum_has_the_built_in_sums_bits(gpu, rng, dtype):
    offsets = SHAPES["heavy-tailed"](rng)
    x = values_for(rng, "sum", dtype, offsets[-1])
    keys = oracle.starts(offsets)
    for kind in KINDS:
        same(send(gpu, kind, x[600:], SUM), send(gpu, kind, x[600:], "sum"))
        same(send(gpu, kind, x, SUM, offsets=offsets), oracle.built_in(kind, x, "sum", offsets))
    same(gpu.scan(x, SUM, keys=keys), gpu.scan(x, keys=keys))
    same(gpu.group_by(keys % 7, x, SUM), gpu.group_by(keys % 7, x))
    table = x[:900].reshape(30, 30)
    same(gpu.reduce(table, SUM, axis=0), gpu.reduce(table, axis=0))


def test_operands_never_swap(gpu, rng):
    x = np.arange(1, 100_001)
    same(gpu.reduce(x, LAST_NONZERO), 100_000)
    x[rng.random(len(x)) < 0.999] = 0
    same(gpu.scan(x, LAST_NONZERO), np.maximum.accumulate(x))
    same(gpu.group_by([1, 0, 1, 0, 1], [4, 9, 3, 8, 0], LAST_NONZERO), ([0, 1], [8, 3]))


def test_matrix_products_match_a_plain_loop(gpu, rng):
    matrices = any_bits(rng, "uint64", 4 * 3000).reshape(-1, 2, 2)
    matrices = matrices * 2 + np.eye(2, dtype=np.uint64)
    op = Operator(
        "let (p, q, r, s) = a; let (t, u, v, w) = b; (p*t + q*v, p*u + q*w, r*t + s*v, r*u + s*w)"
    )
    expected = matrices.copy()
    for i in range(1, len(expected)):
        expected[i] = expected[i - 1] @ matrices[i]
    same(gpu.scan(tuple(matrices.reshape(-1, 4).T), op), tuple(expected.reshape(-1, 4).T))


def test_the_identity_stands_only_for_no_values(gpu, refused):
    x, offsets = np.array([1.0, 2.0]), [0, 0, 2]
    same(gpu.reduce(x, Operator("a + b", 100), offsets=offsets), [100.0, 3.0])
    same(gpu.reduce(x, Operator("a + b", 100), offsets=offsets, initial=10), [10.0, 13.0])
    same(gpu.reduce(x[:0], Operator("a + b", 100)), 100.0)
    bare = Operator("a + b")
    same(gpu.scan(x, bare, offsets=offsets), [1.0, 3.0])
    same(gpu.scan(x, bare, exclusive=True, initial=10), [10.0, 11.0])
    with refused("segment 0 is empty.*identity"):
        gpu.reduce(x, bare, offsets=offsets)
    with refused("is empty.*identity"):
        gpu.reduce(x[:0], bare)
    with refused("identity: an exclusive scan"):
        gpu.scan(x, bare, exclusive=True)


def test_integers_wrap_in_their_own_type_unless_a_wider_one_is_named(gpu, refused):
    x = np.int16([30_000, 30_000])
    same(gpu.reduce(x, SUM), np.int16(-5536))
    same(gpu.reduce(x, SUM, dtype="int64"), 60_000)
    same(gpu.reduce(x, SUM, dtype="int8", overflow="wrap"), np.int8(96))
    same(gpu.reduce(np.int16([300, -299]), SUM, dtype="int8"), np.int8(1))
    with refused("does not fit int8", "OUT_OF_RANGE"):
        gpu.reduce(x, SUM, dtype="int8")
    with refused("does not fit int8", "OUT_OF_RANGE"):
        gpu.scan(np.int16([300, -299]), SUM, dtype="int8")


def test_the_carried_type_widens_to_what_the_operator_gives(gpu):
    same(gpu.scan(np.int8([100, 100, 100]), Operator("int32(a) + b")), np.int32([100, 200, 300]))


def test_subtraction_is_refused_with_a_true_counterexample(gpu, refused):
    x = np.array([10, 3, 2, 8])
    for job in (gpu.reduce, gpu.scan):
        with refused(r"not associative.*x = 10, y = 3 and z = 2.* is 5, but .* is 9"):
            job(x, Operator("a - b"))
    same(gpu.reduce(x, Operator("a - b", check=False)), (10 - 3) - (2 - 8))
    same(gpu.reduce(x[:2], Operator("a - b")), 7)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("a - b", [0.5, 0.25, 4.0]),
        ("a - b", [1e-30, 2e-30, 3e-30]),
        ("a - b", [0.0, 0.0, 0.0, 0.0, 1.0]),
        ("a - b", [np.nan, 1.0, 2.0, 3.0]),
        ("(a + b) / 2", [1.0, 2.0, 3.0]),
        ("a[0] + b[0], a[1] - b[1]", (np.ones(3), np.arange(3))),
    ],
)
def test_operators_that_are_plainly_not_associative(gpu, refused, text, x):
    with refused("not associative.*turn the check off"):
        gpu.reduce(x, Operator(text))


def test_rounding_and_overflow_pass_the_check(gpu, rng):
    cases = [[1e16, -1e16, 1.0], [1.0, 1e16, -1e16], [0.1, 0.2, -0.3], [1e308, 1e308, -1e308]]
    cases += [[np.inf, -np.inf, np.nan], *summable(rng, "float64", 800).reshape(-1, 8)]
    for x in map(np.array, cases):
        same(gpu.reduce(x, SUM), gpu.reduce(x))


@pytest.mark.parametrize(
    ("op", "options", "cause"),
    [
        (Operator("a + c"), {}, "column 5: nothing is named"),
        (Operator("a, b"), {}, "gives 2 values, but a and b have 1"),
        (Operator("a + b", (0, 0)), {}, "identity: there are 2 values for 1"),
        (Operator("a + b", 300), {}, "identity: 300 does not fit int8"),
        (Operator("a + b", 0.5), {}, "identity: 0.5 does not fit int8"),
        (Operator("a + b"), {"initial": (1, 2)}, "initial: there are 2 values for 1"),
        (Operator("a + b"), {"dtype": "float32"}, "result_type: float32"),
    ],
)
def test_bad_operators_are_refused(gpu, refused, op, options, cause):
    with refused(re.escape(cause)):
        gpu.reduce(np.int8([1, 2]), op, **options)


def test_a_tuple_has_at_most_eight_inputs(gpu, refused):
    with refused("9, over the limit of 8"):
        gpu.reduce((np.ones(2),) * 9, Operator("a"))


def test_a_long_input_is_checked_for_associativity_too(gpu, refused):
    x = np.arange(3 << 20)
    assert gpu.reduce(x, Operator("a + b")) == x.sum()
    with refused("associative"):
        gpu.reduce(x, Operator("a - b"))
