"""Unary calls, with NumPy as a second opinion."""

import grpc
import numpy as np
import pytest

from conformance.stubs.plain import DTYPES, MIB, Server, inline, refusal, to_numpy, value_of

each_type = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def is_float(dtype):
    return dtype.kind not in "biu"


def sample(dtype):
    """Floats are multiples of 1/8, so that their sums are exact in any order."""
    numbers = np.random.default_rng(1).integers(-100, 100, 5003)
    if is_float(dtype):
        return (numbers / 8).astype(dtype)
    if dtype.kind == "b":
        return numbers > 0
    return (numbers + 100 if dtype.kind == "u" else numbers).astype(dtype)


def widened(x):
    """As the default type of a sum or product."""
    if is_float(x.dtype):
        return x.astype(np.float32) if x.itemsize == 2 else x
    return x.astype(np.uint64 if x.dtype.kind == "u" else np.int64)


def assert_same(array, expected):
    np.testing.assert_array_equal(to_numpy(array), expected, strict=True)


@each_type
@pytest.mark.parametrize("op", ["sum", "min", "max", "argmin", "argmax", "any", "all"])
def test_reduce(server, dtype, op):
    x = sample(dtype)
    expected = getattr(np, op)(widened(x) if op == "sum" else x)
    value = server.reduce(input=inline(x), op=f"OPERATOR_{op.upper()}").value
    assert (DTYPES[value.type - 1], value_of(value)) == (expected.dtype, expected)


@each_type
def test_scan(server, dtype):
    x = sample(dtype)
    for op, values, expected in [
        ("SUM", x, np.cumsum(widened(x))),
        ("PRODUCT", x[:4], np.cumprod(widened(x[:4]))),
        ("MIN", x, np.minimum.accumulate(x)),
        ("MAX", x, np.maximum.accumulate(x)),
    ]:
        assert_same(server.scan(input=inline(values), op=f"OPERATOR_{op}").outputs[0], expected)


@each_type
@pytest.mark.parametrize("descending", [False, True])
def test_sort(server, dtype, descending):
    x = sample(dtype)
    payload = np.arange(len(x), dtype=np.uint16)
    order = np.argsort(x.astype(np.float64) * (-1 if descending else 1), kind="stable")
    request = {"keys": inline(x), "descending": descending}
    assert_same(server.sort(**request).outputs[0], x[order])
    assert_same(server.sort(**request, indices=True).outputs[0], order)
    keys, values = server.sort(**request, values=inline(payload)).outputs
    assert_same(keys, x[order])
    assert_same(values, payload[order])


@pytest.mark.parametrize(
    ("kind", "dtype", "values"),
    [
        ("ints", "int64", [2**63 - 1, -(2**63), 2**53 + 1]),
        ("uints", "uint64", [2**64 - 1, 0, 2**53 + 1]),
        ("floats", "float64", [0.1, -np.inf, 5e-324]),
        ("bools", "bool", [True, False, True]),
    ],
)
def test_a_list_is_answered_with_a_list(server, kind, dtype, values):
    (output,) = server.sort(keys={kind: {"values": values}}).outputs
    assert DTYPES[output.type - 1] == dtype
    assert list(getattr(output, kind).values) == sorted(values)


def test_a_list_is_converted_to_its_type(server):
    halves = {"type": "DATA_TYPE_FLOAT16", "floats": {"values": [0.1, 2049]}}
    (output,) = server.sort(keys=halves).outputs
    assert list(output.floats.values) == np.array([0.1, 2049], np.float16).tolist()
    octets = {"type": "DATA_TYPE_UINT8", "ints": {"values": [200, 100]}}
    (output,) = server.scan(input=octets, op="OPERATOR_SUM").outputs
    assert list(output.uints.values) == [200, 300]


def test_an_array_without_elements_is_empty(server):
    empty = {"type": "DATA_TYPE_INT32"}
    assert value_of(server.reduce(input=empty, op="OPERATOR_PRODUCT").value) == 1
    assert_same(server.sort(keys=empty).outputs[0], np.array([], np.int32))


def test_a_reply_past_its_limit_is_refused(server):
    x = np.ones(MIB, np.uint8)
    request = {"input": inline(x), "op": "OPERATOR_SUM"}
    assert "Stream" in refusal("RESOURCE_EXHAUSTED", server.scan, **request)
    assert "Stream" in refusal("RESOURCE_EXHAUSTED", server.scan, **request, reply_limit=6 * MIB)


def test_reply_limit_allows_a_large_reply(daemon):
    x = np.ones(MIB, np.uint8)
    options = [("grpc.max_receive_message_length", 9 * MIB)]
    with grpc.insecure_channel(daemon.address, options) as channel:
        reply = Server(channel).scan(input=inline(x), op="OPERATOR_SUM", reply_limit=8 * MIB)
    assert_same(reply.outputs[0], np.cumsum(x))


def test_the_largest_default_reply_fits_a_default_stub(server):
    x = np.ones(server.config().limits.default_reply_bytes // 8, np.uint8)
    assert_same(server.scan(input=inline(x), op="OPERATOR_SUM").outputs[0], np.cumsum(x))


def test_a_reply_of_lists_is_refused_before_it_outgrows_a_default_stub(server):
    keys = {"type": "DATA_TYPE_FLOAT16", "ints": {"values": [1] * 600_000}}
    assert "Stream" in refusal("RESOURCE_EXHAUSTED", server.sort, keys=keys)
