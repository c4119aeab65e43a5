"""Arrays that stay on the server: jobs on them, slices, and how long they live."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuprim
from support.waiting import eventually

X = np.random.default_rng(0).integers(-99, 99, 600, np.int32)


def listed(gpu, handle):
    return [info for info in gpu.buffers() if info.number == int(handle.split("-")[1])]


def test_results_stay_on_the_server(gpu, ran):
    result = gpu.scan(gpu.sort(gpu.upload(X)))
    ran("buffer")
    assert isinstance(result, gpuprim.ServerArray)
    assert (result.dtype, result.shape, len(result), result.nbytes) == (np.int64, (600,), 600, 4800)
    assert_array_equal(result.numpy(), np.sort(X).cumsum(), strict=True)
    assert gpu.reduce(result, "min") == np.sort(X).cumsum().min()
    ran("buffer")


def test_one_input_on_the_server_keeps_both_outputs_there(gpu):
    keys, values = gpu.sort_by_key(X, gpu.upload(np.arange(600)))
    assert_array_equal(keys.numpy(), np.sort(X))
    assert_array_equal(values.numpy(), np.argsort(X, kind="stable"))


@pytest.mark.parametrize("shape", [(600,), (20, 10, 3)])
@pytest.mark.parametrize("index", [0, -1, np.s_[3:7], np.s_[-5:], np.s_[9:2], np.s_[2:9999]])
def test_indexing_is_numpys(gpu, shape, index):
    x = X.reshape(shape)
    assert_array_equal(np.asarray(gpu.upload(x)[1:][index]), x[1:][index], strict=True)


def test_what_cannot_be_done_is_refused(gpu, refused):
    array = gpu.upload(X.reshape(200, 3))
    for index in (np.s_[::2], np.s_[0, 1], [0], True):
        with refused(r"numpy\(\)"):
            array[index]
    with pytest.raises(IndexError):
        array[200]
    with pytest.raises(TypeError, match="attach"):
        pickle.dumps(array)


def test_free_deletes_at_once(gpu, backend, refused):
    array = gpu.upload(X)
    (info,) = listed(gpu, array.handle)
    assert (info.nbytes, info.dtype) == (X.nbytes, X.dtype)
    assert info.device.startswith(backend)
    array.free()
    assert not listed(gpu, array.handle)
    with refused(code="NOT_FOUND"):
        array.numpy()


def test_the_last_slice_to_go_deletes_the_array(gpu):
    part = gpu.upload(X)[10:20]
    assert gpu.reduce(part) == X[10:20].sum()
    handle = part.handle
    del part
    eventually(lambda: not listed(gpu, handle), 60)


def test_a_kept_array_outlives_its_process(gpu, run_python, refused):
    handle = run_python("""
        import gpuprim, numpy
        print(gpuprim.connect().upload(numpy.array([3, 1], "m8[s]")).keep().handle, end="")
    """)
    assert_array_equal(gpu.attach(handle).numpy(), np.array([3, 1]), strict=True)
    assert gpu.reduce(gpu.attach(handle, dtype="m8[s]"), "min") == np.timedelta64(1, "s")
    with refused("holds int64"):
        gpu.attach(handle, dtype=float)
    gpu.attach(handle).free()
    with refused(code="NOT_FOUND"):
        gpu.attach(handle)


def test_buffer_ttl_reaches_the_server(gpu, daemon):
    with gpuprim.connect(daemon.address, buffer_ttl=77) as client:
        array = client.upload(X)
        assert [info.ttl_seconds for info in listed(gpu, array.handle)] == [77]
