"""Arrays that no device has room for give the bits that a roomy device does."""

import numpy as np
import pytest

import gpuprim
from conformance.steps.oracle import same
from conformance.steps.samples import TYPES, any_bits, summable, tied
from support.daemon import Daemon
from support.sharing import MIB, OpenSort, Plain, array, keys
from support.stubs import compute_pb2
from support.waiting import eventually

LIMIT = 4 * MIB


@pytest.fixture(scope="module", params=["0", "0,0"])
def small(request, backend):
    flags = ["--device-memory", LIMIT, "--devices", request.param]
    with Daemon(backend, *flags, watched=True) as daemon:
        yield daemon
        eventually(daemon.is_idle)


@pytest.fixture
def tight(small, connect):
    return connect(small)


@pytest.fixture
def roomy(daemon, connect):
    return connect(daemon)


def everywhere(gpu):
    return "+".join(device["id"] for device in gpu.config()["devices"])


def check_sorts(tight, roomy, x, values, descending):
    staged = everywhere(tight) + "+host"
    for job, inputs in (("sort", [x]), ("argsort", [x]), ("sort_by_key", [x, values])):
        expected = getattr(roomy, job)(*inputs, descending=descending)
        same(getattr(tight, job)(*inputs, descending=descending), expected, job)
        assert gpuprim.last_job().device == staged


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("dtype", [*TYPES, "M8[ns]"])
def test_every_type(tight, roomy, dtype):
    rng = np.random.default_rng(1)
    length = 2 * MIB // tied(rng, dtype, 1).itemsize + 12_345
    x = np.where(rng.random(length) < 0.5, tied(rng, dtype, length), any_bits(rng, dtype, length))
    values = any_bits(rng, "uint16" if x.itemsize > 2 else "float64", length)
    check_sorts(tight, roomy, x, values, descending=len(str(dtype)) % 2 == 0)


@pytest.mark.parametrize("transport", ["unary", "stream", "striped", "shared_memory"])
def test_every_order_and_transport(tight, roomy, transport):
    steps = np.arange(3 << 19, dtype=np.float32)
    zeros = np.where(steps % 3 == 0, -0.0, 0.0).astype(np.float32)
    for x in (steps, steps[::-1], zeros, steps % 2, np.where(steps == 9, 0, np.nan * steps)):
        check_sorts(tight._via(transport), roomy, x, steps, descending=False)
        assert gpuprim.last_job().transport == transport


@pytest.mark.parametrize("transport", ["striped", "shared_memory"])
def test_folds_use_every_device(tight, roomy, transport):
    x = summable(np.random.default_rng(1), "float32", 3 * LIMIT + 77)
    for job, op in (("reduce", "sum"), ("reduce", "argmin"), ("scan", "sum"), ("scan", "max")):
        expected = getattr(roomy, job)(x, op)
        same(getattr(tight._via(transport), job)(x, op), expected, op)
        job = gpuprim.last_job()
        assert (job.device, job.transport) == (everywhere(tight), transport)


def test_a_plain_stream_that_reads_only_after_it_has_sent(small, tight):
    OpenSort(Plain(small.address), 5 * LIMIT).finish()
    x = keys(2 * LIMIT + 4)
    scan = {"input": array(streamed_length=len(x)), "op": "OPERATOR_SUM", "exclusive": True}
    chunks = [{"chunk": {"data": part.tobytes()}} for part in np.array_split(x, 9)]
    messages = [compute_pb2.StreamRequest(**one) for one in [{"header": {"scan": scan}}, *chunks]]
    replies = list(Plain(small.address).compute.Stream(iter(messages)))
    prefixes = np.frombuffer(b"".join(reply.chunk.data for reply in replies), np.uint64)
    same(prefixes, np.cumsum(x, dtype=np.uint64) - x, "scan")
    assert replies[-1].result.info.device == everywhere(tight) + "+host"


def test_a_buffer_with_no_room_for_scratch_beside_it(tight):
    x = keys(LIMIT * 7 // 16)
    ordered = tight.sort(tight.upload(x))
    assert gpuprim.last_job().device.endswith("+host")
    same(ordered.numpy(), np.sort(x), "sort")


def test_a_job_whose_buffers_lie_on_two_devices(start, backend, connect):
    gpu = connect(start("--devices", "0,0", backend=backend))
    x, y = keys(3 * MIB, 1), keys(3 * MIB, 2)
    stored = gpu.upload(x), gpu.upload(y)
    assert len({buffer.device for buffer in gpu.buffers()}) == 2
    same(gpu.sort_by_key(*stored)[1].numpy(), y[np.argsort(x, kind="stable")], "sort_by_key")
    same(gpu.map("x ^ y", x=stored[0], y=stored[1]).numpy(), x ^ y, "map")


def test_what_the_host_cannot_hold_either_is_refused(start, connect, refused):
    daemon = start("--device-memory", LIMIT, "--host-memory", 2 * LIMIT)
    with refused("--device-memory.*--host-memory", "RESOURCE_EXHAUSTED"):
        connect(daemon).sort(keys(2 * LIMIT))
