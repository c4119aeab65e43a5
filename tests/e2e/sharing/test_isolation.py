"""What one caller makes does not exist for another."""

import os
import subprocess

import grpc
import pytest

from support.session import Session
from support.sharing import MIB, OpenSort, Plain, array, failure, keys, token_of
from support.stubs import buffers_pb2, compute_pb2, info_pb2
from support.waiting import eventually


def uses_of(plain, handle):
    there = {"handle": handle}
    small = array(keys(16))
    return [
        (plain.buffers.Renew, buffers_pb2.BufferRequest(**there)),
        (plain.buffers.Read, buffers_pb2.ReadBufferRequest(range=there)),
        (plain.buffers.Write, buffers_pb2.WriteBufferRequest(**there, data=b"x")),
        (plain.compute.Sort, compute_pb2.SortRequest(keys=array(buffer=there))),
        (plain.compute.Sort, compute_pb2.SortRequest(keys=small, destinations=[{"buffer": there}])),
        (plain.buffers.Delete, buffers_pb2.BufferRequest(**there)),
    ]


def errors(plain, handle):
    found = [failure(*use, metadata=[("x-request-id", "same")]) for use in uses_of(plain, handle)]
    return [(error.code(), error.details(), error.trailing_metadata()) for error in found]


def test_anothers_buffer_is_as_if_deleted(start, backend, tokens, connect):
    daemon = start("--token-file", tokens, backend=backend)
    alice, bob = connect(daemon, "alice"), Plain(daemon.address, "bob")
    held = alice.upload(keys(16))
    handle = held.handle
    while_it_exists = errors(bob, handle)
    assert {code for code, *_ in while_it_exists} == {grpc.StatusCode.NOT_FOUND}
    job = {"sort": {"keys": array(buffer={"handle": handle})}}
    assert Session(daemon.address, "bob").run(job).reason == "STALE_HANDLE"
    assert connect(daemon, "bob").buffers() == []

    again = connect(daemon, "alice")
    assert [buffer.handle for buffer in again.buffers()] == [handle]
    assert list(again.attach(handle).numpy()) == list(keys(16))
    command = ["gpuprim", "buffers", "--server", daemon.address, "--token", token_of("alice")]
    assert subprocess.check_output(command, text=True).split()[-1] == handle
    held.free()
    assert errors(bob, handle) == while_it_exists


def test_the_anonymous_listing_shows_no_handles(start, connect):
    daemon = start()
    held = connect(daemon).upload([1])
    assert [buffer.handle for buffer in connect(daemon).buffers()] == [None]
    assert connect(daemon).attach(held.handle).numpy() == [1]


def test_anothers_region_does_not_exist(start, tokens):
    daemon = start("--token-file", tokens)
    alice, bob = Session(daemon.address, "alice"), Session(daemon.address, "bob")
    made, (file,) = alice.create(4096)
    there = {"region": made.region, "size": 16}
    for sort in (
        {"keys": array(shared=there)},
        {"keys": array(keys(16)), "destinations": [{"shared": there}]},
    ):
        bob.send(release=made.region)
        assert bob.run({"sort": sort}).reason == "UNKNOWN_REGION"
        error = failure(Plain(daemon.address, "bob").compute.Sort, compute_pb2.SortRequest(**sort))
        assert error.code() == grpc.StatusCode.NOT_FOUND
        assert alice.run({"sort": sort}).code == 0

    def chunk_of_it():
        header = {"reduce": {"input": array(streamed_length=4), "op": "OPERATOR_SUM"}}
        messages = [{"header": header}, {"chunk": {"shared": there}}]
        stream = Plain(daemon.address, "bob").compute.Stream
        list(stream(compute_pb2.StreamRequest(**message) for message in messages))

    assert failure(chunk_of_it).code() == grpc.StatusCode.NOT_FOUND
    os.close(file)


def test_a_region_counts_for_as_long_as_its_file_is_kept(start, tokens):
    daemon = start("--token-file", tokens, "--host-memory", "8MiB")
    alice = Session(daemon.address, "alice")
    made, (file,) = alice.create(3 * MIB)
    alice.send(release=made.region)
    assert "no room" in alice.create(MIB)[0].refusal
    others, (other_file,) = Session(daemon.address, "bob").create(MIB)
    assert others.region
    os.close(file)
    os.close(other_file)
    eventually(daemon.is_idle)


def test_no_caller_can_join_anothers_stripes(start, tokens):
    daemon = start("--token-file", tokens, "--stall-timeout", 0.5)
    callers = [Plain(daemon.address, name) for name in ("alice", "bob")]
    instance = callers[0].info.GetConfig(info_pb2.GetConfigRequest()).instance
    stripe = {"job": b"0" * 16, "count": 2, "instance": instance}
    sorts = [
        OpenSort(plain, 4096, stripe=stripe | {"index": index}, block_length=512)
        for index, plain in enumerate(callers)
    ]
    for sort in sorts:
        with pytest.raises(grpc.RpcError, match="only 1 of the job's 2 streams came"):
            list(sort.call)
