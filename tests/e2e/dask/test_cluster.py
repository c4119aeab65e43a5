"""On a real cluster: three worker processes, each with its own daemon."""

import contextlib
import os
import signal
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest

import gpuprim.dask as gd
from support.cluster import cluster
from support.daemon import Daemon
from support.dask_arrays import assert_same, awkward, cut, rounding
from support.waiting import eventually


@pytest.fixture(scope="module")
def daemons(backend):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Daemon(backend)) for _ in range(3)]


@pytest.fixture(scope="module")
def client(daemons):
    with cluster(daemons, threads_per_worker=2) as running:
        yield running


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float32", "datetime64[ns]"])
def test_same_bits_as_one_server(client, gpu, dtype):
    x = awkward(dtype, 200_000)
    chunked = cut(x, 8, known=dtype != "float32")
    jobs = [
        (gd.sort(chunked, descending=True), gpu.sort(x, descending=True)),
        (gd.argsort(chunked, staged=True), gpu.argsort(x)),
        (gd.scan(chunked, "max"), gpu.scan(x, "max")),
        (gd.reduce(chunked, "min"), gpu.reduce(x, "min")),
        *zip(gd.top_k(chunked, 100), gpu.top_k(x, 100), strict=True),
    ]
    assert_same(*zip(*jobs, strict=True), scheduler=client)


def test_each_worker_uses_its_own_daemon_or_the_named_one(client, daemons, daemon):
    def connected():
        from gpuprim.dask._server import _clients

        return os.environ["GPUPRIM_SERVER"], [gpu._address for gpu in _clients.values()]

    x = da.arange(60, chunks=2)
    for i, worker in enumerate(client.nthreads()):
        for connect in (None, {"address": daemon.address}):
            total = gd.reduce(x, initial=i, connect=connect)
            assert client.compute(total, workers=[worker]).result() == 1770 + i
    assert sorted(client.run(connected).values()) == sorted(
        (own.address, [own.address, daemon.address]) for own in daemons
    )


def test_a_daemons_error_reaches_the_caller(client, refused):
    with refused("does not fit int8", "OUT_OF_RANGE"):
        gd.reduce(da.arange(100, chunks=7), dtype="int8").compute(scheduler=client)


@pytest.mark.parametrize("job", ["argsort", "scan"])
def test_a_worker_killed_in_mid_job(client, gpu, job, tmp_path):
    def hold(chunk, block_id):
        """The job's middle chunk names its worker, and waits there to be killed, once."""
        with contextlib.suppress(FileExistsError):
            if block_id == (6,):
                os.symlink(str(os.getpid()), tmp_path / "victim")
                time.sleep(120)
        return chunk

    x = rounding("float64", 600_000)
    lazy = getattr(gd, job)(da.from_array(x, chunks=50_000))
    result = lazy.map_blocks(hold, meta=lazy._meta).persist(scheduler=client)
    workers = set(client.run(os.getpid).values())
    eventually((tmp_path / "victim").is_symlink, 60)
    victim = int(os.readlink(tmp_path / "victim"))
    assert victim in workers
    os.kill(victim, signal.SIGKILL)
    assert_same(result, getattr(gpu, job)(x), scheduler=client)
    client.wait_for_workers(3, timeout=60)
    assert victim not in client.run(os.getpid).values()


def resident(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) << 10


def test_no_process_holds_more_than_a_few_chunks():
    """Each worker's share is 16 chunks, of which Dask may keep 3 in memory and spills the rest."""
    chunks, length, limit = 32, 1 << 23, 1 << 31
    size = 8 * length
    memory = {"target": 3 * size / limit, "transfer": size / limit}
    with (
        dask.config.set({f"distributed.worker.memory.{k}": v for k, v in memory.items()}),
        Daemon("cpu") as first,
        Daemon("cpu") as second,
        cluster([first, second], memory_limit=limit) as client,
    ):
        gd.sort(da.arange(1 << 16, chunks=1 << 13)).sum().compute(scheduler=client)
        pids = [os.getpid(), first.process.pid, second.process.pid, *client.run(os.getpid).values()]
        for pid in pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
        before = [resident(pid, "VmRSS") for pid in pids]

        total = chunks * length
        ordered = gd.sort(da.arange(total, chunks=length) * 40503 % total)
        right = ordered.map_blocks(
            lambda chunk, block_id: np.array([all(chunk[[0, -1]] // length == block_id[0])]),
            chunks=(1,),
            meta=np.empty(0, bool),
        )
        assert right.all().compute(scheduler=client)
        growth = [resident(pid, "VmHWM") - old for pid, old in zip(pids, before, strict=True)]
        spills = client.run(lambda dask_worker: dict(dask_worker.data.cumulative_metrics))
    caller, *others = (one / size for one in growth)
    assert caller < 1 and max(others[:2]) < 5 and max(others[2:]) < 8, (caller, others)
    assert 0.5 < sum(one["disk-read", "bytes"] for one in spills.values()) / (chunks * size) < 8
