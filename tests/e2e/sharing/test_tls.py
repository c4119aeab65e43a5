"""TLS, and who gets in with a certificate."""

import os
import subprocess
import time

import grpc
import numpy as np
import pytest

import gpuprim
from support.balancer import Balancer
from support.certificates import Authority
from support.sharing import MIB, SERVING, Plain, keys
from support.waiting import eventually


def certified(authority, name, *names, **subject):
    cert, key = authority.issue(name, *names, **subject)
    return {"tls_ca": authority.cert, "tls_cert": cert, "tls_key": key}


def works(connect, daemon, **options):
    try:
        return connect(daemon, **options).reduce([1, 2]) == 3
    except gpuprim.Error:
        return False


def test_each_transport_works_over_mutual_tls(start, backend, authority, connect):
    daemon = start(*authority.server_flags(), "--tls-client-ca", authority.cert, backend=backend)
    gpu = connect(daemon, **certified(authority, "alice"))
    x = keys(4 * MIB)
    for transport in ("unary", "stream", "striped", "shared_memory"):
        assert np.array_equal(gpu._via(transport).sort(x), np.sort(x))
        job = gpuprim.last_job()
        assert (job.transport, job.device.partition(":")[0]) == (transport, backend)
    assert (gpu.config()["caller"], gpu.config()["tls"]) == ("CN=alice", True)


def test_the_client_checks_the_server(start, authority, connect, refused, tmp_path):
    cert, key = authority.issue("server", "DNS:gpu.test")
    daemon = start("--tls-cert", cert, "--tls-key", key)
    assert works(connect, daemon, tls_ca=authority.cert, tls_server_name="gpu.test")
    with refused("(?i)hostname", "UNAVAILABLE"):
        connect(daemon, tls_ca=authority.cert)
    for trust in ({"tls_ca": Authority(tmp_path, "other").cert}, {"tls": True}):
        with refused("(?i)certificate.verify.failed", "UNAVAILABLE"):
            connect(daemon, **trust, tls_server_name="gpu.test")
    with refused("does it need TLS", "UNAVAILABLE"):
        connect(daemon)
    with refused("(?i)handshake", "UNAVAILABLE"):
        connect(start(), tls_ca=authority.cert)


def test_bad_client_files_are_named(start, authority, connect, refused, tokens):
    daemon = start(*authority.server_flags())
    good = certified(authority, "alice")
    for change, message in [
        ({"tls_ca": "/no/such/file"}, "tls_ca: cannot read"),
        ({"tls_cert": tokens}, "tls_cert: .* not a PEM file"),
        ({"tls_key": ""}, "go together"),
        ({"tls_key": good["tls_cert"]}, "damaged"),
    ]:
        with refused(message):
            connect(daemon, **good | change)


def test_callers_need_a_certificate_but_probes_do_not(start, authority, connect, refused, tmp_path):
    daemon = start(*authority.server_flags(), "--tls-client-ca", authority.cert)
    with refused("needs a client certificate", "UNAUTHENTICATED"):
        connect(daemon, tls_ca=authority.cert)
    stranger = certified(Authority(tmp_path, "other"), "alice") | {"tls_ca": authority.cert}
    assert not works(connect, daemon, **stranger)
    trust = grpc.ssl_channel_credentials(authority.cert.read_bytes())
    assert Plain(daemon.address, tls=trust).health() == SERVING


def test_a_caller_is_all_of_its_certificates_names(start, authority, connect, refused):
    daemon = start(*authority.server_flags(), "--tls-client-ca", authority.cert)
    held = connect(daemon, **certified(authority, "alice", "DNS:a", "DNS:b")).upload([1, 2])
    renewed = connect(daemon, **certified(authority, "new", "DNS:b", "DNS:a", subject="/CN=alice"))
    assert list(renewed.attach(held.handle).numpy()) == [1, 2]
    for name, *names in (("bob", "DNS:a", "DNS:b"), ("alice", "DNS:a")):
        with refused("stale", "NOT_FOUND"):
            connect(daemon, **certified(authority, name, *names)).attach(held.handle)


def test_with_both_guards_both_are_needed(start, authority, tokens, connect):
    flags = ["--tls-client-ca", authority.cert, "--token-file", tokens]
    daemon = start(*authority.server_flags(), *flags)
    certificate = certified(authority, "machine")
    assert connect(daemon, "bob", **certificate).config()["caller"] == "bob"
    assert not works(connect, daemon, **certificate)
    assert not works(connect, daemon, name="bob", tls_ca=authority.cert)


