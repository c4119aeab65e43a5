"""What the tests of a shared daemon have in common: callers and plain calls."""

import os
import queue
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from numpy.typing import NDArray

from support.stubs import array_pb2, buffers_pb2_grpc, compute_pb2, compute_pb2_grpc, info_pb2_grpc

MIB = 1 << 20
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def token_of(name: str) -> str:
    return f"s3cret-of-{name}-0123456789"


def write_tokens(folder: Path, *names: str) -> Path:
    path = folder / "tokens"
    path.write_text("".join(f"{name} {token_of(name)}\n" for name in names))
    return path


def keys(size: int, seed: int = 1) -> NDArray[np.uint32]:
    return np.random.default_rng(seed).integers(2**32, size=size // 4, dtype=np.uint32)


def array(x: NDArray[np.uint32] | None = None, **fields: Any) -> Any:
    data = {} if x is None else {"data": x.tobytes()}
    return array_pb2.Array(type=array_pb2.DATA_TYPE_UINT32, **data, **fields)


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


class _Token(grpc.UnaryUnaryClientInterceptor, grpc.StreamStreamClientInterceptor):
    def __init__(self, name: str) -> None:
        self.header = ("authorization", f"Bearer {token_of(name)}")

    def intercept_unary_unary(self, proceed: Any, details: Any, request: Any) -> Any:
        return proceed(details._replace(metadata=[self.header, *(details.metadata or ())]), request)

    intercept_stream_stream = intercept_unary_unary


class Plain:
    """Generated stubs on a connection of their own, with that caller's token if one is named."""

    def __init__(
        self, address: str, name: str | None = None, tls: Any = None, **options: int
    ) -> None:
        options = {"use_local_subchannel_pool": 1, "enable_http_proxy": 0, **options}
        arguments = [(f"grpc.{key}", value) for key, value in options.items()]
        self.channel = (
            grpc.secure_channel(address, tls, arguments)
            if tls
            else grpc.insecure_channel(address, arguments)
        )
        channel = grpc.intercept_channel(self.channel, _Token(name)) if name else self.channel
        self.compute = compute_pb2_grpc.ComputeStub(channel)
        self.buffers = buffers_pb2_grpc.BuffersStub(channel)
        self.info = info_pb2_grpc.InfoStub(channel)

    def health(self) -> Any:
        return self.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=30)


class OpenSort:
    """A streamed sort that holds its memory until it is given its keys."""

    def __init__(self, plain: Plain, size: int, timeout: float = 120, **header: Any) -> None:
        self.keys = keys(size)
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        sort = compute_pb2.SortRequest(keys=array(streamed_length=size // 4))
        self._requests.put(compute_pb2.StreamRequest(header={"sort": sort, **header}))
        self.call = plain.compute.Stream(iter(self._requests.get, None), timeout=timeout)
        self.call.add_done_callback(lambda _: self._requests.put(None))

    def finish(self) -> None:
        """Sends the keys, and checks the result."""
        data = self.keys.tobytes()
        for at in range(0, len(data), MIB):
            self._requests.put(compute_pb2.StreamRequest(chunk={"data": data[at : at + MIB]}))
        self._requests.put(None)
        assert b"".join(reply.chunk.data for reply in self.call) == np.sort(self.keys).tobytes()


def failure(call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The error of a plain call."""
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error
    raise AssertionError("the call succeeded")
