"""An Arrow Flight server in front of CuPy, and its client, plain and striped."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import flight

from bench.peers import OPTIONS, through_gpu
from bench.timing import OPS, Array, fill, output_for, pieces

SCHEMA = pa.schema({"x": pa.uint32()})
STRIPES = 8


def to_batches(x: Array) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([pa.array(piece)], SCHEMA.names) for piece in pieces(x))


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


def serve(pipe: Any) -> None:
    server = FlightServer("grpc://127.0.0.1:0")
    pipe.send(server.port)
    server.serve()


class Client:
    def __init__(self, port: int) -> None:
        uri, options = f"grpc://127.0.0.1:{port}", [*OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        self.flights = [flight.connect(uri, generic_options=options) for _ in range(STRIPES)]
        self.threads = ThreadPoolExecutor(STRIPES)

    def run(self, op: str, x: Array) -> Array:
        writer, reader = self.flights[0].do_exchange(flight.FlightDescriptor.for_command(op))
        with writer:
            writer.begin(SCHEMA)
            for batch in to_batches(x):
                writer.write_batch(batch)
            writer.done_writing()
            return fill(output_for(op, x), from_batches(reader))

    def striped(self, op: str, x: Array) -> Array:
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
