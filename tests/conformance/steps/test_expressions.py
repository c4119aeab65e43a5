"""What expressions mean."""

import itertools
import math

import numpy as np
import pytest

import gpuprim
from conformance.steps import language, oracle
from conformance.steps.language import BINARY, CASTS, NUMPY_TYPES, UNARY, applied, variable
from conformance.steps.oracle import same
from conformance.steps.samples import any_bits, around, edge_values, tied

X, Y = variable("x"), variable("y")


def check(gpu, expressions, **variables):
    """Those that NumPy defines, eight to a map."""
    defined = [each for each in expressions if language.is_defined(each, variables)]
    assert defined
    for start in range(0, len(defined), 8):
        batch = defined[start : start + 8]
        results = gpu.map(language.joined(batch), **variables)
        for each, result in zip(batch, results if len(batch) > 1 else [results], strict=True):
            same(result, each.expected(variables), f"{each.text} on {variables['x'].dtype}")


def some(backend, every, few):
    """A GPU compiles each map, so it gets the few."""
    return every if backend == "cpu" else few


def test_binary_operations_on_edge_values(gpu, backend):
    few = [("int64", "int64"), ("uint64", "uint64"), ("float64", "float32"), ("int8", "uint8")]
    for pair in some(backend, itertools.product(NUMPY_TYPES, repeat=2), few):
        x, y = (grid.ravel() for grid in np.meshgrid(*map(edge_values, pair)))
        check(gpu, [applied(*operation, X, Y) for operation in BINARY.items()], x=x, y=y)


def test_unary_operations_and_casts(gpu, backend, rng):
    for dtype in some(backend, NUMPY_TYPES, ["int64", "float64"]):
        x = np.concatenate([edge_values(dtype), any_bits(rng, dtype, 5000)])
        check(gpu, [applied(*operation, X) for operation in (UNARY | CASTS).items()], x=x)


def test_literals_take_the_other_sides_type(gpu, backend):
    every = itertools.product(NUMPY_TYPES, language.LITERALS)
    for dtype, number in some(backend, every, [("float16", 0.1)]):
        sides = [(X, language.literal(number)), (language.literal(number), X)]
        expressions = [applied(*operation, *pair) for pair in sides for operation in BINARY.items()]
        check(gpu, expressions, x=edge_values(dtype))


def test_random_expressions(gpu, backend, rng):
    for _ in range(some(backend, 300, 4)):
        variables = {name: tied(rng, language.pick(rng, NUMPY_TYPES), 500) for name in "xyz"}
        check(gpu, [language.random_expression(rng, variables, 3) for _ in range(8)], **variables)


def test_narrow_arrays_give_what_wide_ones_would(gpu, backend, rng):
    """One expression to a map, since the CPU picks its lanes for all of a map's outputs."""
    narrow = [name for name in NUMPY_TYPES if np.dtype(name).itemsize <= 4]
    plain = {k: v for k, v in BINARY.items() if not any(s in k for s in ("//", "%", "**", ">>"))}
    for dtype in some(backend, narrow, ["int16"]):
        x, y = (grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * 2))
        for _ in range(some(backend, 300, 1)):
            variables = {"x": x, "y": y, "z": tied(rng, language.pick(rng, narrow), len(x))}
            expression = language.random_expression(rng, variables, rng.integers(1, 4), plain)
            check(gpu, [expression], **variables)


@pytest.mark.parametrize("length", [0, 1, *around(256, 1024, 65536)])
def test_any_length(gpu, rng, length):
    x, k = rng.standard_normal(length), any_bits(rng, "int16", length)
    same(gpu.map("x * k + 1, k > 0", x=x, k=k), (x * k + 1, k > 0))
    same(gpu.map("x * k + 1, k > 0", x=x, k=np.int16(3))[0], x * 3 + 1)
    same(gpu.map("let y = k * k + 1; (y, k, y)", k=k), (k * k + 1, k, k * k + 1))


