import functools
import json
import os
import subprocess

import pytest

from support.daemon import Daemon


@functools.cache
def has_gpu():
    with Daemon("auto") as daemon:
        command = ["gpuprim", "config", "--json", "--server", daemon.address]
        return json.loads(subprocess.check_output(command))["backend"] == "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda" and not has_gpu():
        if os.environ.get("GPUPRIM_REQUIRE_GPU") == "1":
            pytest.fail("GPUPRIM_REQUIRE_GPU=1, but the daemon found no GPU")
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def daemon(backend):
    with Daemon(backend) as running:
        yield running
