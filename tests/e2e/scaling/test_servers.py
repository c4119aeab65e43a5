"""One client and several daemons."""

import concurrent.futures
import signal
import socket
import socketserver
import struct
import subprocess
import threading

import numpy as np
import pytest

import gpuprim
from support.sharing import MIB, keys, token_of
from support.waiting import eventually


class NameServer(socketserver.UDPServer):
    """Answers every question for an IPv4 address with its `hosts`."""

    def __init__(self, hosts):
        super().__init__(("127.0.0.1", 0), None)
        self.hosts = hosts
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, client_address):
        query, reply_to = request
        question = query[12 : query.index(b"\0", 12) + 5]
        hosts = self.hosts if question.endswith(b"\0\1\0\1") else []
        records = [struct.pack(">HHHIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(h)) for h in hosts]
        header = query[:2] + struct.pack(">5H", 0x8580, 1, len(records), 0, 0)
        reply_to.sendto(header + question + b"".join(records), client_address)


@pytest.fixture(params=["list", "name"])
def cluster(request, start, authority, tokens):
    """Three daemons, and a way to connect to them all."""
    hosts = [f"127.0.0.{i}" for i in (1, 2, 3)]
    names = ["DNS:gpus.test"] if request.param == "name" else [f"IP:{host}" for host in hosts]
    cert, key = authority.issue("server", *names)
    flags = ["--tls-cert", cert, "--tls-key", key, "--token-file", tokens, "--listen"]
    daemons = [start(*flags, f"{hosts[0]}:0")]
    port = daemons[0].address.split(":")[1]
    daemons += [start(*flags, f"{host}:{port}") for host in hosts[1:]]
    with NameServer(hosts) as dns:
        name = f"dns://127.0.0.1:{dns.server_address[1]}/gpus.test:{port}"
        address = name if request.param == "name" else [one.address for one in daemons]
        common = {"token": token_of("alice"), "tls_ca": authority.cert, "timeout": 60}
        yield daemons, lambda **options: gpuprim.connect(address, **common, **options)
        dns.shutdown()


def jobs_done(daemons):
    return np.array([daemon.total("gpuprim_jobs_total", '"OK"') for daemon in daemons])


@pytest.mark.parametrize(
    ("size", "shared", "transport"),
    [(64, True, "unary"), (2 * MIB, False, "striped"), (2 * MIB, True, "shared_memory")],
)
def test_jobs_are_spread_evenly(cluster, size, shared, transport):
    daemons, connect = cluster
    gpu, x = connect(shared_memory=shared), keys(size)
    eventually(lambda: len(gpu.sort(x)) and jobs_done(daemons).min() > 0)
    before = jobs_done(daemons)
    for _ in range(12):
        assert np.array_equal(gpu.sort(x), np.sort(x))
        assert gpuprim.last_job().transport == transport
    assert list(jobs_done(daemons) - before) == [4, 4, 4]


def test_a_job_follows_its_buffers(cluster):
    daemons, connect = cluster
    gpu, x = connect(), keys(4096)
    stored = [gpu.upload(x) for _ in range(4)]
    for other in stored[1:]:
        assert np.array_equal(gpu.sort_by_key(stored[0], other)[1].numpy(), np.sort(x))
    assert np.count_nonzero(jobs_done(daemons)) == 1
    for _ in range(6):
        second = connect()
        assert np.array_equal(second.attach(stored[0].handle).numpy(), x)
    eventually(lambda: {b.handle for b in connect().buffers()} == {s.handle for s in stored})


def test_no_job_fails_when_one_daemon_stops_and_one_is_killed(cluster):
    daemons, connect = cluster
    stop, done = threading.Event(), [0] * 6

    def work(index):
        gpu, x = connect(shared_memory=index % 2 == 0), keys((64, MIB // 4, 4 * MIB)[index // 2])
        answers = np.sort(x), np.cumsum(x, dtype=np.uint64)
        while not stop.is_set():
            assert np.array_equal(gpu.sort(x), answers[0])
            assert np.array_equal(gpu.scan(x), answers[1])
            done[index] += 1

    def all_make_progress():
        goal = np.array(done) + 5
        eventually(lambda: any(w.done() and w.result() for w in workers) or all(done > goal), 90)

    with concurrent.futures.ThreadPoolExecutor(len(done)) as pool:
        workers = [pool.submit(work, index) for index in range(len(done))]
        try:
            all_make_progress()
            assert jobs_done(daemons).min() > 0
            daemons[0].process.send_signal(signal.SIGTERM)
            all_make_progress()
            daemons[1].process.kill()
            all_make_progress()
        finally:
            stop.set()
        for worker in workers:
            worker.result(90)
    assert daemons[0].process.wait(50) == 0


def test_a_lost_buffer_says_so_and_new_ones_go_elsewhere(cluster, refused):
    daemons, connect = cluster
    gpu = connect(retry_time=0.5)
    stored = gpu.upload([2, 1])
    daemons[jobs_done(daemons).argmax()].close()
    for _ in range(2):
        with refused("which holds the buffer, is out of reach", "UNAVAILABLE"):
            gpu.sort(stored)
    with refused("the handle is foreign", "FAILED_PRECONDITION"):
        connect().attach(stored.handle)
    assert list(gpu.sort(gpu.upload([4, 3])).numpy()) == [3, 4]
    assert gpu.health()


def test_lists_as_people_type_them(start, refused, tmp_path):
    up, down = start("--listen", f"unix:{tmp_path}/socket"), start()
    down.close()
    both = f" {down.address} , {up.address},"
    assert gpuprim.connect(both).reduce(np.ones(MIB)) == MIB
    command = ["gpuprim", "reduce", "sum", "-", "--server", both]
    assert subprocess.check_output(command, input=b"1 2") == b"3\n"
    with refused("no gpuprim daemon answers", "UNAVAILABLE"):
        gpuprim.connect([down.address, down.address])
    for bad, message in (([], "empty"), (f"{down.address},7437", '"7437" is not HOST:PORT')):
        with refused(message):
            gpuprim.connect(bad)
