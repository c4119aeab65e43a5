"""Runs every benchmark against a daemon of its own, and checks the speed targets."""

import argparse
import importlib.util
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpuprim
from bench import report
from bench.targets import GIB, KIB, MIB, SIZES, Run
from bench.timing import CORES
from support.daemon import Daemon

Row = dict[str, Any]
PARTS = (
    "cub",
    "kernels",
    "floors",
    "c++",
    "python",
    "peers",
    "steps",
    "sharing",
    "staging",
    "sweep",
)


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    print("running", *words, file=sys.stderr, flush=True)
    return subprocess.check_output(words, text=True)


def rows_of(*command: object) -> list[Row]:
    return [json.loads(line) for line in output_of(*command).splitlines()]


def module(name: str, *arguments: object) -> list[Row]:
    return rows_of(sys.executable, "-m", f"bench.{name}", *arguments)


def time_kernels(subjects: str, *sizes: int) -> Iterator[Row]:
    flags = ("--benchmark_format=json", f"--benchmark_filter=^{subjects}/")
    for result in json.loads(output_of("kernel_bench", *flags, *sizes))["benchmarks"]:
        subject, route, op, dtype, size = result["name"].split("/")[:5]
        case = {"subject": subject, "route": route, "op": op, "type": dtype, "bytes": int(size)}
        yield case | {"clients": 1, "ms": result["real_time"]}


def time_transports(size: int, parts: list[str], address: str, backend: str) -> Iterator[Row]:
    """What is compared takes turns, since a shared machine's speed drifts by more than the gaps."""
    small = size == 4 * KIB
    where = (f"--server={address}", f"--device={'host' if small else backend}")

    def cpp(routes: str, *flags: str) -> list[Row]:
        command = ("client_bench", *where, f"--sizes={size}", f"--routes={routes}", *flags)
        return rows_of(*command) if "c++" in parts else []

    def python(*flags: str) -> list[Row]:
        return module("python_bench", *where, *flags, size) if "python" in parts else []

    for _ in range(5 if size <= 16 * MIB else 3):
        if "floors" in parts:
            yield from () if small else time_kernels("floor", size)
            yield from rows_of("grpc_floor", size)
        yield from cpp("tcp,shared" if small else "tcp,shared,empty,buffer")
        yield from python()
        if small:
            yield from cpp("tcp,shared", "--ops=sort", "--clients=32")
        if size == 16 * MIB:
            yield from cpp("tcp,shared,empty", "--type=float64")
    if size == 256 * MIB:
        yield from cpp("tcp,shared", "--clients=8")
    if size == GIB:
        yield from cpp("tcp,shared,empty", "--type=float64")
    if size in (4 * MIB, GIB):
        yield from cpp("tcp1")
    if size in (4 * KIB, 4 * MIB, GIB):
        yield from python("--stubs")


def time_parts(sizes: list[int], parts: list[str], address: str, backend: str) -> Iterator[Row]:
    if "kernels" in parts:
        yield from time_kernels("kernel", *sizes)
    for size in (4 * KIB, *sizes):
        yield from time_transports(size, parts, address, backend)
    if "peers" in parts:
        peers = "numpy,cupy,grpc,flight,flight8"
        if backend != "cuda" or not importlib.util.find_spec("cupy"):
            print("of the peers, only NumPy runs: the rest need a GPU and CuPy", file=sys.stderr)
            peers = "numpy"
        yield from module("peers", peers, *sorted({4 * KIB, sizes[0], sizes[-1]}))
    if "steps" in parts:
        yield from module("steps_bench", backend, sizes[-1])
    if "sharing" in parts:
        yield from module("sharing_bench", backend, sizes[-1])
    if "staging" in parts and backend == "cuda":
        yield from module("staging_bench", backend, 8 * sizes[-1])
    if "cub" in parts and backend == "cuda":
        yield from rows_of("cub_bench", 256 * KIB, MIB, *sizes)
    if "sweep" in parts:
        lengths = [length for length in (10**3, 10**6, 10**8) if 4 * length <= sizes[-1]]
        for length, each in itertools.product(lengths, dict.fromkeys((backend, "cpu"))):
            yield from module("sweep", each, "--lengths", length)


def measure(sizes: list[int], parts: list[str], file: Path) -> None:
    """Writes what it has measured, even if it is interrupted or a part fails."""
    with Daemon("auto", "--host-threshold", "64KiB") as daemon:
        with gpuprim.connect(daemon.address) as gpu:
            config = gpu.config()
        results: dict[str, Any] = {
            "config": config,
            "cores": CORES,
            "rows": [],
            "sweep": [],
        }
        try:
            for row in time_parts(sizes, parts, daemon.address, config["backend"]):
                results["sweep" if "way" in row else "rows"].append(row)
        finally:
            file.write_text(json.dumps(results, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--max-mib", type=int, default=1024, help="the largest array, from 4")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), help="the results")
    parser.add_argument("--load", action="store_true", help="read --json and measure nothing")
    parser.add_argument("--compare", type=Path, metavar="JSON", help="an earlier run")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to draw the chart")
    parser.add_argument("--worst", type=int, default=5, help="the cases shown of each sweep")
    options = parser.parse_args()
    if not options.load:
        sizes = [size for size in SIZES if size <= max(options.max_mib, 4) * MIB]
        measure(sizes, options.only, options.json)

    results = json.loads(options.json.read_text())
    device = results["config"]["devices"][0]
    print(f"{device['name']} {device['uuid']}, {results['cores']} cores\n")
    run = Run(results["rows"])
    if options.compare:
        report.print_comparison(Run(json.loads(options.compare.read_text())["rows"]), run)
    else:
        report.print_times(run)
    report.print_targets(run)
    report.print_sweep(results.get("sweep", []), options.worst)
    if options.chart:
        report.draw_chart(run, device["name"], options.chart)


if __name__ == "__main__":
    main()
