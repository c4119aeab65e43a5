"""How the Python benchmarks time, check and report. measure.h does the same for C++."""

import json
import os
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

OPS = ("sum", "scan", "sort")
Array = NDArray[Any]
Runner = Callable[[str, Array], Any]
CORES = len(os.sched_getaffinity(0))
CHECKERS = ThreadPoolExecutor(CORES)


def compute(xp: Any, op: str, x: Any) -> Any:
    """The job in NumPy or CuPy. Results keep the input's type, so integers wrap."""
    if op == "sort":
        return xp.sort(x)
    return xp.cumsum(x, dtype=x.dtype) if op == "scan" else xp.sum(x, dtype=x.dtype, keepdims=True)


def equal(a: Array, b: Array) -> bool:
    """On as many cores as workload.cc takes, since a check sets the next job's caches and cores."""
    parts = min(max(len(b) >> 18, 1), CORES)
    each = map if parts == 1 else CHECKERS.map
    return all(each(np.array_equal, np.array_split(a, parts), np.array_split(b, parts)))


def spoil(result: Array) -> None:
    """Keeps a result's memory from passing for the next one's when it is reused."""
    if result.flags.writeable:
        result[::8192] += 1


class Workload:
    """Random uint32 and NumPy's answers, made once for all subjects."""

    def __init__(self, size: int) -> None:
        self.x = np.random.default_rng(size).integers(1 << 32, size=size // 4, dtype=np.uint32)
        self.answers = {op: compute(np, op, self.x) for op in OPS}

    def time(
        self,
        subject: str,
        route: str,
        run: Runner,
        x: Array | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Prints a line of JSON for each operation.

        x: The same values in other memory.
        check: Called after each timed job, outside the timing.
        """
        x = self.x if x is None else x

        def once(op: str) -> float:
            # A short job is timed right after another, and not after the idle time of a check.
            if x.nbytes <= 16 << 20:
                spoil(np.atleast_1d(run(op, x)))
            start = time.perf_counter()
            result = run(op, x)
            elapsed = time.perf_counter() - start
            check()
            result = np.atleast_1d(result)
            if not equal(result, self.answers[op]):
                raise AssertionError(f"{subject} gave a wrong {op} by {route}")
            spoil(result)
            return elapsed

        for op in OPS:
            slow = once(op) > 0.4
            times: list[float] = []
            end = time.perf_counter() + 0.1
            while len(times) < (3 if slow else 5) or time.perf_counter() < end:
                times.append(once(op))
            case = {"subject": subject, "route": route, "op": op, "type": "uint32"}
            figures = {"bytes": x.nbytes, "clients": 1, "ms": statistics.median(times) * 1e3}
            print(json.dumps(case | figures), flush=True)


def pieces(x: Array) -> Iterable[Array]:
    step = (1 << 20) // x.itemsize
    return (x[at : at + step] for at in range(0, len(x), step))


def fill(out: Array, parts: Iterable[Any]) -> Array:
    """Lays buffers end to end in `out`."""
    at = 0
    for part in parts:
        values = np.frombuffer(part, out.dtype)
        out[at : at + len(values)] = values
        at += len(values)
    return out


def output_for(op: str, x: Array) -> Array:
    return np.empty(1 if op == "sum" else len(x), x.dtype)
