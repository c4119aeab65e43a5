"""Connecting, asking about the server, timeouts and threads."""

import json
import pickle
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuprim
from support.daemon import Daemon


def test_config_is_the_command_lines(own_daemon, backend):
    with gpuprim.connect(own_daemon.address, shared_memory=False) as gpu:
        config = gpu.config()
    command = ["gpuprim", "config", "--json", "--server", own_daemon.address]
    assert config == json.loads(subprocess.check_output(command))
    assert (config["backend"], config["build"]["version"]) == (backend, gpuprim.__version__)


def test_show_config_finds_the_server_by_the_environment(gpu, daemon, monkeypatch, capsys):
    monkeypatch.setenv("GPUPRIM_SERVER", daemon.address)
    gpuprim.show_config()
    assert gpu.config()["devices"][0]["name"] in capsys.readouterr().out


def test_a_small_job_runs_on_the_host_over_a_unix_socket(backend, tmp_path):
    flags = ("--listen", f"unix:{tmp_path}/s", "--host-threshold", "4096")
    with Daemon(backend, *flags) as daemon, gpuprim.connect(daemon.address) as gpu:
        assert gpu.sort([2, 1]).tolist() == [1, 2]
    assert (gpuprim.last_job().device, gpuprim.last_job().transport) == ("host", "unary")


def test_a_dead_daemon_is_unavailable(own_daemon, refused):
    gpu = gpuprim.connect(own_daemon.address)
    assert gpu.health()
    own_daemon.process.kill()
    own_daemon.process.wait()
    assert not gpu.health()
    with refused(code="UNAVAILABLE"):
        gpu.sort([1])
    with refused(code="UNAVAILABLE"):
        gpuprim.connect(own_daemon.address)


def test_a_closed_client_refuses_calls(daemon, refused):
    with gpuprim.connect(daemon.address) as gpu:
        array = gpu.upload([1])
    for call in (gpu.config, gpu.health, array.numpy):
        with refused("closed", "FAILED_PRECONDITION"):
            call()


@pytest.mark.parametrize("options", [{"connections": 0}, {"buffer_ttl": -1}])
def test_bad_options_are_refused(daemon, refused, options):
    with refused(next(iter(options))):
        gpuprim.connect(daemon.address, **options)


def test_errors_can_be_pickled(gpu):
    with pytest.raises(gpuprim.Error) as caught:
        gpu.reduce([2**62] * 2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code) == (gpuprim.Error, "OUT_OF_RANGE")
    assert str(error) == f"OUT_OF_RANGE: {caught.value.message}"


def test_every_call_times_out(own_daemon, freeze, refused):
    gpu = gpuprim.connect(own_daemon.address)
    hasty = gpuprim.connect(own_daemon.address, timeout=2)
    array = gpu.upload([1])
    freeze()
    jobs = (gpu.reduce, gpu.scan, gpu.sort, gpu.argsort, gpu.upload)
    for call, *args in [
        *((job, [1]) for job in jobs),
        (gpu.sort, np.zeros(1 << 22)),
        (gpu.sort_by_key, [1], [1]),
        (gpu.attach, array.handle),
        (gpu.buffers,),
        (gpu.config,),
        (array.numpy,),
        (array.free,),
    ]:
        with refused(code="DEADLINE_EXCEEDED"):
            call(*args, timeout=0.05)
    with refused(code="DEADLINE_EXCEEDED"):
        hasty.sort([1])
    assert not gpu.health(timeout=0.05)
    own_daemon.process.send_signal(signal.SIGCONT)
    assert gpu.reduce([1, 2]) == 3


def test_a_waiting_call_lets_other_threads_run(own_daemon, freeze):
    gpu = gpuprim.connect(own_daemon.address, timeout=60)
    freeze()
    thaw = threading.Timer(0.2, own_daemon.process.send_signal, [signal.SIGCONT])
    thaw.start()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(gpu.reduce, [1, 2]).result() == 3
    thaw.join()


def test_threads_share_a_client_and_each_sees_its_own_last_job(gpu, ran):
    transports = ["unary", "stream", "striped", "shared_memory"]
    barrier = threading.Barrier(len(transports), timeout=60)

    def work(transport):
        assert gpuprim.last_job() is None
        for _ in range(10):
            x = np.random.default_rng().random(20_000)
            assert_array_equal(gpu._via(transport, 1024).sort(x), np.sort(x))
            barrier.wait()
            ran(transport)

    with ThreadPoolExecutor(len(transports)) as pool:
        list(pool.map(work, transports))


def test_the_manuals_examples_run(run_python):
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    examples = "".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    check = "print((smallest == np.sort(x)[:10]).all(), largest == ordered[0] == running[-1])"
    assert run_python(examples + check).endswith("True True\n")