def test_certificates_are_reloaded_only_as_a_matching_pair(start, authority, connect, tmp_path):
    _, cert, _, key = flags = authority.server_flags()
    trusted = tmp_path / "trusted.crt"
    trusted.write_bytes(authority.cert.read_bytes())
    daemon = start(*flags, "--tls-client-ca", trusted)
    old = certified(authority, "alice")
    connected = connect(daemon, **old, shared_memory=False)
    assert 1 < (daemon.total("tls_expiry") - time.time()) / 86400 < 3

    successor = Authority(tmp_path, "successor")
    new_cert, new_key = successor.issue("next", "IP:127.0.0.1")
    os.replace(new_cert, cert)
    eventually(lambda: "is not the key of" in daemon.log())
    assert works(connect, daemon, **old) and daemon.total("gpuprim_credentials_ok") == 0
    os.replace(new_key, key)
    eventually(lambda: works(connect, daemon, **old | {"tls_ca": successor.cert}))
    assert connected.reduce([1, 2]) == 3

    trusted.write_bytes(successor.cert.read_bytes().replace(b"\n", b"\r\n"))
    eventually(lambda: works(connect, daemon, **certified(successor, "bob")))
    assert not works(connect, daemon, **old | {"tls_ca": successor.cert})


def test_bad_server_files_stop_the_start(authority, tokens):
    _, cert, _, key = flags = authority.server_flags()
    for given, message in [
        (["--tls-cert", cert], "--tls-key"),
        (["--tls-client-ca", cert], "--tls-cert"),
        (["--tls-cert", key, "--tls-key", cert], "--tls-cert holds no"),
        (["--tls-cert", cert, "--tls-key", cert], "--tls-key holds no"),
        (["--tls-cert", authority.cert, "--tls-key", key], "is not the key of"),
        (["--tls-cert", cert, "--tls-key", "/no/such/file"], "cannot read"),
        ([*flags, "--tls-client-ca", tokens], "--tls-client-ca holds no"),
    ]:
        command = ["gpuprimd", "--backend=cpu", "--listen=127.0.0.1:0", *given]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert ran.returncode != 0 and message in ran.stderr


@pytest.mark.parametrize("name", ["gpu.test", "other.test"])
def test_an_advertised_address_must_prove_the_name_first_dialled(
    start, authority, tokens, connect, name
):
    # It knows no token of ours, so it counts each one that reaches it.
    strangers = tokens.with_name("strangers")
    strangers.write_text("nobody none")
    cert, key = authority.issue("advertised", f"DNS:{name}", "IP:127.0.0.1")
    advertised = start("--tls-cert", cert, "--tls-key", key, "--token-file", strangers)
    cert, key = authority.issue("server", "DNS:gpu.test")
    flags = ["--tls-cert", cert, "--tls-key", key, "--token-file", tokens]
    pair = [start(*flags, "--advertise", advertised.address) for _ in range(2)]
    with Balancer(pair) as balancer:
        trust = {"tls_ca": authority.cert, "tls_server_name": "gpu.test"}
        x = keys(8 * MIB)
        gpu = connect(balancer, "alice", **trust, shared_memory=False)
        assert np.array_equal(gpu.sort(x), np.sort(x))
    assert (advertised.total("gpuprim_unauthenticated_total") > 0) == (name == "gpu.test")


def test_the_command_line_and_variables(start, authority, tmp_path, monkeypatch):
    flags = ["--listen", f"unix:{tmp_path}/socket", "--tls-client-ca", authority.cert]
    daemon = start(*authority.server_flags(), *flags)
    cert, key = authority.issue("alice")
    command = ["gpuprim", "config", "--server", daemon.address]
    files = ["--tls-ca", authority.cert, "--tls-cert", cert, "--tls-key", key]
    assert b'caller: "CN=alice"' in subprocess.check_output([*command, *files])
    for name, path in (("CA", authority.cert), ("CLIENT_CERT", cert), ("CLIENT_KEY", key)):
        monkeypatch.setenv(f"GPUPRIM_TLS_{name}", str(path))
    assert b'caller: "CN=alice"' in subprocess.check_output(command)
    assert gpuprim.connect(daemon.address).config()["caller"] == "CN=alice"
