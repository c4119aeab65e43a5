"""The speed targets, each a ratio between cases of one run."""

import collections
import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

OPS = ("sum", "scan", "sort")
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = [4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB, GIB]
CASE = ("subject", "route", "op", "type", "bytes", "clients")


def size_text(size: int) -> str:
    unit, name = next(
        pair for pair in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")) if size >= pair[0]
    )
    return f"{size / unit:g} {name}"


class Run:
    """Times in ms, each the median of its rounds.

    A case that the run lacks is NaN, and so is whatever depends on it.
    """

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        rounds = collections.defaultdict(list)
        for row in rows:
            rounds[tuple(row[key] for key in CASE)].append(row["ms"])
        self.cases = {case: statistics.median(times) for case, times in rounds.items()}

    def ms(
        self, subject: str, route: str, op: str, size: int, dtype: str = "uint32", clients: int = 1
    ) -> float:
        return self.cases.get((subject, route, op, dtype, size, clients), float("nan"))

    def bare(self, route: str, op: str, size: int, clients: int = 1) -> float:
        return self.ms("floor", route, op, size, "", clients)

    def floor(self, route: str, op: str, size: int, dtype: str, host_copies: bool = False) -> float:
        """The link, the kernel where it cannot overlap the link, and one round trip."""
        kernel = self.ms("kernel", "cuda", op, size, dtype)
        round_trip = self.bare("tcp", "echo", 4 * KIB)
        copy = self.bare("host", "copy", size) if host_copies and route != "empty" else 0
        if route == "buffer":
            return kernel + round_trip
        if route == "tcp":
            if op == "sum":
                return self.bare("tcp", "up", size) + copy
            return self.bare("tcp", "up_then_down", size) + 2 * copy + kernel * (op == "sort")
        if op == "sort":
            link = self.bare("pcie", "up", size) + kernel + self.bare("pcie", "down", size)
        else:
            link = self.bare("pcie", "up" if op == "sum" else "both_ways", size)
        return link + copy + round_trip


@dataclass
class Target:
    name: str
    goal: str
    ratios: list[float]  # For sum, scan and sort, or for sort alone.
    met: Callable[[float], bool]


def at_most(name: str, limit: float, *ratios: float) -> Target:
    return Target(name, f"at most {limit}", list(ratios), lambda x: x <= limit)


def at_least(name: str, least: float, *ratios: float) -> Target:
    return Target(name, f"at least {least}", list(ratios), lambda x: x >= least)


def targets(run: Run) -> Iterator[Target]:
    def within(name: str, limit: float, ratio: Callable[[str], float], ops=OPS) -> Target:
        return at_most(name, limit, *map(ratio, ops))

    def faster(name: str, least: float, ratio: Callable[[str], float], ops=OPS) -> Target:
        return at_least(name, least, *map(ratio, ops))

    def ours(route: str, op: str, size: int, dtype: str = "uint32", clients: int = 1) -> float:
        return run.ms("c++", route, op, size, dtype, clients)

    def lead(peers: tuple[str, ...], route: str, size: int) -> Callable[[str], float]:
        return lambda op: min(run.ms(peer, "", op, size) for peer in peers) / ours(route, op, size)

    def gap(route: str, size: int, dtype: str = "uint32", copies=False) -> Callable[[str], float]:
        return lambda op: ours(route, op, size, dtype) / run.floor(route, op, size, dtype, copies)

    def together(route: str) -> Callable[[str], float]:
        return lambda op: ours(route, op, 256 * MIB) / ours(route, op, 256 * MIB, clients=8)

    def python(route: str, size: int) -> Callable[[str], float]:
        return lambda op: run.ms("python", route, op, size) / ours(route, op, size)

    yield faster(
        "1 GiB, one connection: speed over grpc and flight",
        1,
        lead(("grpc", "flight"), "tcp1", GIB),
    )
    yield faster("1 GiB, tcp: speed over flight8", 2, lead(("flight8",), "tcp", GIB))
    yield within("  or else, time over bare gRPC", 1.2, gap("tcp", GIB))
    yield faster("1 GiB, shared: speed over cupy", 3, lead(("cupy",), "shared", GIB), OPS[:1])
    yield faster("  scan and sort", 5, lead(("cupy",), "shared", GIB), OPS[1:])
    yield within("1 GiB, empty: time over PCIe", 1.15, gap("empty", GIB))
    sizes = [(size * MIB, "uint32") for size in (16, 64, 256)]
    for route in ("tcp", "shared", "empty"):
        for size, dtype in [*sizes, (16 * MIB, "float64"), (GIB, "float64")]:
            name = f"{size_text(size)} of {dtype}, {route}: time over floor"
            yield within(name, 1.5, gap(route, size, dtype, copies=True))
    for route in ("tcp", "shared"):
        yield faster(f"8 clients of 256 MiB, {route}: throughput over one's", 0.9, together(route))
    remote = ("grpc", "flight", "flight8")
    yield faster("4 MiB, tcp: speed over the best remote peer", 2, lead(remote, "tcp", 4 * MIB))
    small = 4 * KIB
    echo, echoes = run.bare("tcp", "echo", small), run.bare("tcp", "echo", small, 32)
    yield within(
        "4 KiB sort: time over an echo", 1.15, lambda op: ours("tcp", op, small) / echo, OPS[2:]
    )
    yield faster(
        "  rate over the echo's, 32 clients",
        0.8,
        lambda op: echoes / ours("tcp", op, small, clients=32),
        OPS[2:],
    )
    for size in (16 * MIB, GIB):
        yield within(
            f"{size_text(size)}, buffer: time over kernel and round trip", 1.1, gap("buffer", size)
        )
    for route in ("tcp", "shared", "empty"):
        for size in SIZES:
            yield within(
                f"{size_text(size)}, {route}: Python's time over C++'s", 1.1, python(route, size)
            )
    yield faster(
        "1 GiB sort, CPU kernel: speed over NumPy",
        8,
        lambda op: run.ms("numpy", "", op, GIB) / run.ms("kernel", "cpu", op, GIB),
        OPS[2:],
    )


