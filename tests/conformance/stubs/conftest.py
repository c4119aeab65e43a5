import grpc
import pytest

from conformance.stubs.plain import Server


@pytest.fixture
def server(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        yield Server(channel)
