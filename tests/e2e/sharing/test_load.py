"""Shares, queues, overload, stalls and retries."""

import concurrent.futures
import queue
import socket
import struct

import grpc
import numpy as np
import pytest

from support.session import Session
from support.sharing import MIB, OpenSort, Plain, array, failure, keys
from support.stubs import buffers_pb2, compute_pb2
from support.waiting import eventually


def hold_memory(daemon, name=None):
    """A sort that takes over half of 16 MiB."""
    sort = OpenSort(Plain(daemon.address, name), 4 * MIB)
    eventually(lambda: daemon.total("device_memory_used") > 8 * MIB)
    return sort


def sort_request(size):
    return compute_pb2.SortRequest(keys=array(keys(size)), reply_limit=size)


def test_one_caller_cannot_take_all_the_memory(start, backend, tokens, connect, refused):
    daemon = start("--token-file", tokens, "--device-memory", "16MiB", backend=backend)
    alice = connect(daemon, "alice")
    assert alice.config()["limits"]["caller_share_percent"] == 75
    with refused("--caller-share", "RESOURCE_EXHAUSTED"):
        alice.upload(keys(13 * MIB))
    held = alice.upload(keys(12 * MIB))
    with refused("your buffers hold", "RESOURCE_EXHAUSTED"):
        alice.upload([1])
    assert np.array_equal(connect(daemon, "bob").sort(keys(MIB)), np.sort(keys(MIB)))
    assert len(held) == 3 * MIB


def test_one_callers_backlog_holds_up_no_other(start, tokens, connect):
    daemon = start("--token-file", tokens, "--device-memory", "16MiB", "--max-queued-jobs", 4)
    holder = hold_memory(daemon, "alice")
    alice = Plain(daemon.address, "alice")
    backlog = [alice.compute.Sort.future(sort_request(3 * MIB)) for _ in range(3)]
    eventually(lambda: daemon.total("gpuprim_jobs_queued") == 3)

    error = failure(alice.compute.Sort, sort_request(3 * MIB))
    trailers = dict(error.trailing_metadata())
    assert (error.code(), trailers["gpuprim-reason"]) == (
        grpc.StatusCode.RESOURCE_EXHAUSTED,
        "QUEUE_FULL",
    )
    assert 10 <= int(trailers["grpc-retry-pushback-ms"]) <= 2000
    bob = connect(daemon, "bob", retry_time=0)
    assert np.array_equal(bob.sort(keys(MIB)), np.sort(keys(MIB)))
    holder.finish()
    for job in backlog:
        assert job.result().outputs[0].data == np.sort(keys(3 * MIB)).tobytes()


