"""Builds and runs containers with podman."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMIT = "deploy-test"
os.environ["CONTAINERS_CONF"] = str(Path(__file__).with_name("containers.conf"))


def attempt(*command, stdin=""):
    words = list(map(str, command))
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=7200)


def run(*command, stdin=""):
    done = attempt(*command, stdin=stdin)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout.strip()


def refusal(*command, stdin=""):
    """What a command that must fail says."""
    done = attempt(*command, stdin=stdin)
    assert done.returncode != 0, done.stdout
    return done.stdout + done.stderr


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def succeeds(*command):
    return attempt(*command).returncode == 0


def base_image():
    """GPUPRIM_TEST_BASE, or else a minimal Debian that needs no registry."""
    if tag := os.environ.get("GPUPRIM_TEST_BASE"):
        return tag
    tag = "localhost/gpuprim-test-base"
    if not succeeds("podman", "image", "exists", tag):
        with tempfile.TemporaryDirectory() as folder:
            root, archive = Path(folder, "root"), Path(folder, "root.tar")
            run("debootstrap", "--variant=minbase", "--include=ca-certificates", "bookworm", root)
            run("tar", "-cf", archive, "--exclude=*.deb", "-C", root, ".")
            path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
            run("podman", "import", "--change", f"ENV PATH={path}", archive, tag)
    return tag


def build(tag, dockerfile, *options):
    common = "--format=docker", "--pull=missing", "--network=host", "--layers"
    run("podman", "build", *common, "--tag", tag, "--file", dockerfile, *options, ROOT)
    return tag


def build_image():
    """Lends the build this host's compiler cache, and its way to reach conda-forge and PyPI."""
    arguments = {
        "BASE": base_image(),
        "CUDAARCHS": os.environ.get("CUDAARCHS", "90"),
        "GPUPRIM_COMMIT": COMMIT,
    }
    os.makedirs(os.environ["CCACHE_DIR"], exist_ok=True)
    lent = {
        os.environ["CCACHE_DIR"]: "/src/.toolchain/ccache",
        shutil.which("micromamba"): "/usr/local/sbin/micromamba:ro",
        os.environ.get("SSL_CERT_FILE"): "/etc/ssl/certs/ca-certificates.crt:ro",
    }
    return build(
        "localhost/gpuprim-test",
        ROOT / "deploy/Dockerfile",
        *(f"--build-arg={name}={value}" for name, value in arguments.items()),
        *(f"--volume={here}:{there}" for here, there in lent.items() if here),
    )


class Container:
    """Has a network namespace of its own, with only loopback in it."""

    def __init__(self, *arguments):
        self.id = run("podman", "run", "--detach", "--network=none", *arguments)

    def exec(self, *command):
        return "podman", "exec", "--interactive", self.id, *command

    def beside(self, *arguments):
        """The command for another container in its network namespace, as in one pod."""
        return "podman", "run", "--rm", "-i", f"--network=container:{self.id}", *arguments

    def state(self, field):
        return run("podman", "inspect", "--format", f"{{{{.State.{field}}}}}", self.id)

    def http_status(self, address, path):
        script = "import sys, http.client as h; c = h.HTTPConnection(sys.argv[1]);"
        script += "c.request('GET', sys.argv[2]); print(c.getresponse().status)"
        enter = "nsenter", "--net", "--target", self.state("Pid")
        return attempt(*enter, sys.executable, "-c", script, address, path).stdout.strip()

    def stop(self, seconds=30):
        run("podman", "stop", "--time", seconds, self.id)
        return int(self.state("ExitCode"))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        print(attempt("podman", "logs", self.id))
        run("podman", "rm", "--force", "--volumes", "--time=0", self.id)


def sorts(*client):
    """Sorts through the command line that `client` ends with, and returns the transport."""
    numbers = [str(i * 7919 % 300_007) for i in range(300_007)]
    done = attempt(*client, "--verbose", "-", stdin=" ".join(numbers))
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == sorted(numbers, key=int)
    return re.findall(r"transport=(\w+)", done.stderr)[0]


@contextlib.contextmanager
def serving(log, *command):
    with log.open("w") as file:
        process = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
