"""Metrics, probes, logs and alert rules."""

import json
import re
import shutil
import socket
import subprocess
import urllib.request

import pytest

import gpuprim
from support.sharing import MIB, Plain, array, failure, keys
from support.stubs import compute_pb2
from support.waiting import eventually

BAD_REQUEST = compute_pb2.ReduceRequest(input=array())


@pytest.fixture
def rules(pytestconfig):
    return pytestconfig.rootpath / "deploy/alerts.yaml"


def test_every_way_in_is_counted(start, backend, connect, refused):
    daemon = start(backend=backend)
    gpu = connect(daemon)
    for transport in ("unary", "stream", "striped", "shared_memory"):
        gpu._via(transport).argsort(keys(MIB))
    with refused(code="OUT_OF_RANGE"):
        gpu.reduce([2**63 - 1, 1])
    held = gpu.map("x + 1", x=gpu.upload(keys(MIB)))
    eventually(lambda: daemon.total("gpuprim_buffers") == 1)

    now = daemon.metrics()
    assert now['gpuprim_jobs_total{operation="sort",status="OK"}'] == 4
    assert now['gpuprim_jobs_total{operation="reduce",status="OUT_OF_RANGE"}'] == 1
    assert now['gpuprim_job_bytes_total{direction="in",operation="sort"}'] == 4 * MIB
    assert now['gpuprim_job_bytes_total{direction="out",operation="sort"}'] == 8 * MIB
    for stage in ("", "_queue", "_copy", "_compute"):
        assert now[f'gpuprim_job{stage}_seconds_count{{operation="sort"}}'] == 4
        assert now[f'gpuprim_job{stage}_seconds_sum{{operation="sort"}}'] > 0
    assert daemon.total("gpuprim_device_buffer_bytes") == held.nbytes == MIB
    assert daemon.total("gpuprim_device_pool_bytes") >= MIB
    assert daemon.total("compile_cache_lookups", "compiler") == (backend == "cuda")


def test_callers_add_no_series(start, tokens, connect, refused):
    daemon = start("--token-file", tokens)

    def series_after(name, text):
        with refused():
            connect(daemon, name).map(text, x=[1])
        failure(Plain(daemon.address, name).channel.unary_unary(f"/{text}/{name}"), b"")
        return set(daemon.metrics())

    assert series_after("alice", "one") == series_after("bob", "two")


def test_every_metric_is_in_the_docs(start, backend, authority, pytestconfig):
    page = (pytestconfig.rootpath / "docs/operations.md").read_text()
    text = start(*authority.server_flags(), backend=backend).get("/metrics")[1]
    names = re.findall(r"# TYPE (\w+)", text)
    assert names and [name for name in names if f"`{name}`" not in page] == []


def test_an_error_and_its_log_line_share_a_request_id(start, connect):
    daemon = start()
    for transport in ("unary", "striped", "shared_memory"):
        with pytest.raises(gpuprim.Error) as caught:
            connect(daemon)._via(transport).reduce([2**63 - 1, 1])
        line = f'request={caught.value.request_id} caller="" operation=reduce status=OUT_OF_RANGE'
        assert daemon.log().count(line) == 1

    reduce = Plain(daemon.address).compute.Reduce
    for own, taken in (("trace-17.a_b", True), ('x" status=OK', False), ("x" * 65, False)):
        error = failure(reduce, BAD_REQUEST, metadata=[("x-request-id", own)])
        name = dict(error.trailing_metadata())["x-request-id"]
        assert (name == own) == taken and error.details().endswith(f"(request {name})")
        assert f"request={name} " in daemon.log()


def test_a_callers_text_cannot_forge_or_flood_the_log(start, tmp_path):
    (tmp_path / "tokens").write_text('a"b\\ token')
    daemon = start("--token-file", tmp_path / "tokens")
    before = daemon.log().count("\n")
    gpu = gpuprim.connect(daemon.address, token="token")
    for _ in range(1000):
        with pytest.raises(gpuprim.Error):
            gpu.attach('"\nE0101 forged \x1b[2J')
    lines = daemon.log().splitlines()[before:]
    assert 'caller="a\\"b\\\\" ' in lines[0] and "Too many failures" in daemon.log()
    assert len(lines) < 1000 and all(line[0] == "W" and line.isprintable() for line in lines)


def test_idle_http_clients_hold_up_no_probe(start):
    daemon = start()
    host, port = daemon.metrics_address.split(":")
    idle = [socket.create_connection((host, int(port))) for _ in range(100)]
    for connection in idle:
        connection.send(b"GET /met")
    assert [daemon.get(path)[0] for path in ("/livez", "/readyz?x", "/other")] == [200, 200, 404]
    for connection in idle:
        connection.close()


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_rules_and_the_metrics(start, rules):
    subprocess.run(["promtool", "check", "rules", rules], check=True)
    page = start().get("/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)


def test_prometheus_scrapes_the_daemon_and_alerts(start, authority, rules, tmp_path):
    daemon = start(*authority.server_flags())
    names = {key.partition("{")[0] for key in daemon.metrics()}
    assert set(re.findall(r"\b(?:gpuprim|process)_\w+", rules.read_text())) <= names
    scrape = {"job_name": "gpuprim", "static_configs": [{"targets": [daemon.metrics_address]}]}
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
    config |= {"rule_files": [str(rules)], "scrape_configs": [scrape]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def firing():
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            alerts = json.load(opener.open(f"http://{address}/api/v1/alerts"))["data"]["alerts"]
        except OSError:
            return []
        return [alert["labels"]["alertname"] for alert in alerts]

    with subprocess.Popen(
        ["prometheus", f"--web.listen-address={address}"], cwd=tmp_path
    ) as server:
        try:
            eventually(lambda: firing() == ["GpuprimCertificateExpiring"], 60)
        finally:
            server.kill()
