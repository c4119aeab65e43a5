"""Times the Python package or plain stubs. Prints a line of JSON for each case."""

import argparse
import functools
from collections.abc import Iterator
from typing import Any

import gpuprim
from bench.timing import Array, Workload, fill, output_for, pieces

SMALL = 64 << 10
TRANSPORTS = {"tcp": "striped", "shared": "shared_memory", "empty": "shared_memory"}


def check_place(device: str, transport: str, expected: tuple[str, str]) -> None:
    if not device.startswith(expected[0]) or transport != expected[1]:
        raise AssertionError(f"a job ran on {device} by {transport}, not as {expected}")


def check_last_job(expected: tuple[str, str]) -> None:
    job = gpuprim.last_job()
    check_place(job.device, job.transport, expected)


def by_package(gpu: gpuprim.Client, op: str, x: Array) -> Any:
    if op == "sort":
        return gpu.sort(x)
    return (gpu.scan if op == "scan" else gpu.reduce)(x, dtype=x.dtype, overflow="wrap")


def by_stubs(stub: Any, device: str, op: str, x: Array) -> Any:
    from support.stubs import array_pb2, compute_pb2

    small = x.nbytes <= SMALL
    elements = {"data": x.tobytes()} if small else {"streamed_length": len(x)}
    array = array_pb2.Array(type="DATA_TYPE_UINT32", **elements)
    fold = {"op": "OPERATOR_SUM", "result_type": array.type, "overflow": "OVERFLOW_WRAP"}
    method = {"sum": "Reduce", "scan": "Scan", "sort": "Sort"}[op]
    fields = {"keys": array} if op == "sort" else {"input": array, **fold}
    job = getattr(compute_pb2, f"{method}Request")(**fields)

    def requests() -> Iterator[Any]:
        yield compute_pb2.StreamRequest(header={method.lower(): job, "interleave": op == "scan"})
        for piece in pieces(x):
            yield compute_pb2.StreamRequest(chunk={"data": piece.tobytes()})

    def chunks() -> Iterator[bytes]:
        nonlocal result
        for reply in stub.Stream(requests()):
            result = reply.result
            yield reply.chunk.data

    result = getattr(stub, method)(job) if small else None
    out = fill(output_for(op, x), [array.data for array in result.outputs] if small else chunks())
    transport = compute_pb2.Transport.Name(result.info.transport)
    check_place(
        result.info.device, transport, (device, f"TRANSPORT_{'UNARY' if small else 'STREAM'}")
    )
    return result.value.uint_value if op == "sum" else out


def time_package(workload: Workload, address: str, device: str) -> None:
    for route, transport in TRANSPORTS.items():
        with gpuprim.connect(address, shared_memory=route != "tcp") as gpu:
            x = workload.x
            if route == "empty":
                x = gpu.empty(len(x), x.dtype)
                x[:] = workload.x
            check = functools.partial(
                check_last_job, (device, "unary" if x.nbytes <= SMALL else transport)
            )
            workload.time("python", route, functools.partial(by_package, gpu), x, check)


def time_stubs(workload: Workload, address: str, device: str) -> None:
    import grpc

    from support.stubs import compute_pb2_grpc

    with grpc.insecure_channel(address) as channel:
        stub = compute_pb2_grpc.ComputeStub(channel)
        workload.time("stubs", "tcp1", functools.partial(by_stubs, stub, device))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", required=True)
    parser.add_argument("--device", required=True, help="where jobs must run")
    parser.add_argument("--stubs", action="store_true", help="in place of the package")
    parser.add_argument("size", type=int)
    options = parser.parse_args()
    time = time_stubs if options.stubs else time_package
    time(Workload(options.size), options.server, options.device)


if __name__ == "__main__":
    main()
