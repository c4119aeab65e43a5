"""Who gets in with a token."""

import os
import socket
import subprocess

import grpc
import numpy as np
import pytest

import gpuprim
from support.balancer import Balancer
from support.sharing import MIB, SERVING, Plain, failure, keys, token_of, write_tokens
from support.stubs import buffers_pb2, compute_pb2, info_pb2
from support.waiting import eventually

METHODS = [
    f"/{service.full_name}/{method.name}"
    for module in (buffers_pb2, compute_pb2, info_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
] + [
    "/gpuprim.v1.SharedMemory/Open",
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]


def admitted(daemon, token):
    try:
        return gpuprim.connect(daemon.address, token=token).config()["caller"]
    except gpuprim.Error as error:
        assert error.code == "UNAUTHENTICATED"
        return None


def test_every_method_but_health_needs_a_token(start, tokens):
    daemon = start("--token-file", tokens)
    plain = Plain(daemon.address)
    good = token_of("alice")
    headers = [None, "", good, f"Basic {good}", "Bearer ", f"Bearer {good[:-1]}", f"Bearer {good}x"]
    for method in METHODS:
        for header in headers:
            metadata = [] if header is None else [("authorization", header)]
            error = failure(plain.channel.unary_unary(method), b"", metadata=metadata)
            assert error.code() == grpc.StatusCode.UNAUTHENTICATED, (method, header)
            assert "token" in error.details() and "s3cret" not in error.details()
    assert daemon.total("gpuprim_unauthenticated_total") == len(METHODS) * len(headers)
    assert plain.health() == SERVING
    assert (
        subprocess.check_output(["gpuprim", "health", "--server", daemon.address]) == b"SERVING\n"
    )
    config = plain.info.GetConfig(
        info_pb2.GetConfigRequest(), metadata=[("authorization", f"bearer {good}")]
    )
    assert (config.caller, config.authentication) == ("alice", ["token"])
    assert "s3cret" not in daemon.log() + daemon.get("/metrics")[1]


@pytest.mark.parametrize("transport", ["unary", "stream", "striped", "shared_memory"])
def test_each_transport_carries_the_token(start, tokens, connect, transport):
    daemon = start("--token-file", tokens, "--log-jobs")
    x = keys(2 * MIB)
    assert np.array_equal(connect(daemon, "bob")._via(transport).sort(x), np.sort(x))
    assert gpuprim.last_job().transport == transport
    assert 'caller="bob" operation=sort status=OK' in daemon.log()
    assert "s3cret" not in daemon.log()


def test_tokens_are_reloaded_and_a_withdrawn_one_ends_its_sessions(start, tokens, connect, refused):
    daemon = start("--token-file", tokens)
    alice = connect(daemon, "alice")
    kept = alice.sort(keys(MIB))
    assert daemon.total("shared_memory_used") > 0
    write_tokens(tokens.parent, "bob", "dave")
    eventually(lambda: admitted(daemon, token_of("dave")) == "dave")
    for size in (16, MIB):
        with refused("not one that", "UNAUTHENTICATED"):
            alice.sort(keys(size))
    assert np.array_equal(kept, np.sort(keys(MIB)))


def test_a_slip_in_the_file_keeps_no_withdrawn_token_alive(start, tokens):
    daemon = start("--token-file", tokens)
    tokens.write_text(f"bob {token_of('bob')}\n{token_of('carol')}\n")
    eventually(lambda: daemon.total("gpuprim_credentials_ok") == 0)
    assert [admitted(daemon, token_of(name)) for name in ("alice", "bob")] == [None, "bob"]
    assert "line 2 is not NAME TOKEN" in daemon.log() and "s3cret" not in daemon.log()
    tokens.unlink()
    eventually(lambda: "cannot read" in daemon.log())
    assert admitted(daemon, token_of("bob")) == "bob"
    write_tokens(tokens.parent, "alice")
    eventually(lambda: daemon.total("gpuprim_credentials_ok") == 1)


def test_a_file_as_people_save_it(start, tokens):
    text = (
        "\ufeff# Teams\r\n\r\nalice\told  # until March\r\n  alice   new \r\nalice new\r\nbob b#1"
    )
    tokens.write_bytes(text.encode())
    daemon = start("--token-file", tokens)
    names = [admitted(daemon, token) for token in ("old", "new\n", "b#1", "#", "until")]
    assert names == ["alice", "alice", "bob", None, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line of NAME TOKEN"),
        ("a s3cret\ns3cret2", "line 2 is not"),
        ("a # no token yet", "line 1 is not"),
        ("a s3cret and more", "line 1 is not"),
        ("a s3cret\nb s3cret", "line 2 has another name's token"),
        ("a s3creté", "line 1: a name or token"),
    ],
)
def test_a_bad_file_stops_the_start(tokens, text, message):
    tokens.write_text(text)
    ran = subprocess.run(
        ["gpuprimd", "--backend=cpu", "--listen=127.0.0.1:0", "--token-file", tokens],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ran.returncode == 1 and message in ran.stderr and "s3cret" not in ran.stderr


def test_other_hosts_need_tls_and_authentication(tokens, authority):
    tls = authority.server_flags()
    for flags in ([], tls, ["--token-file", tokens], [*tls, "--token-file", ""]):
        command = ["gpuprimd", "--backend=cpu", "--listen=0.0.0.0:0", *flags]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert ran.returncode != 0 and ("--insecure" in ran.stderr or "empty" in ran.stderr)


def test_no_token_leaves_the_host_in_clear_text(start, tokens, connect, refused):
    # This reaches the test's own listener, yet is not a loopback address.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        elsewhere = f"0.0.0.0:{listener.getsockname()[1]}"
        with refused("clear text"):
            gpuprim.connect(elsewhere, token="s3cret")

        pair = [start("--token-file", tokens, "--advertise", elsewhere) for _ in range(2)]
        with Balancer(pair) as balancer:
            connect(balancer, "alice", shared_memory=False).sort(keys(8 * MIB))
            assert gpuprim.last_job().transport == "striped"
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_command_line_takes_a_token_three_ways(start, tokens, tmp_path):
    daemon = start("--token-file", tokens)
    (tmp_path / "token").write_text(token_of("bob") + "\r\n")

    def run(*flags, **variables):
        command = ["gpuprim", "reduce", "sum", "-", "--server", daemon.address, *flags]
        env = os.environ | variables
        return subprocess.run(command, input="1 2", capture_output=True, text=True, env=env)

    assert run("--token", token_of("bob")).stdout == "3\n"
    assert run("--token-file", tmp_path / "token", GPUPRIM_TOKEN="stale").stdout == "3\n"
    assert run(GPUPRIM_TOKEN=token_of("bob")).stdout == "3\n"
    assert "UNAUTHENTICATED: this server needs a token" in run().stderr
    assert "one word" in run("--token-file", tokens).stderr
