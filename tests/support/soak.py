"""A soak: mixed jobs from many clients, some of them cancelled, late, killed or sabotaged.

python -m support.soak BACKEND [--jobs N] [--clients N] [--seed N]
"""

import argparse
import collections
import concurrent.futures
import functools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import grpc
import numpy as np

import gpuprim
from support.daemon import Daemon
from support.sharing import MIB, Plain, array, descriptors, keys, token_of, write_tokens
from support.stubs import buffers_pb2, compute_pb2
from support.waiting import eventually

CALLERS = [f"team{i}" for i in range(4)]
THREADS = 8  # Clients in each process.
SIZES = {4: 10, 4096: 40, 50_000: 30, 300_000: 15, 1_500_000: 4, 6 * MIB: 1}  # With their weights.
LAST = gpuprim.Operator("b != 0 ? b : a", 0)


@functools.cache
def sample(size: int, variant: int) -> tuple[Any, dict[str, Any]]:
    x = keys(size, variant) | 1
    ordered = np.sort(x)
    sums = np.cumsum(x, dtype=np.uint64)
    answers = {"sum": sums[-1], "scan": sums, "sort": ordered, "top": ordered[::-1][:3]}
    return x, answers | {"filter": x[x % 3 == 0], "last": x[-1]}


class Client:
    def __init__(self, address: str, seed: int) -> None:
        self.address, self.random = address, random.Random(seed)
        self.name = CALLERS[seed % len(CALLERS)]
        self.plain = Plain(address, self.name, max_receive_message_length=-1)
        self.latency = 0.01
        self.reconnect()

    def reconnect(self) -> None:
        options = {"timeout": 300, "connections": 4, "buffer_ttl": 20, "retry_time": 300}
        shared = self.random.random() < 0.5
        token = token_of(self.name)
        self.gpu = gpuprim.connect(self.address, token=token, shared_memory=shared, **options)

    def step(self) -> str:
        (size,) = self.random.choices(list(SIZES), list(SIZES.values()))
        x, answers = sample(size, self.random.randrange(2))
        if self.random.random() < 0.005:
            self.reconnect()
        kinds = {self.ordinary: 75, self.hurried: 10, self.stored: 7, self.cancelled: 4}
        kinds[self.sabotaged] = 4
        (kind,) = self.random.choices(list(kinds), list(kinds.values()))
        return kind(x, answers)

    def ordinary(self, x: Any, answers: dict[str, Any], **timeout: float) -> str:
        gpu, began = self.gpu, time.monotonic()
        name, job = self.random.choice(
            [
                ("sum", lambda: gpu.reduce(x, **timeout)),
                ("scan", lambda: gpu.scan(x, **timeout)),
                ("sort", lambda: gpu.sort(x, **timeout)),
                ("sort", lambda: x[gpu.argsort(x, **timeout)]),
                ("top", lambda: gpu.top_k(x, min(3, len(x)), **timeout)[0]),
                ("filter", lambda: gpu.filter(x, "x % 3 == 0", **timeout)),
                ("last", lambda: gpu.reduce(x, LAST, **timeout)),
            ]
        )
        assert np.array_equal(job(), answers[name]), name
        self.latency = time.monotonic() - began
        return "right"

    def hurried(self, x: Any, answers: dict[str, Any]) -> str:
        try:
            return self.ordinary(x, answers, timeout=self.latency * self.random.uniform(0.1, 2))
        except gpuprim.Error as error:
            assert error.code == "DEADLINE_EXCEEDED" or "busy" in error.message, error
            return "late"

    def stored(self, x: Any, answers: dict[str, Any]) -> str:
        assert np.array_equal(self.gpu.sort(self.gpu.upload(x)).numpy(), answers["sort"])
        return "right"

    def sort_plainly(self, source: Any) -> Any:
        request = compute_pb2.SortRequest(keys=source, reply_limit=8 * MIB)
        job = self.plain.compute.Sort.future(request, timeout=300)
        time.sleep(min(self.latency, 0.05) * self.random.random() ** 2)
        return job

    def cancelled(self, x: Any, answers: dict[str, Any]) -> str:
        job = self.sort_plainly(array(x))
        return "cancelled" if job.cancel() else self.judge(job, answers)

    def sabotaged(self, x: Any, answers: dict[str, Any]) -> str:
        held = self.gpu.upload(x)
        job = self.sort_plainly(array(buffer={"handle": held.handle}))
        self.plain.buffers.Delete(buffers_pb2.BufferRequest(handle=held.handle))
        return "deleted" if job.code() == grpc.StatusCode.NOT_FOUND else self.judge(job, answers)

    def judge(self, job: Any, answers: dict[str, Any]) -> str:
        if job.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "busy" in job.details():
            return "refused"
        assert job.result().outputs[0].data == answers["sort"].tobytes()
        return "right"


