"""The Buffers service, and jobs on buffers."""

import numpy as np
import pytest

from conformance.stubs.plain import MIB, chunks, inline, joined, refusal, streamed, to_numpy

X = np.array([5, 3, 8, 1, 7, 2, 6, 4], np.int64)


@pytest.fixture
def handle(server):
    """A 64-byte buffer that holds X."""
    handle = server.create(size=X.nbytes, type="DATA_TYPE_INT64").handle
    server.write(handle=handle, data=X.tobytes())
    yield handle
    assert server.read(handle=handle) == X.tobytes()
    server.delete(handle)


def test_ranges_are_written_and_read_in_any_order(server):
    data = np.random.default_rng(1).bytes(5 * MIB + 3)
    handle = server.create(size=len(data)).handle
    step = MIB + 1
    starts = range(0, len(data), step)
    for start in reversed(starts):
        server.write(handle=handle, offset=start, data=data[start : start + step])
    assert server.read(handle=handle, offset=7, size=3 * MIB) == data[7 : 7 + 3 * MIB]
    assert server.read(handle=handle, offset=3 * MIB) == data[3 * MIB :]
    assert server.read(handle=handle, offset=1, size=0) == b""
    assert "Stream" in refusal("RESOURCE_EXHAUSTED", server.read, handle=handle)
    server.delete(handle)


def test_a_job_takes_a_range_and_leaves_a_new_buffer(server, handle):
    keys = {"buffer": {"handle": handle, "offset": 8, "size": 32}}
    assert to_numpy(server.sort(keys=keys).outputs[0]).tolist() == sorted(X[1:5])
    (output,) = server.sort(keys=keys, destinations=[{"new_buffer": {}}]).outputs
    assert server.read(handle=output.buffer.handle) == np.sort(X[1:5]).tobytes()
    assert server.reduce(input=output, op="OPERATOR_SUM").value.int_value == X[1:5].sum()
    server.delete(output.buffer.handle)


def test_a_stream_copies_into_and_out_of_a_buffer(server):
    x = np.arange(MIB + 1, dtype=np.float64)
    upload = {"copy": {"input": streamed(x), "destination": {"new_buffer": {}}}}
    (reply,) = server.stream({"header": upload}, *chunks(x))
    (array,) = reply.result.outputs
    replies = server.stream({"header": {"copy": {"input": array}}})
    assert np.array_equal(joined(replies, np.float64), x)
    server.delete(array.buffer.handle)


def test_a_listing_describes_buffers_without_their_handles(server):
    made = server.create(size=12, type="DATA_TYPE_FLOAT32", ttl={"seconds": 77})
    (listed,) = [buffer for buffer in server.list() if buffer.number == made.number]
    assert (listed.handle, listed.size, listed.type, listed.ttl.seconds) == ("", 12, made.type, 77)
    assert server.renew(made.handle).number == made.number
    server.delete(made.handle)
    assert made.number not in [buffer.number for buffer in server.list()]
    refusal("NOT_FOUND", server.renew, made.handle)
    refusal("NOT_FOUND", server.sort, keys={"buffer": {"handle": made.handle}})


def test_unwritten_bytes_are_never_seen(server):
    handle = server.create(size=64).handle
    server.write(handle=handle, offset=0, data=bytes(31))
    server.write(handle=handle, offset=32, data=bytes(32))
    assert server.read(handle=handle, offset=32) == bytes(32)
    refusal("FAILED_PRECONDITION", server.read, handle=handle)
    refusal("FAILED_PRECONDITION", server.sort, keys={"buffer": {"handle": handle}})
    server.delete(handle)


def test_a_failed_job_leaves_its_destination_unwritten(server):
    handle = server.create(size=16, type="DATA_TYPE_INT64").handle
    server.write(handle=handle, data=bytes(16))
    job = {"input": inline(np.array([2**63 - 1, 1])), "op": "OPERATOR_SUM"}
    refusal("OUT_OF_RANGE", server.scan, **job, destination={"buffer": {"handle": handle}})
    refusal("FAILED_PRECONDITION", server.read, handle=handle)
    server.delete(handle)


@pytest.mark.parametrize(("offset", "size"), [(2**64 - 8, 16), (8, 2**64 - 8), (56, 16), (72, 0)])
def test_ranges_outside_the_buffer_are_refused(server, handle, offset, size):
    outside = {"handle": handle, "offset": offset, "size": size}
    messages = [
        refusal("INVALID_ARGUMENT", server.read, **outside),
        refusal("INVALID_ARGUMENT", server.sort, keys={"buffer": outside}),
        refusal(
            "INVALID_ARGUMENT", server.sort, keys=inline(X), destinations=[{"buffer": outside}]
        ),
    ]
    if size <= 16:
        write = {"handle": handle, "offset": offset, "data": bytes(size)}
        messages.append(refusal("INVALID_ARGUMENT", server.write, **write))
    for message in messages:
        assert "offset" in message and str(offset) in message


def test_ranges_that_do_not_suit_the_job_are_refused(server, handle):
    def part(offset, size):
        return {"buffer": {"handle": handle, "offset": offset, "size": size}}

    for request, word in [
        ({"keys": part(4, 8)}, "offset"),
        ({"keys": part(0, 12)}, "size"),
        ({"keys": part(0, 32), "destinations": [part(32, 24)]}, "destination"),
    ]:
        assert word in refusal("INVALID_ARGUMENT", server.sort, **request)


def test_a_destination_may_not_overlap_its_own_input(server, handle):
    """ABORTED would invite a retry, and none could succeed."""
    keys, destination = ({"buffer": {"handle": handle, "offset": at, "size": 32}} for at in (0, 24))
    message = refusal("INVALID_ARGUMENT", server.sort, keys=keys, destinations=[destination])
    assert "destinations[0]" in message and "overlap" in message


def test_a_handle_must_be_this_servers(server, handle):
    instance, number, secret = handle.split("-")
    foreign = f"{'0' * len(instance)}-{number}-{secret}"
    refusal("FAILED_PRECONDITION", server.read, handle=foreign)
    refusal("NOT_FOUND", server.read, handle=f"{instance}-{number}-{'0' * len(secret)}")
    assert "handle" in refusal("INVALID_ARGUMENT", server.read, handle="nonsense")


def test_bad_buffers_are_not_created(server):
    before = len(server.list())
    assert "size" in refusal("INVALID_ARGUMENT", server.create, size=7, type="DATA_TYPE_INT32")
    assert "99" in refusal("INVALID_ARGUMENT", server.create, size=8, type=99)
    assert "ttl" in refusal("INVALID_ARGUMENT", server.create, size=8, ttl={"seconds": -1})
    for size in (2**50, 2**64 - 1):
        refusal("RESOURCE_EXHAUSTED", server.create, size=size)
    assert len(server.list()) == before
