"""Programs that know only the protocol: grpcurl and the example."""

import json
import os
import subprocess
import sys

from support import stubs


def grpcurl(*arguments):
    return subprocess.check_output(["grpcurl", "-plaintext", *arguments], text=True, timeout=60)


def test_reflection_lists_the_services(daemon):
    ours = {f"gpuprim.v1.{name}" for name in ("Buffers", "Compute", "Info", "SharedMemory")}
    assert set(grpcurl(daemon.address, "list").split()) >= ours | {"grpc.health.v1.Health"}


def test_health_is_serving(daemon):
    reply = json.loads(grpcurl(daemon.address, "grpc.health.v1.Health/Check"))
    assert reply == {"status": "SERVING"}


def test_a_job_can_be_written_by_hand(daemon):
    request = json.dumps({"input": {"ints": {"values": [1, 2, 3]}}, "op": "OPERATOR_SUM"})
    reply = json.loads(grpcurl("-d", request, daemon.address, "gpuprim.v1.Compute/Scan"))
    assert reply["outputs"][0]["ints"]["values"] == ["1", "3", "6"]


def test_the_example_runs(daemon):
    example = stubs.PROTO.parent / "client" / "examples" / "plain_stubs.py"
    output = subprocess.check_output(
        [sys.executable, example, daemon.address],
        env=os.environ | {"PYTHONPATH": str(stubs.FOLDER)},
        text=True,
        timeout=60,
    )
    assert output.splitlines() == ["sorted: [-1.0, 2.0, 3.0, nan]", f"sum: {sum(range(10**7))}"]
