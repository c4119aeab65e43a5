"""What the package takes, what it takes uncopied, and what it refuses."""

import array
import ctypes
import datetime
import decimal

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuprim._inputs import to_numpy

X = np.array([5, -3, 8, 0, 2, -3], np.int32)
HALVES = X.astype(ml_dtypes.bfloat16)
TIMES = X.astype("M8[s]")
ZONED = pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
UNALIGNED = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1)


class Tensor:
    """Offers DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class BFloat16Tensor(Tensor):
    def __dlpack__(self, **options):
        capsule = self.array.view(np.uint16).__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4  # DLTensor.dtype.code = kDLBfloat
        return capsule


class ColumnWithNulls:
    """Behaves as a Polars series does."""

    def null_count(self):
        return 1

    def __array__(self, dtype=None, copy=None):
        return np.array([1, np.nan])


# Each input, and the array that it must be read as.
UNCOPIED = {
    "numpy": (X, X),
    "unaligned and read-only": (UNALIGNED, UNALIGNED),
    "subclass": (X.view(np.recarray), X),
    "memoryview": (memoryview(X), X),
    "series": (pd.Series(X, copy=False), X),
    "index": (pd.Index(X, copy=False), X),
    "nullable": (pd.Series(pd.arrays.IntegerArray(X, np.zeros(len(X), bool)), copy=False), X),
    "arrow-backed": (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(X))), X),
    "arrow slice": (pa.array(X)[2:], X[2:]),
    "one chunk": (pa.chunked_array([pa.array(X)]), X),
    "dlpack": (Tensor(X), X),
    "pinned dlpack": (Tensor(X, device=3), X),
    "bfloat16 dlpack": (BFloat16Tensor(HALVES), HALVES),
}
CONVERTED = {
    "strided": (X[::-2], X[::-2]),
    "broadcast": (np.broadcast_to(X, (2, 6)), np.stack([X, X])),
    "byte-swapped": (X.astype(">i4"), X),
    "byte-swapped times": (TIMES.astype(">M8[s]"), TIMES),
    "byte-swapped bfloat16": (
        HALVES.view("u2").byteswap().view(HALVES.dtype.newbyteorder()),
        HALVES,
    ),
    "long long": (X.astype(np.longlong), X.astype(np.int64)),
    "array.array": (array.array("i", X), X),
    "bytearray": (bytearray([3, 1]), np.array([3, 1], np.uint8)),
    "range": (range(3), np.arange(3)),
    "empty list": ([], np.zeros(0)),
    "mixed list": ([1, 2.5, True, 2**60], np.array([1, 2.5, 1, 2.0**60])),
    "large integers": ([[2**64 - 1], [1]], np.array([[2**64 - 1], [1]], np.uint64)),
    "mixed integers": ((np.uint64(2**53 + 1), -1), np.array([2**53 + 1, -1])),
    "list of times": (list(TIMES), TIMES),
    "times in two units": ([TIMES[0].astype("M8[ms]"), *TIMES[1:]], TIMES.astype("M8[ms]")),
    "series with NaN": (pd.Series([1.0, None]), np.array([1, np.nan])),
    "nullable bools": (pd.array([True, False]), np.array([True, False])),
    "nullable index": (pd.Index([2**53 + 1], dtype="Int64"), np.array([2**53 + 1])),
    "zoned series": (ZONED, TIMES),
    "zoned index with NaT": (
        pd.DatetimeIndex(ZONED).insert(6, pd.NaT),
        np.append(TIMES, TIMES.dtype.type("NaT", "s")),
    ),
    "zoned arrow": (pa.array(ZONED), TIMES),
    "arrow dates": (pa.array(X).cast(pa.date32()), X.astype("M8[D]")),
    "arrow durations": (pa.array(TIMES - TIMES[3]), X.astype("m8[s]")),
    "arrow bools": (pa.array(X > 0)[1:], X[1:] > 0),
    "chunks": (pa.chunked_array([X[:2], X[2:]]), X),
    "no chunks": (pa.chunked_array([], pa.int32()), X[:0]),
    "strided bfloat16 dlpack": (BFloat16Tensor(HALVES.reshape(2, 3).T), HALVES.reshape(2, 3).T),
}
ACCEPTED = UNCOPIED | CONVERTED

# Each input, and the advice that its refusal must give.
REFUSED = {
    "masked": (np.ma.masked_less(X, 0), "compressed"),
    "list of masked": ([np.ma.masked_less(X, 0)], "MaskedConstant|MaskedArray"),
    "strings": (np.array(["1"]), "numpy.unique"),
    "variable strings": (np.array(["1"], "T"), "numpy.unique"),
    "list of strings": ([1, "2"], "numpy.unique"),
    "bytes": (b"1234", "frombuffer"),
    "complex": (X * 1j, "imaginary"),
    "long double": (X.astype(np.longdouble), "convert to one of"),
    "records": (np.zeros(2, [("a", "i4")]), "one field"),
    "objects": (X.astype(object), "Python objects"),
    "generator": ((i for i in X), "Python objects"),
    "list with None": ([1, None], "drop or replace"),
    "list of dates": ([datetime.date(2020, 1, 1)], "NumPy array"),
    "ragged list": ([[1], [2, 3]], "does not make an array"),
    "too large": ([2**64], "to round"),
    "too wide": ([2**63, -1], "to round"),
    "rounded beside a float": ([2**53 + 1, 0.5], "to round"),
    "times that no unit holds": ([np.datetime64("3000"), np.datetime64(1, "ns")], "one unit"),
    "dates with durations": ([np.datetime64("2020"), np.timedelta64(1, "D")], "one kind"),
    "nullable": (pd.Series([1, None], dtype="Int64"), "fillna"),
    "arrow-backed nulls": (pd.Series([1, None], dtype="int64[pyarrow]"), "fillna"),
    "pandas strings": (pd.Series(["1"], dtype="string"), "numpy.unique"),
    "categorical": (pd.Series(X, dtype="category"), "codes"),
    "periods": (pd.period_range("2020", periods=2, freq="D"), "convert to one of"),
    "data frame": (pd.DataFrame({"a": X}), "one of its columns"),
    "arrow nulls": (pa.chunked_array([[1], [None, 2]]), "drop_null"),
    "arrow strings": (pa.array(["1"]), "numpy.unique"),
    "arrow string views": (pa.array(["1"], pa.string_view()), "numpy.unique"),
    "arrow decimals": (pa.array([decimal.Decimal(1)]), "convert to one of"),
    "dictionary": (pa.array(X).dictionary_encode(), "indices"),
    "arrow table": (pa.table({"a": X}), "one of its columns"),
    "another library's nulls": (ColumnWithNulls(), "drop_null"),
    "GPU tensor": (Tensor(X, device=2), r"cpu\(\)"),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_input_arrives_as_it_is(gpu, name):
    given, expected = ACCEPTED[name]
    assert_array_equal(gpu.upload(given).numpy(), expected, strict=True)


@pytest.mark.parametrize("name", UNCOPIED)
def test_input_is_not_copied(name):
    given, expected = UNCOPIED[name]
    assert np.shares_memory(to_numpy(given), expected)


@pytest.mark.parametrize("name", REFUSED)
def test_input_is_refused_with_advice(gpu, refused, name):
    given, advice = REFUSED[name]
    with refused(advice):
        gpu.reduce(given, "max")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensor(gpu, ran, dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X.tolist(), dtype=getattr(torch, dtype), requires_grad=True)
    assert_array_equal(gpu.sort(tensor), np.sort(X).astype(dtype), strict=True)
    ran("unary")
    assert gpu.reduce(tensor[::2]) == X[::2].sum()
    assert to_numpy(tensor).ctypes.data == tensor.data_ptr()


def test_unusual_torch_tensors(gpu, refused):
    torch = pytest.importorskip("torch")
    assert gpu.reduce(torch.tensor([1j, 2j]).conj().imag) == -3
    for tensor in (torch.ones(2).to_sparse(), torch.ones(2, device="meta"), torch.tensor([1j])):
        with refused():
            gpu.reduce(tensor)


def test_torch_tensors_and_cuda(gpu, refused):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    assert gpu.reduce(torch.ones(3).pin_memory()) == 3
    with refused(r"cpu\(\)"):
        gpu.reduce(torch.ones(3, device="cuda"))