def test_where_numpy_has_no_answer(gpu):
    x = np.int32([0, 1, -1, 2, -(2**31)])
    results = gpu.map("x // 0, x % 0, x // -1, x ** -3, x << 32, x >> -1", x=x)
    expected = [[0] * 5, [0] * 5, -x, [0, 1, -1, 0, 0], [0] * 5, [0, 0, -1, 0, -1]]
    same(results, tuple(np.int32(expected)))


def test_bfloat16_promotes_as_float16_does(gpu, rng):
    x = np.concatenate([edge_values("bfloat16"), any_bits(rng, "bfloat16", 5000)])
    wide, small = x.astype(np.float32), any_bits(rng, "int8", len(x))
    results = gpu.map(
        "x * x, x + 3, x / k, x + int16(k), x + float16(k), bfloat16(w)", x=x, k=small, w=wide / 3
    )
    expected = [wide * wide, wide + 3, wide / small, wide + small, wide + small, wide / 3]
    types = [x.dtype] * 3 + [np.float32] * 2 + [x.dtype]
    same(results, tuple(map(oracle.rounded, expected, types)))


def test_precedence_is_pythons(gpu):
    texts = [
        "x - 3 - x * 2 // 3 % 5",
        "-x ** 2 + 2 ** 3 ** 2",
        "x & 1 == 0",
        "x | 1 ^ x & 6 << 1 + 1",
        "not x > 2 and x != 1 or x == 7",
        "~x * -x",
        "x + 0x1f + 0b11 + 1_000",
        "x / 4 + 1e-1 + .5",
    ]
    x = range(-9, 10)
    expected = tuple(np.array([eval(text, {"x": each}) for each in x]) for text in texts)
    same(gpu.map(", ".join(texts), x=x), expected)


def test_let_tuples_and_choices(gpu):
    text = """
        let (low, high) = p[0] < p[1] ? p : (p[1], p[0]);
        let low = low * scale in
        (low, (let high = 0; high + low), high, clip(high, 3, 6), low < 10 ? 1 : low < 30 ? 2 : 3)
    """
    results = gpu.map(text, p=(np.array([0, 7, 5]), np.array([2, 1, 4])), scale=10)
    same(results, ([0, 10, 40], [0, 10, 40], [2, 7, 5], [3, 6, 5], [1, 2, 3]))


def test_a_number_acts_as_a_literal_and_a_numpy_scalar_keeps_its_type(gpu):
    x = np.float32([1, 2])
    same(gpu.map("x * a, x * b", x=x, a=0.1, b=np.float64(0.1)), (x * 0.1, x * np.float64(0.1)))


LIKE_NUMPYS = (
    "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh"
)
TRANSCENDENTAL = {
    f"{name}(x)": lambda x, y, name=name: getattr(np, name)(x) for name in LIKE_NUMPYS.split()
} | {
    "erf(x)": lambda x, y: np.vectorize(math.erf)(x),
    "atan2(x, y)": np.arctan2,
    "hypot(x, y)": np.hypot,
    "x ** y": np.power,
}


def rank(x):
    """Neighbouring floats get neighbouring integers."""
    magnitude = np.abs(x).view(f"i{x.itemsize}").astype(object)
    return np.where(x < 0, -magnitude, magnitude)


