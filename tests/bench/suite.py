"""Runs every benchmark against a daemon of its own, and checks the speed targets."""

import argparse
import importlib.util
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpuprim
from bench import report
from bench.targets import GIB, KIB, MIB, Run
from support.daemon import Daemon

Row = dict[str, Any]
SIZES = [4 * MIB, 16 * MIB, 64 * MIB, 256 * MIB, GIB]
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


def time_kernels(sizes: list[int]) -> Iterator[Row]:
    results = json.loads(output_of("kernel_bench", "--benchmark_format=json", *sizes))
    for result in results["benchmarks"]:
        subject, route, op, dtype, size = result["name"].split("/")[:5]
        case = {"subject": subject, "route": route, "op": op, "type": dtype, "bytes": int(size)}
        yield case | {"clients": 1, "ms": result["real_time"]}


def time_cpp(address: str, backend: str, sizes: list[int]) -> Iterator[Row]:
    def bench(sizes: list[int], *flags: str, device: str = backend) -> list[Row]:
        where = (f"--server={address}", f"--device={device}")
        return rows_of("client_bench", *where, f"--sizes={','.join(map(str, sizes))}", *flags)

    yield from bench([4 * KIB], "--routes=tcp,shared", device="host")
    yield from bench([4 * KIB], "--routes=tcp,shared", "--ops=sort", "--clients=32", device="host")
    yield from bench(sizes)
    yield from bench(
        sizes[1:2] + sizes[2:][-1:] or sizes, "--routes=tcp,shared,empty", "--type=float64"
    )
    yield from bench([min(sizes[-1], 256 * MIB)], "--routes=tcp,shared", "--clients=8")


def time_parts(sizes: list[int], parts: list[str], address: str, backend: str) -> Iterator[Row]:
    def module(name: str, *arguments: object) -> list[Row]:
        return rows_of(sys.executable, "-m", f"bench.{name}", *arguments)

    python_sizes = sorted({4 * KIB, sizes[0], sizes[-1]})
    if "kernels" in parts:
        yield from time_kernels(sizes)
    if "floors" in parts:
        yield from rows_of("grpc_floor", *sizes)
    if "c++" in parts:
        yield from time_cpp(address, backend, sizes)
    if "python" in parts:
        yield from module("python_bench", "--server", address, "--device", backend, *python_sizes)
    if "peers" in parts:
        peers = "numpy,cupy,grpc,flight,flight8"
        if backend != "cuda" or not importlib.util.find_spec("cupy"):
            print("of the peers, only NumPy runs: the rest need a GPU and CuPy", file=sys.stderr)
            peers = "numpy"
        yield from module("peers", peers, *python_sizes)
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
            "cores": len(os.sched_getaffinity(0)),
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