def step_targets(run: Run) -> Iterator[Target]:
    def ms(subject: str, route: str, op: str) -> float:
        return run.ms(subject, route, op, GIB, "float32")

    for shape in [route for subject, route, *_ in run.cases if subject == "cub"]:
        folds = [ms("steps", shape, op) / ms("floor", shape, op) for op in ("sum", "scan")]
        sort = ms("steps", shape, "sort")
        name = f"segments, {shape}: time over the whole array's"
        yield at_most(name, 2, *folds, sort / ms("steps", "whole", "sort"))
        yield at_most("  sort's time over CUB's", 1.1, sort / ms("cub", shape, "sort"))
    top = ("whole", "top 100")
    yield at_least("top 100: speed over torch.topk", 4, ms("torch", *top) / ms("steps", *top))
    for name in ("sum", "max"):
        ops = (f"{name} reduce", f"{name} scan")
        ratios = [ms("steps", "user", op) / ms("steps", "built-in", op) for op in ops]
        yield at_most(f"a user's {name}: time over the built-in's", 1.2, *ratios)
    yield at_most("  its first call, in ms", 1000, ms("steps", "user", "first call"))
    yield at_most("  after a restart, in ms", 20, ms("steps", "user", "after a restart"))
    pandas, ours = ms("pandas", "", "top ten"), ms("steps", "tcp", "top ten")
    yield at_least("filter, group by, top ten, tcp: speed over pandas", 10, pandas / ours)


def sharing_targets(run: Run) -> Iterator[Target]:
    routes = ("tcp", "shared")
    for bulk in routes:
        small, medium = (
            [run.ms(f"beside {bulk}", r, "p99", n) for r in routes] for n in (4 * KIB, 4 * MIB)
        )
        idle = [run.ms("idle", route, "p99", 4 * KIB) for route in routes]
        name = f"beside {bulk} sorts: 4 KiB p99 over idle, tcp and shared"
        yield at_most(name, 5, *(busy / calm for busy, calm in zip(small, idle, strict=True)))
        sort = run.ms("bulk", bulk, "alone", GIB)
        yield at_most("  4 MiB p99 over one such sort", 1, *(p99 / sort for p99 in medium))
    peak = run.ms("overload", "peak", "sort", GIB)
    done = [peak / run.ms("overload", name, "sort", GIB) for name in ("no deadline", "deadline")]
    yield at_least("ten times capacity: work over peak", 0.8, *done)
    capped, free = (run.ms("staging", route, "sort", 8 * GIB) for route in ("capped", "no cap"))
    yield at_most("8 GiB sort in 2 GiB: time over no cap", 3, capped / free)


def kernel_targets(run: Run) -> Iterator[Target]:
    def lead(route: str, op: str, width: str, size: int = GIB, peer: tuple[str, ...] = ()) -> float:
        return run.ms(*(peer or ("CUB", route, op)), size, width) / run.ms(
            "gpuprim", route, op, size, width
        )

    def usual(op: str, width: str) -> float:
        shapes = ("uniform", "normal", "timestamps", "Zipf")
        return math.prod(lead(shape, op, width) for shape in shapes) ** (1 / len(shapes))

    if not any(case[0] == "CUB" for case in run.cases):
        return
    sorts = ("sort", "argsort", "by key")
    for width, least in (("32-bit", 1.3), ("64-bit", 2)):
        means = [usual(op, width) for op in sorts]
        yield at_least(f"1 GiB of {width} keys: sort's speed over CUB", least, means[0])
        yield at_least("  argsort and by key", 1.3, *means[1:])
        cases = [case for case in run.cases if case[0] == "CUB" and case[3] == width]
        for size in sorted({case[4] for case in cases}):
            worst = [min(lead(case[1], op, width, size) for case in cases) for op in sorts]
            yield at_least(f"  the worst keys, {size_text(size)}", 0.9, *worst)
        scratch = [run.ms("scratch", "uniform", op, GIB, width) for op in sorts]
        yield at_most("  scratch over input and output", 1.25, *scratch)
        yield at_least("  float sum", 0.95, lead("normal", "sum", width))
        yield at_least("  float scan", 1, lead("normal", "scan", width))
        folds = [("normal", op) for op in ("min", "max", "argmin", "argmax")] + [
            ("timestamps", "sum")
        ]
        shares = [lead(*fold, width, peer=("floor", "normal", "read")) for fold in folds]
        yield at_least("  min, max, argmin, argmax, integer sum: over a read", 0.9, *shares)
