"""Devices that fail: once, for good, or by hanging."""

import concurrent.futures
import itertools

import grpc
import numpy as np
import pytest

import gpuprim
from support.sharing import MIB, NOT_SERVING, OpenSort, Plain, array, keys
from support.stubs import buffers_pb2, compute_pb2
from support.waiting import eventually

X = keys(96 << 10)
SMALL = X[:999] % 7
CUTS = [0, 0, 5, 700, 9000, len(X)]
LAST = gpuprim.Operator("b != 0 ? b : a", 0)


def top_groups(gpu):
    groups, totals = gpu.group_by(*gpu.filter((gpu.defer(X % 50), X), "x[1] > 99"))
    best, places = gpu.top_k(totals, 3)
    return gpu.run(gpu.gather(groups, places), best)


JOBS = {
    "reduce": lambda gpu: gpu.reduce(X),
    "scan": lambda gpu: gpu.scan(X, exclusive=True),
    "sort": lambda gpu: gpu.sort_by_key(X, X.astype(np.uint8)),
    "argsort": lambda gpu: gpu.argsort((SMALL, SMALL[::-1])),
    "segment sums": lambda gpu: gpu.reduce(X, "mean", offsets=CUTS),
    "segment sort": lambda gpu: gpu.sort(X, offsets=CUTS),
    "runs": lambda gpu: gpu.reduce_by_key(SMALL, SMALL, "argmax"),
    "top": lambda gpu: gpu.top_k(X, 5),
    "operator": lambda gpu: gpu.scan(SMALL, LAST),
    "pipeline": top_groups,
    "buffers": lambda gpu: [one.numpy() for one in gpu.sort_by_key(*[gpu.upload(X)] * 2)],
}


def tell(daemon, command, number=0):
    """Gives the calls that were left before a failure, and the live allocations."""
    print(command, number, file=daemon.process.stdin, flush=True)
    return [int(word) for word in daemon.process.stdout.readline().split()]


def bits(result):
    parts = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(part).tobytes() for part in parts]


@pytest.mark.parametrize("transport", ["host", "unary", "striped", "shared_memory"])
def test_a_failure_at_each_call_in_turn_leaks_nothing(start, backend, connect, transport):
    threshold = "1MiB" if transport == "host" else "0"
    daemon = start("--host-threshold", threshold, backend=backend, program="faulty_daemon")
    base = connect(daemon, shared_memory=False, connections=2)

    def run(name, job):
        if transport == "shared_memory":  # A new client each time, so that pins fail too.
            return bits(job(connect(daemon)))
        forced = transport == "striped" and name != "buffers"
        return bits(job(base._via(transport, 8192) if forced else base))

    failures = 0
    for name, job in JOBS.items():
        expected = run(name, job)
        for nth in itertools.count(1):
            tell(daemon, "fail", nth)
            try:
                assert run(name, job) == expected
            except gpuprim.Error as error:
                assert "injected" in error.message, (name, nth)
                failures += 1
            if tell(daemon, "fail")[0] > 0:
                break
            eventually(lambda: tell(daemon, "fail")[1] == 0 and daemon.is_idle())
        assert nth > 3
    assert failures > 100 and base.health()
    daemon.process.terminate()  # LeakSanitizer looks only at a process that exits.
    assert daemon.process.wait(60) == 0


def test_a_staged_sort_that_fails_leaks_nothing(start, backend, connect):
    daemon = start("--device-memory", "4MiB", backend=backend, program="faulty_daemon")
    gpu, x = connect(daemon, shared_memory=False), keys(MIB + 4096)
    for nth in itertools.count(1):
        tell(daemon, "fail", nth)
        try:
            assert np.array_equal(gpu.argsort(x), np.argsort(x, kind="stable"))
            break
        except gpuprim.Error as error:
            assert "injected" in error.message
        eventually(lambda: tell(daemon, "fail")[1] == 0 and daemon.is_idle())
    assert nth > 50 and gpuprim.last_job().device.endswith("+host")


def test_no_reply_depends_on_what_memory_held_before(start, backend, connect):
    daemon = start(backend=backend, program="faulty_daemon")
    plain = Plain(daemon.address)

    def replies(fill):
        tell(daemon, "fill", fill)
        found = []
        for gpu in (connect(daemon), connect(daemon, shared_memory=False)):
            found += [bits(job(gpu)) for job in JOBS.values()]
            found.append(bits(gpu.filter(gpu.upload(X), "x % 9 == 0").numpy()))
        for op in ("SUM", "PRODUCT", "MIN", "ARGMAX", "ANY"):
            piece = compute_pb2.ReduceRequest(input=array(X[:5001]), op=f"OPERATOR_{op}", piece={})
            found.append(plain.compute.Reduce(piece).partial)
        return found

    assert replies(0) == replies(0xA5)
    handle = plain.buffers.Create(buffers_pb2.CreateBufferRequest(size=64)).handle
    with pytest.raises(grpc.RpcError, match="has not been written"):
        plain.buffers.Read(buffers_pb2.ReadBufferRequest(range={"handle": handle}))


@pytest.mark.parametrize("found_by", ["job", "probe"])
@pytest.mark.parametrize("fault", ["sticky", "hung"])
def test_a_dead_device_fails_its_jobs_and_ends_the_daemon(
    start, backend, connect, refused, fault, found_by
):
    daemon = start("--device-timeout", 2, backend=backend, program="faulty_daemon")
    gpu, plain = connect(daemon, retry_time=0), Plain(daemon.address)
    watch = plain.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=60)
    next(watch)
    health = concurrent.futures.ThreadPoolExecutor(1).submit(next, watch)
    waiting = OpenSort(plain, MIB)
    eventually(lambda: daemon.total("gpuprim_workers") == 1)

    commands = {"cpu": ("break", "hang"), "cuda": ("illegal", "occupy")}[backend]
    tell(daemon, commands[fault == "hung"], 7)
    if found_by == "job":
        with refused("has failed" if fault == "sticky" else None, "UNAVAILABLE"):
            gpu.sort(X)
    assert health.result() == NOT_SERVING
    assert "has failed, and the daemon must restart" in waiting.call.details()
    assert waiting.call.code() == grpc.StatusCode.UNAVAILABLE
    assert daemon.process.wait(50) == 3
    if (backend, fault) == ("cuda", "sticky"):
        assert "illegal memory access" in daemon.log()


def test_memory_that_another_process_took_fails_one_job(start, backend, connect, refused):
    if backend == "cpu":
        pytest.skip("only a GPU's memory is taken on demand from a fixed amount")
    daemon, other = start(backend=backend), start(backend=backend)
    gpu, hog = connect(daemon), Plain(other.address)
    held = gpu.upload(X)
    limit = connect(other).config()["devices"][0]["memory_limit_bytes"]
    taken = hog.buffers.Create(buffers_pb2.CreateBufferRequest(size=limit // 1024 * 1000))
    request = buffers_pb2.CreateBufferRequest(size=limit // 2)
    with pytest.raises(grpc.RpcError, match="another process") as caught:
        Plain(daemon.address).buffers.Create(request)
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert np.array_equal(gpu.sort(held).numpy(), np.sort(X)) and gpu.health()
    other.close()
    assert Plain(daemon.address).buffers.Create(request).size < taken.size
