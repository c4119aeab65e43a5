"""Compute.Stream as a plain stub uses it."""

import queue
import threading

import grpc
import numpy as np
import pytest

from conformance.stubs.plain import MIB, TIMEOUT, Server, chunks, inline, joined, refusal, streamed
from support.daemon import Daemon

WRAPPING_SUM = {
    "op": "OPERATOR_SUM",
    "result_type": "DATA_TYPE_UINT32",
    "overflow": "OVERFLOW_WRAP",
}


def random_words(length):
    return np.random.default_rng(1).integers(0, 2**32, length, np.uint32)


@pytest.mark.parametrize("length", [3, 2500])
def test_chunks_may_cut_elements(server, length):
    x = np.arange(1, length + 1, dtype=np.float64)
    header = {"reduce": {"input": streamed(x), "op": "OPERATOR_SUM"}, "block_length": 1024}
    (reply,) = server.stream({"header": header}, *chunks(x, 5))
    assert reply.result.value.float_value == x.sum()


def test_a_sort_past_4_mib_fits_a_default_stub(server):
    x = np.random.default_rng(1).standard_normal(1_048_577, np.float32)
    replies = server.stream({"header": {"sort": {"keys": streamed(x)}}}, *chunks(x))
    assert np.array_equal(joined(replies, np.float32), np.sort(x))
    assert [r.WhichOneof("message") for r in replies] == ["chunk"] * (len(replies) - 1) + ["result"]
    assert max(len(r.chunk.data) for r in replies) <= 2 * MIB


@pytest.mark.parametrize("arrangement", ["keys first", "values first", "alternating"])
def test_two_inputs_come_in_any_order(server, arrangement):
    keys, values = random_words(700_000), np.arange(700_000, dtype=np.int32)
    first, second = list(chunks(keys, 99_999)), list(chunks(values, 99_999, array=1))
    messages = {
        "keys first": first + second,
        "values first": second + first,
        "alternating": [chunk for pair in zip(first, second, strict=True) for chunk in pair],
    }[arrangement]
    header = {"sort": {"keys": streamed(keys), "values": streamed(values)}}
    replies = server.stream({"header": header}, *messages)
    assert np.array_equal(joined(replies, np.uint32), np.sort(keys))
    assert np.array_equal(joined(replies, np.int32, array=1), np.argsort(keys, kind="stable"))


def test_a_header_may_hold_the_input(server):
    x = np.ones(MIB, np.uint8)
    replies = server.stream({"header": {"scan": {"input": inline(x), "op": "OPERATOR_SUM"}}})
    assert np.array_equal(joined(replies, np.uint64), np.cumsum(x))


def test_256_mib_can_be_sent_before_anything_is_read(server):
    x = random_words(64 * MIB)
    sent = threading.Event()

    def messages():
        yield {"header": {"scan": {"input": streamed(x), **WRAPPING_SUM}}}
        yield from chunks(x)
        sent.set()

    call = server.open_stream(messages())
    assert sent.wait(TIMEOUT)
    assert np.array_equal(joined(call, np.uint32), np.cumsum(x, dtype=np.uint32))


def test_an_interleaved_scan_answers_each_block_before_the_next_is_sent(server):
    block = 1 << 16
    x = random_words(5 * block + 3)
    expected = np.cumsum(x, dtype=np.uint32).tobytes()
    outbox = queue.SimpleQueue()
    scan = {"input": streamed(x), **WRAPPING_SUM}
    outbox.put({"header": {"scan": scan, "interleave": True, "block_length": block}})
    call = server.open_stream(iter(outbox.get, None))
    sent, received = 0, b""
    try:
        for message in chunks(x, block * x.itemsize):
            outbox.put(message)
            sent += len(message["chunk"]["data"])
            while len(received) < sent < x.nbytes:
                received += next(call).chunk.data
    finally:
        outbox.put(None)
    assert received + joined(call, np.uint8).tobytes() == expected


def test_reduce_and_interleaved_scan_outgrow_the_device(backend):
    x = random_words(24 * MIB)
    with (
        Daemon(backend, "--device-memory", "64MiB") as daemon,
        grpc.insecure_channel(daemon.address) as channel,
    ):
        server = Server(channel)
        job = {"input": streamed(x), **WRAPPING_SUM}
        (reply,) = server.stream({"header": {"reduce": job}}, *chunks(x))
        replies = server.stream({"header": {"scan": job, "interleave": True}}, *chunks(x))
    assert reply.result.value.uint_value == x.sum(dtype=np.uint32)
    assert np.array_equal(joined(replies, np.uint32), np.cumsum(x, dtype=np.uint32))


def test_stripes_carry_every_other_block(server):
    x = random_words(4 * 1024 + 7)
    blocks = list(chunks(x, 1024 * x.itemsize))
    stripe = {"job": b"sixteen or more bytes", "count": 2, "instance": server.config().instance}
    header = {"sort": {"keys": streamed(x)}, "block_length": 1024, "stripe": stripe}
    odd = server.open_stream([{"header": {"stripe": {**stripe, "index": 1}}}, *blocks[1::2]])
    even = server.open_stream([{"header": header}, *blocks[::2]])
    is_even = np.arange(len(x)) // 1024 % 2 == 0
    assert np.array_equal(joined(even, np.uint32), np.sort(x)[is_even])
    assert np.array_equal(joined(odd, np.uint32), np.sort(x)[~is_even])


def test_a_stripe_that_is_cut_off_is_not_taken_for_a_short_one(server):
    x = random_words(2048)
    block = next(iter(chunks(x, 1024 * x.itemsize)))
    scan = {"input": streamed(x), **WRAPPING_SUM}
    for attempt in range(200):
        stripe = {"job": b"%16d" % attempt, "count": 2, "instance": server.config().instance}
        header = {"scan": scan, "interleave": True, "block_length": 1024, "stripe": stripe}
        outbox = queue.SimpleQueue()
        outbox.put({"header": {"stripe": {**stripe, "index": 1}}})
        silent = server.open_stream(iter(outbox.get, None))
        whole = server.open_stream([{"header": header}, block])
        next(whole)  # The job is running.
        silent.cancel()
        outbox.put(None)
        refusal("CANCELLED", list, whole)


@pytest.mark.parametrize("job", ["sort", "scan"])
@pytest.mark.parametrize(
    ("length", "word"), [(2**44, "memory"), (2**61 + 3, str(2**61 + 3))], ids=["large", "wrapping"]
)
def test_a_job_that_can_never_fit_is_refused_from_its_header(server, job, length, word):
    array = {"type": "DATA_TYPE_UINT64", "streamed_length": length}
    fields = {"keys": array} if job == "sort" else {"input": array, "op": "OPERATOR_SUM"}
    outbox = queue.SimpleQueue()
    outbox.put({"header": {job: fields}})
    try:
        message = refusal("RESOURCE_EXHAUSTED", list, server.open_stream(iter(outbox.get, None)))
    finally:
        outbox.put(None)
    assert word in message
    server.assert_right()
