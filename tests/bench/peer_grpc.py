"""A grpcio server in front of CuPy, and its client."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np

from bench.peers import OPTIONS, through_gpu
from bench.timing import OPS, Array, fill, output_for, pieces


def grpc_handlers(op: str) -> dict[str, Any]:
    def whole(request: bytes, context: Any) -> bytes:
        return through_gpu(op, [request]).tobytes()

    def chunked(requests: Iterable[bytes], context: Any) -> Iterator[bytes]:
        return map(np.ndarray.tobytes, pieces(through_gpu(op, requests)))

    return {
        "whole": grpc.unary_unary_rpc_method_handler(whole),
        "chunked": grpc.stream_stream_rpc_method_handler(chunked),
    }


def serve(pipe: Any) -> None:
    # Freeing this has malloc keep gRPC's receive blocks, as gpuprimd does.
    np.empty(16 << 20, np.uint8)
    services = [grpc.method_handlers_generic_handler(op, grpc_handlers(op)) for op in OPS]
    server = grpc.server(ThreadPoolExecutor(16), services, options=OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    pipe.send(port)
    server.wait_for_termination()


class Client:
    def __init__(self, port: int) -> None:
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", OPTIONS)

    def run(self, op: str, x: Array) -> Array:
        if x.nbytes <= 1 << 20:
            return np.frombuffer(self.channel.unary_unary(f"/{op}/whole")(x.tobytes()), x.dtype)
        replies = self.channel.stream_stream(f"/{op}/chunked")(map(np.ndarray.tobytes, pieces(x)))
        return fill(output_for(op, x), replies)
