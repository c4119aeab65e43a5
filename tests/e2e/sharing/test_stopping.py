"""A daemon that is stopped, or killed and started again."""

import collections
import concurrent.futures
import signal
import threading

import grpc
import numpy as np
import pytest

import gpuprim
from support.sharing import MIB, NOT_SERVING, OpenSort, Plain, keys
from support.waiting import eventually


def running_sort(daemon):
    sort = OpenSort(Plain(daemon.address), 2 * MIB)
    eventually(lambda: daemon.total("gpuprim_workers") == 1)
    return sort


def test_sigterm_finishes_running_jobs_and_takes_no_more(start, backend, connect, refused):
    daemon = start("--grace-period", 100, backend=backend)
    gpu = connect(daemon, retry_time=0)
    sort = running_sort(daemon)
    assert (daemon.get("/readyz")[0], daemon.get("/livez")[0]) == (200, 200)
    daemon.process.send_signal(signal.SIGTERM)
    eventually(lambda: Plain(daemon.address).health() == NOT_SERVING)
    assert (daemon.get("/readyz")[0], daemon.get("/livez")[0]) == (503, 200)
    assert not gpu.health()
    for transport in ("unary", "striped", "shared_memory"):
        with refused("stopping", "UNAVAILABLE"):
            gpu._via(transport).sort(keys(MIB))
    sort.finish()
    assert daemon.process.wait(50) == 0


def test_a_job_that_outlasts_the_grace_period_fails(start):
    daemon = start("--grace-period", 0.3)
    sort = running_sort(daemon)
    daemon.process.send_signal(signal.SIGTERM)
    with pytest.raises(grpc.RpcError, match="outlasted the grace period"):
        list(sort.call)
    assert sort.call.code() == grpc.StatusCode.UNAVAILABLE
    assert daemon.process.wait(50) == 0


@pytest.mark.parametrize("retry_time", [0, 60])
def test_killed_under_load_every_call_is_right_or_fails_clearly(
    start, backend, connect, retry_time
):
    daemon = start(backend=backend)
    stop = threading.Event()
    outcomes = [collections.Counter() for _ in range(6)]

    def work(index):
        gpu = connect(daemon, shared_memory=index % 2 == 0, retry_time=retry_time, timeout=None)
        x = keys((4096, 4 * MIB, 65536)[index // 2], index)
        expected = np.sort(x)
        while not stop.is_set():
            try:
                result = gpu.sort(x) if index < 4 else gpu.sort(gpu.upload(x)).numpy()
                assert np.array_equal(result, expected)
                outcomes[index]["OK"] += 1
            except gpuprim.Error as error:
                lost = index >= 4 and "That server has restarted" in error.message
                assert lost or (retry_time == 0 and error.code == "UNAVAILABLE"), error
                stop.wait(0.01)

    def all_make_progress():
        before = [outcome["OK"] for outcome in outcomes]
        eventually(
            lambda: (
                any(worker.done() and worker.result() for worker in workers)
                or all(now["OK"] > then + 2 for now, then in zip(outcomes, before, strict=True))
            ),
            90,
        )

    with concurrent.futures.ThreadPoolExecutor(len(outcomes)) as pool:
        workers = [pool.submit(work, index) for index in range(len(outcomes))]
        try:
            for _ in range(3):
                all_make_progress()
                daemon.close()
                daemon = start("--listen", daemon.address, backend=backend)
            all_make_progress()
        finally:
            stop.set()
        for worker in workers:
            worker.result(90)
