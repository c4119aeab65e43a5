"""What people run in place of gpuprim. All but NumPy need CuPy and a GPU.

numpy    the client's own CPU
cupy     a GPU in the client's own process
grpc     a grpcio server in front of CuPy
flight   an Arrow Flight server in front of CuPy
flight8  the same over eight connections, with pinned memory on the server
"""

import contextlib
import multiprocessing
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np
import pyarrow as pa
from pyarrow import flight

from bench.timing import OPS, Array, Runner, compute, fill, output_for, pieces

SCHEMA = pa.schema({"x": pa.uint32()})
OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
]
STRIPES = 8


def through_gpu(op: str, parts: Iterable[Any]) -> Array:
    """Uploads each part as it arrives, and gives the result in pinned memory."""
    import cupy
    import cupyx

    first, *rest = (cupy.asarray(np.frombuffer(part, np.uint32)) for part in parts)
    result = compute(cupy, op, cupy.concatenate([first, *rest]) if rest else first)
    return result.get(out=cupyx.empty_like_pinned(result))


def to_batches(x: Array) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([piece], SCHEMA) for piece in pieces(x))


def from_batches(reader: Any) -> Iterator[Array]:
    return (chunk.data[0].to_numpy() for chunk in reader)


class FlightServer(flight.FlightServerBase):
    """An exchange is a whole job. A striped job is an action, puts, an action and gets."""

    def do_exchange(self, context, descriptor, reader, writer):
        result = through_gpu(descriptor.command.decode(), from_batches(reader))
        writer.begin(SCHEMA)
        for batch in to_batches(result):
            writer.write_batch(batch)

    def do_action(self, context, action):
        import cupyx

        if action.type in OPS:
            self.array = through_gpu(action.type, [self.array])
        else:
            self.array = None  # Returns the last job's memory to CuPy's pool first.
            self.array = cupyx.empty_pinned(int(action.type), np.uint32)
        return []

    def do_put(self, context, descriptor, reader, writer):
        fill(self.array[int(descriptor.command) :], from_batches(reader))

    def do_get(self, context, ticket):
        part = self.array[slice(*map(int, ticket.ticket.split(b":")))]
        return flight.RecordBatchStream(pa.Table.from_batches(to_batches(part)))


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
    services = [grpc.method_handlers_generic_handler(op, grpc_handlers(op)) for op in OPS]
    grpc_server = grpc.server(ThreadPoolExecutor(16), services, options=OPTIONS)
    grpc_port = grpc_server.add_insecure_port("127.0.0.1:0")
    grpc_server.start()
    flight_server = FlightServer("grpc://127.0.0.1:0")
    pipe.send((grpc_port, flight_server.port))
    flight_server.serve()


class Clients:
    def __init__(self, grpc_port: int, flight_port: int) -> None:
        self.channel = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", OPTIONS)
        uri = f"grpc://127.0.0.1:{flight_port}"
        self.flights = [flight.connect(uri, generic_options=OPTIONS) for _ in range(STRIPES)]
        self.threads = ThreadPoolExecutor(STRIPES)

    def by_grpc(self, op: str, x: Array) -> Array:
        if x.nbytes <= 1 << 20:
            return np.frombuffer(self.channel.unary_unary(f"/{op}/whole")(x.tobytes()), x.dtype)
        replies = self.channel.stream_stream(f"/{op}/chunked")(map(np.ndarray.tobytes, pieces(x)))
        return fill(output_for(op, x), replies)

    def by_flight(self, op: str, x: Array) -> Array:
        writer, reader = self.flights[0].do_exchange(flight.FlightDescriptor.for_command(op))
        with writer:
            writer.begin(SCHEMA)
            for batch in to_batches(x):
                writer.write_batch(batch)
            writer.done_writing()
            return fill(output_for(op, x), from_batches(reader))

    def by_striped_flight(self, op: str, x: Array) -> Array:
        out = output_for(op, x)

        def put(client: Any, start: int, stop: int) -> None:
            with client.do_put(flight.FlightDescriptor.for_command(str(start)), SCHEMA)[
                0
            ] as writer:
                for batch in to_batches(x[start:stop]):
                    writer.write_batch(batch)

        def get(client: Any, start: int, stop: int) -> None:
            fill(out[start:stop], from_batches(client.do_get(flight.Ticket(f"{start}:{stop}"))))

        for action, move, array in ((str(len(x)), put, x), (op, get, out)):
            list(self.flights[0].do_action(action))
            count = min(max(array.nbytes >> 20, 1), STRIPES)
            edges = [len(array) * i // count for i in range(count + 1)]
            list(self.threads.map(move, self.flights, edges, edges[1:]))
        return out


@contextlib.contextmanager
def gpu_peers() -> Iterator[dict[str, Runner]]:
    import cupy

    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    server = spawn.Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    theirs.close()
    try:
        clients = Clients(*ours.recv())
        yield {
            "cupy": lambda op, x: compute(cupy, op, cupy.asarray(x)).get(),
            "grpc": clients.by_grpc,
            "flight": clients.by_flight,
            "flight8": clients.by_striped_flight,
        }
    finally:
        server.kill()
