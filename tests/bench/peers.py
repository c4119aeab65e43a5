"""peers.py NAME,... SIZE...: times what people run in place of gpuprim.

All but NumPy need CuPy and a GPU.

numpy    the client's own CPU
cupy     a GPU in the client's own process
grpc     a grpcio server in front of CuPy
flight   an Arrow Flight server in front of CuPy
flight8  the same over eight connections, with pinned memory on the server
"""

import functools
import importlib
import multiprocessing
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from bench.timing import Array, Runner, Workload, compute

# Each module has serve(pipe), and a class Client. They are imported only where they are used.
REMOTE = {"grpc": "bench.peer_grpc", "flight": "bench.peer_flight", "flight8": "bench.peer_flight"}
OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def through_gpu(op: str, parts: Iterable[Any]) -> Array:
    """Uploads each part as it arrives, and gives the result in pinned memory."""
    import cupy
    import cupyx

    first, *rest = (cupy.asarray(np.frombuffer(part, np.uint32)) for part in parts)
    result = compute(cupy, op, cupy.concatenate([first, *rest]) if rest else first)
    return result.get(out=cupyx.empty_like_pinned(result))


def connect(name: str) -> Runner:
    """Starts the peer's server, if it has one, in a process that ends with this one."""
    if name == "numpy":
        return functools.partial(compute, np)
    if name == "cupy":
        import cupy

        return lambda op, x: compute(cupy, op, cupy.asarray(x)).get()
    module = importlib.import_module(REMOTE[name])
    spawn = multiprocessing.get_context("spawn")
    ours, theirs = spawn.Pipe()
    spawn.Process(target=module.serve, args=(theirs,), daemon=True).start()
    theirs.close()
    client = module.Client(ours.recv())
    return client.striped if name == "flight8" else client.run


def main(names: str, *sizes: str) -> None:
    workloads = [Workload(int(size)) for size in sizes]
    for name in names.split(","):
        run = connect(name)
        for workload in workloads:
            workload.time(name, "", run)
        for server in multiprocessing.active_children():
            server.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