@pytest.mark.parametrize(("dtype", "bound"), [("float64", 4), ("float32", 1), ("float16", 1)])
def test_transcendental_functions_keep_their_bound(gpu, rng, dtype, bound):
    spread = rng.standard_normal((2, 10_000)) * 10.0 ** rng.integers(-4, 4, (2, 10_000))
    edges = np.reshape(np.meshgrid(edge_values(dtype), edge_values(dtype)), (2, -1))
    x, y = np.concatenate([edges, spread.astype(dtype)], axis=1)
    texts = list(TRANSCENDENTAL)
    for batch in (texts[:7], texts[7:14], texts[14:]):
        for text, result in zip(batch, gpu.map(", ".join(batch), x=x, y=y), strict=True):
            expected = TRANSCENDENTAL[text](x.astype(float), y.astype(float)).astype(dtype)
            missing = np.isnan(expected)
            same(result[missing], oracle.rounded(expected[missing], dtype), text)
            distance = abs(rank(result[~missing]) - rank(expected[~missing]))
            assert distance.max() <= bound, (text, x[~missing][distance.argmax()])


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("", "column 1", "expected a value, but found the end"),
        ("x +", "column 4", "expected a value"),
        ("x + * 2", "column 5", "expected a value"),
        ("(x", "column 3", ")"),
        ("x y", "column 3", "expected an operator"),
        ("x = 1", "column 3", "write =="),
        ("x if x else 1", "column 3", "condition ? a : b"),
        ("x ? 1", "column 6", ":"),
        ("x + z", "column 5", "nothing is named"),
        ("1 + gamma(x)", "column 5", "no function"),
        ("sqrt(x, x)", "column 1", "takes 1 value, not 2"),
        ("0 < x < 2", "column 7", "do not chain"),
        ("x + 300", "column 3", "300 does not fit int8"),
        ("f & 1", "column 3", "takes integers and bools"),
        ("x + 1.2.3", "column 5", "not a number"),
        ("f + 1e999", "column 5", "range"),
        ("f + 18446744073709551616", "column 5", "64 bits"),
        ("(x, x) + 1", "column 1", "tuple of 2"),
        ("(x, x)[2]", "column 8", "from 0 to 1"),
        ("x ? (1, 2) : 3", "column 3", "one side has 2"),
        ("let (a, b) = x; a", "column 5", "2 names for 1"),
        ("(let a = x; a) + a", "column 18", "nothing is named"),
        ("x,x,x,x,x,x,x,x,x", "column 17", "at most 8"),
        ("x + t", "column 5", "times"),
        ("x \N{MULTIPLICATION SIGN} 2", "column 3", "expected an operator"),
        ("x\0", "column 2", "expected an operator"),
        ("x; } asm(", "column 2", "expected an operator"),
        ("let a = x;\n  a + b", "line 2, column 7", "nothing is named"),
    ],
)
def test_an_error_names_its_column(gpu, text, place, cause):
    with pytest.raises(gpuprim.Error) as caught:
        gpu.map(text, x=np.int8([1]), f=[1.0], t=np.zeros(1, "M8[s]"))
    assert caught.value.code == "INVALID_ARGUMENT"
    assert f"expression: {place}: " in str(caught.value)
    assert cause in str(caught.value)


def test_size_and_depth_are_limited(gpu, refused):
    limits = gpu.config()["limits"]
    size, depth, operations = (
        limits[f"max_expression_{name}"] for name in ("bytes", "depth", "operations")
    )
    same(gpu.map("x".ljust(size), x=[1]), [1])
    with refused(f"{size + 1} bytes, over the limit of {size}"):
        gpu.map("x".ljust(size + 1), x=[1])
    same(gpu.map("(" * (depth - 1) + "x" + ")" * (depth - 1), x=[1]), [1])
    for opening in ("(", "-", "abs(", "x?x:", "x**", "let a=", "x[", "not "):
        with refused(f"nested more than {depth} deep"):
            gpu.map(opening * 2000 + "x", x=[1])
    same(gpu.map("x" + "+x" * operations, x=[1]), [operations + 1])
    for text in ("x" + "+x" * (operations + 1), "max(x" + ",x" * (operations + 1) + ")"):
        with refused(f"more than {operations} operations"):
            gpu.map(text, x=[1])


def test_a_name_is_computed_once_however_often_it_is_used(gpu):
    same(gpu.map("let x = x + x; " * 62 + "x", x=[1]), [2**62])


def test_a_map_takes_up_to_64_arrays(gpu, refused):
    variables = {f"v{i}": [i] if i % 2 else [i, 0] for i in range(64)}
    same(gpu.map("+".join(variables), **variables), [sum(range(64)), sum(range(1, 64, 2))])
    with refused("variables.* 65.* 64"):
        gpu.map("x", x=[1], **variables)
    with refused("variables.* 0 arrays"):
        gpu.map("x", x=1)
    with refused("is not a name"):
        gpu.map("1", let=[1])