def test_expired_and_cancelled_jobs_do_not_run(start, connect, refused):
    daemon = start("--device-memory", "16MiB")
    holder = hold_memory(daemon)
    plain = Plain(daemon.address)
    cancelled = plain.compute.Sort.future(sort_request(3 * MIB + MIB // 2))
    eventually(lambda: daemon.total("gpuprim_jobs_queued") == 1)
    expired = failure(plain.compute.Sort, sort_request(4096), timeout=0.5)
    assert expired.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    with refused(code="DEADLINE_EXCEEDED"):
        connect(daemon).sort(keys(4096), timeout=0.5)
    late = Session(daemon.address).run({"sort": sort_request(16)}, timeout_seconds=1e-9)
    assert "before the job could start" in late.message
    eventually(lambda: daemon.total("gpuprim_jobs_queued") == 1)
    cancelled.cancel()
    eventually(lambda: daemon.total("gpuprim_jobs_queued") == 0)
    holder.finish()
    assert daemon.total("gpuprim_jobs_total", '"OK"') == 1
    assert daemon.total("gpuprim_jobs_total", "DEADLINE_EXCEEDED") >= 1


@pytest.mark.parametrize("transport", ["unary", "striped", "shared_memory"])
def test_the_client_retries_a_full_queue(start, connect, refused, transport):
    daemon = start("--device-memory", "16MiB", "--max-queued-jobs", 0)
    holder = hold_memory(daemon)
    x = keys(4 * MIB)
    with refused("try again in", "RESOURCE_EXHAUSTED"):
        connect(daemon, retry_time=0.1)._via(transport).sort(x)
    refusals = daemon.total("gpuprim_jobs_total", "RESOURCE_EXHAUSTED")
    assert 1 <= refusals <= 4
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(connect(daemon, retry_time=60)._via(transport).sort, x)
        eventually(lambda: daemon.total("gpuprim_jobs_total", "RESOURCE_EX") >= refusals + 2)
        holder.finish()
        assert np.array_equal(job.result(), np.sort(x))


def test_what_cannot_succeed_is_not_retried(start, connect, refused):
    daemon = start("--device-memory", "1MiB", "--host-memory", "1MiB")
    with refused("--device-memory", "RESOURCE_EXHAUSTED"):
        connect(daemon).sort(keys(4 * MIB))
    assert daemon.total("gpuprim_jobs_total") == 1


def test_a_stream_with_no_header_is_ended(start):
    nothing = queue.SimpleQueue()
    call = Plain(start("--stall-timeout", 0.2).address).compute.Stream(iter(nothing.get, None))
    assert failure(list, call).code() in (
        grpc.StatusCode.DEADLINE_EXCEEDED,
        grpc.StatusCode.CANCELLED,
    )
    nothing.put(None)


def send_and_never_read(address, method, messages):
    """An HTTP/2 call whose window for the reply is 0 bytes."""

    def frame(kind, flags, stream, payload):
        return (
            struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload
        )

    headers = {":method": "POST", ":scheme": "http", ":path": f"/gpuprim.v1.{method}"}
    headers |= {":authority": "x", "content-type": "application/grpc", "te": "trailers"}
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    body = b"".join(struct.pack(">BI", 0, m.ByteSize()) + m.SerializeToString() for m in messages)
    host, port = address.split(":")
    connection = socket.create_connection((host, int(port)))
    connection.sendall(
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, struct.pack(">HI", 4, 0))
    )
    connection.sendall(frame(4, 1, 0, b"") + frame(1, 4, 1, block) + frame(0, 1, 1, body))
    return connection


@pytest.mark.parametrize("threshold", ["0", "64KiB"])
def test_a_reply_that_is_never_read_is_dropped(start, threshold):
    daemon = start("--stall-timeout", 2, "--host-threshold", threshold)
    sort = compute_pb2.SortRequest(keys=array(keys(12_000)), indices=True)
    with send_and_never_read(daemon.address, "Compute/Sort", [sort]):
        eventually(lambda: daemon.total("gpuprim_jobs_total", '"OK"') == 1)
        assert daemon.total("host_memory_used") == 24_000
        eventually(daemon.is_idle, 15)


def test_a_last_chunk_that_is_never_read_ends_its_stream(start):
    daemon = start("--stall-timeout", 1)
    header = compute_pb2.StreamRequest(header={"sort": sort_request(4096)})
    with send_and_never_read(daemon.address, "Compute/Stream", [header]) as connection:
        connection.settimeout(15)
        frames, reset_stream = connection.makefile("rb"), 3
        while (head := frames.read(9))[3] != reset_stream:
            frames.read(int.from_bytes(head[:3]))
    assert daemon.total("gpuprim_jobs_total", '"OK"') == 1


def test_listings_that_are_never_read_are_bounded_and_then_dropped(start):
    daemon = start("--stall-timeout", 3, "--host-memory", "1MiB")
    buffers, request = Plain(daemon.address).buffers, buffers_pb2.ListBuffersRequest()
    for _ in range(1000):
        buffers.Create(buffers_pb2.CreateBufferRequest(size=1))
    unread = [send_and_never_read(daemon.address, "Buffers/List", [request]) for _ in range(4)]
    eventually(lambda: "wait for their clients" in daemon.log())
    eventually(lambda: buffers.List.future(request).exception() is None, 15)
    for connection in unread:
        connection.close()


def test_headers_that_wait_for_their_stripes_are_bounded(start, tokens, connect):
    daemon = start("--token-file", tokens, "--host-memory", "16MiB")
    bob = connect(daemon, "bob", retry_time=0, shared_memory=False)
    stripe = {"count": 2, "instance": bob.config()["instance"]}
    sort = {"keys": {"ints": {"values": [0] * (MIB // 2)}}}  # 4 MiB once decoded.
    headers = [{"sort": sort, "stripe": stripe | {"job": bytes([i]) * 16}} for i in range(2)]
    alice = Plain(daemon.address, "alice").compute
    calls = [alice.Stream(iter([compute_pb2.StreamRequest(header=one)])) for one in headers]
    eventually(lambda: any(call.done() for call in calls))
    (error,) = [call for call in calls if call.done()]
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert np.array_equal(bob._via("striped", 8192).sort(keys(MIB)), np.sort(keys(MIB)))


@pytest.mark.parametrize("method", ["Run", "Stream"])
def test_a_request_of_countless_fields_is_refused_unparsed(start, method):
    daemon = start()
    request = b"\x12\x02\x12\x00" * MIB  # Steps, each an empty scan: 250 MiB once parsed.
    if method == "Stream":  # In a header, as its `run`.
        request = b"\x0a\x85\x80\x80\x02\x42\x80\x80\x80\x02" + request
    call = Plain(daemon.address).channel.unary_unary(f"/gpuprim.v1.Compute/{method}")
    for sent, words in ((request, "more than 262144 fields"), (b"\x0a\x05", "not a well-formed")):
        error = failure(call, sent, timeout=60)
        assert error.code() == grpc.StatusCode.INVALID_ARGUMENT and words in error.details()


def test_every_limit_is_in_the_config_and_the_docs(start, connect, pytestconfig):
    limits = connect(start("--host-threshold", "1KiB")).config()["limits"]
    page = (pytestconfig.rootpath / "docs/daemon.md").read_text()
    for name, value in limits.items():
        assert "_used_" in name or (value > 0 and f"`{name}`" in page), name