def work(address: str, first_seed: int, jobs_each: int) -> None:
    def run(seed: int) -> collections.Counter[str]:
        client = Client(address, seed)
        return collections.Counter(client.step() for _ in range(jobs_each))

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        counts = pool.map(run, range(first_seed, first_seed + THREADS))
        print(json.dumps(sum(counts, collections.Counter())))


def await_death(address: str, seed: int) -> None:
    client, x = Client(address, seed), keys(6 * MIB)
    held = client.gpu.upload(x[:1000]), client.gpu.empty(1000)
    print(len(held), flush=True)
    for _ in range(1000):
        client.gpu.sort(x)


def child(call: str, *arguments: object) -> subprocess.Popen[str]:
    code = (
        f"import sys; sys.path[:] = {sys.path!r}; import support.soak as s; s.{call}{arguments!r}"
    )
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


def soak(backend: str, jobs: int, clients: int, seed: int) -> dict[str, Any]:
    """Gives the outcomes, and each level's peak in each quarter of the jobs."""
    limits = ["--device-memory", "256MiB", "--host-memory", "1GiB", "--host-threshold", "8KiB"]
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon(
            backend, "--token-file", write_tokens(Path(folder), *CALLERS), *limits, watched=True
        ) as daemon,
    ):
        began, rng, samples = time.monotonic(), random.Random(seed), []
        firsts = range(seed * clients, (seed + 1) * clients, THREADS)
        workers = [child("work", daemon.address, first, -(-jobs // clients)) for first in firsts]
        try:
            while any(worker.poll() is None for worker in workers):
                assert time.monotonic() - began < 300 + jobs / 50, "the soak has hung"
                with child("await_death", daemon.address, rng.randrange(1 << 30)) as victim:
                    assert victim.stdout is not None and victim.stdout.readline()
                    time.sleep(rng.uniform(0, 0.3))
                    victim.kill()
                samples.append((daemon.total("gpuprim_jobs_total"), levels(daemon)))
        finally:
            for worker in workers:
                worker.kill()
        outcomes = collections.Counter({"killed clients": len(samples)})
        for worker in workers:
            printed = worker.communicate()[0]
            assert worker.returncode == 0, "a client failed"
            outcomes.update(json.loads(printed))
        seconds = time.monotonic() - began
        eventually(daemon.is_idle, 60)
        assert daemon.total("gpuprim_jobs_total", "INTERNAL") == 0
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0

    peaks = {name: [0] * 4 for name in samples[0][1]}
    for done, level in samples:
        quarter = min(3, int(4 * done / samples[-1][0]))
        for name, value in level.items():
            peaks[name][quarter] = max(peaks[name][quarter], value)
    return {"seconds": round(seconds), "outcomes": outcomes, "peaks": peaks}


def levels(daemon: Daemon) -> dict[str, int]:
    parts = ("resident", "device_pool", "staging_pool", "device_memory_used", "shared_memory_used")
    found = {f"{part} MiB": round(daemon.total(part) / MIB) for part in parts}
    assert found["device_memory_used MiB"] <= 256 and found["shared_memory_used MiB"] <= 512
    return found | {"descriptors": descriptors(daemon.process.pid)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seed", type=int, default=1)
    report = soak(**vars(parser.parse_args()))
    print(json.dumps(report))
    for name, peaks in report["peaks"].items():
        if "used" not in name:
            assert peaks[3] <= 1.1 * max(peaks[1:3]) + 32, f"{name} has not levelled off"


if __name__ == "__main__":
    main()
