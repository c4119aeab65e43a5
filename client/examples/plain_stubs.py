"""Sorts and sums on a gpuprim daemon with nothing but generated stubs.

pip install grpcio-tools numpy
mkdir stubs
python -m grpc_tools.protoc -Iproto --python_out=stubs --grpc_python_out=stubs \
    proto/gpuprim/v1/*.proto
PYTHONPATH=stubs python client/examples/plain_stubs.py 127.0.0.1:7437

The stubs' package is `gpuprim.v1`, so use an environment without the `gpuprim` client package.
"""

import sys
from collections.abc import Iterator

import grpc
import numpy as np
from gpuprim.v1 import array_pb2, compute_pb2, compute_pb2_grpc
from numpy.typing import NDArray

CHUNK_BYTES = 1 << 20


def sort(compute: compute_pb2_grpc.ComputeStub, keys: NDArray[np.float32]) -> NDArray[np.float32]:
    """One unary call, which suits arrays under 4 MiB."""
    array = array_pb2.Array(type=array_pb2.DATA_TYPE_FLOAT32, data=keys.tobytes())
    reply = compute.Sort(compute_pb2.SortRequest(keys=array))
    return np.frombuffer(reply.outputs[0].data, np.float32)


def total(compute: compute_pb2_grpc.ComputeStub, values: NDArray[np.int32]) -> int:
    """One stream, for arrays of any size: a header, then the bytes in chunks."""

    def requests() -> Iterator[compute_pb2.StreamRequest]:
        array = array_pb2.Array(type=array_pb2.DATA_TYPE_INT32, streamed_length=len(values))
        job = compute_pb2.ReduceRequest(input=array, op=compute_pb2.OPERATOR_SUM)
        yield compute_pb2.StreamRequest(header=compute_pb2.StreamHeader(reduce=job))
        data = values.view(np.uint8)
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = compute_pb2.Chunk(data=data[start : start + CHUNK_BYTES].tobytes())
            yield compute_pb2.StreamRequest(chunk=chunk)

    # Reading to the end checks the call's status, without which no result counts.
    (reply,) = compute.Stream(requests())
    return int(reply.result.value.int_value)


def main(address: str = "127.0.0.1:7437") -> None:
    with grpc.insecure_channel(address) as channel:
        compute = compute_pb2_grpc.ComputeStub(channel)
        print("sorted:", sort(compute, np.array([3, np.nan, -1, 2], np.float32)).tolist())
        print("sum:", total(compute, np.arange(10_000_000, dtype=np.int32)))


if __name__ == "__main__":
    main(*sys.argv[1:])
