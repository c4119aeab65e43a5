"""Times every operation through every interface, beside NumPy and CuPy. Prints lines of JSON."""

import argparse
import importlib.util
import json
import math
import re
import tempfile
from pathlib import Path

import numpy as np

from bench.sweep import OURS, PEERS
from bench.sweep.cases import CASES, make_input
from bench.sweep.interfaces import HOST_THRESHOLD, Trial
from support.daemon import Daemon


def sweep(options: argparse.Namespace, address: str, dtype: str, length: int, folder: Path) -> None:
    has_cupy = options.backend == "cuda" and importlib.util.find_spec("cupy")
    by_cupy = bool(has_cupy) and not {"numpy", "script", "script_text"} & set(options.only)
    for case in CASES:
        if not re.search(options.cases, case.name):
            continue
        files = [folder / f"{name}.npy" for name in case.inputs.split()]
        for file in files:
            if not file.exists():
                np.save(file, make_input(file.stem, np.dtype(dtype), length))
        trial = Trial(case, files, address, options.backend, by_cupy)
        for way in options.only:
            ms = getattr(trial, way)() if has_cupy or "cupy" not in way else math.nan
            if not math.isnan(ms):
                row = {"backend": options.backend, "way": way, "op": case.name, "type": dtype}
                print(json.dumps(row | {"length": length, "ms": ms}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.sweep", description=__doc__)
    parser.add_argument("backend")
    parser.add_argument("--lengths", type=int, nargs="+", default=[10**3, 10**6, 10**8])
    parser.add_argument("--types", nargs="+", default=["int16", "float64"])
    parser.add_argument("--cases", default="", help="a regular expression for their names")
    parser.add_argument("--only", nargs="+", choices=OURS + PEERS, default=OURS + PEERS)
    options = parser.parse_args()
    with Daemon(options.backend, "--host-threshold", HOST_THRESHOLD) as daemon:
        for length in options.lengths:
            for dtype in options.types:
                with tempfile.TemporaryDirectory(prefix="gpuprim-sweep-") as folder:
                    sweep(options, daemon.address, dtype, length, Path(folder))


if __name__ == "__main__":
    main()
