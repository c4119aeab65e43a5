"""One trial of a case through each interface. Each gives its median ms, and checks its results."""

import contextlib
import functools
import importlib
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np

import gpuprim
from bench.sweep.cases import Case
from bench.timing import Array, pieces
from support.stubs import array_pb2, compute_pb2, compute_pb2_grpc

# In bytes of input: the most for a job on the host, and for stubs that send one message.
HOST_THRESHOLD, UNARY = 64 << 10, 256 << 10
# NumPy takes minutes to read all of a long text.
CHECKED_LINES = 1_000_000


def median_ms(work: Callable[[], float | None], compiles: bool = False) -> float:
    """Of what `work` takes, or gives, in seconds. A slow warm-up counts, unless it compiles."""
    times, end = [], time.perf_counter() + 0.05
    while len(times) < 4 or time.perf_counter() < end:
        start = time.perf_counter()
        own = work()
        times.append(time.perf_counter() - start if own is None else own)
        if times[-1] > 0.1 if len(times) > 1 else times[0] > 1 and not compiles:
            break
    return 1e3 * statistics.median_low(times[1:] or times)


@functools.cache
def python_start_ms() -> float:
    return median_ms(lambda: subprocess.check_call([sys.executable, "-c", "import numpy"]) or None)


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


class Trial:
    def __init__(
        self, case: Case, files: list[Path], address: str, backend: str, by_cupy: bool
    ) -> None:
        """`by_cupy` takes the expected results from CuPy, and leaves NumPy untimed."""
        self.case, self.files, self.address, self.backend = case, files, address, backend
        self.inputs = [np.load(file) for file in files]
        self.dtype, self.folder = self.inputs[0].dtype, files[0].parent
        self.expected: list[Any] = []
        if by_cupy:
            cupy = importlib.import_module("cupy")
            with contextlib.suppress(NotImplementedError):
                results = as_list(case.peer(cupy, *map(cupy.asarray, self.inputs)))
                self.expected = [result.get() for result in results]
        if not self.expected:
            self.numpy_ms = median_ms(lambda: self.keep(case.peer(np, *self.inputs)))
            self.expected = as_list(self.last)
        self.small = self.inputs[0].nbytes <= HOST_THRESHOLD

    def check(self, results: list[Any], device: str | None = None, most: int | None = None) -> None:
        assert device is None or device.startswith(self.backend) or self.small, device
        for result, whole in zip(results, self.expected, strict=True):
            result, expected = np.ravel(result), np.ravel(whole)[:most]
            if not np.array_equal(result[:most], expected):  # Then a float sum's order differs.
                slack = np.finfo(result.dtype).eps ** 0.5 * max(expected.max(), -expected.min())
                errors = result[:most] - expected
                assert max(errors.max(), -errors.min()) <= slack, self.case.name

    def numpy(self) -> float:
        return self.numpy_ms

    def keep(self, result: Any) -> None:
        self.last = result

    def cupy(self, copies: bool = True) -> float:
        cupy = importlib.import_module("cupy")
        stored = [cupy.asarray(x) for x in self.inputs]

        def work() -> None:
            inputs = map(cupy.asarray, self.inputs) if copies else stored
            results = as_list(self.case.peer(cupy, *inputs))
            self.keep([result.get() if copies else result for result in results])
            cupy.cuda.Device().synchronize()

        try:
            ms = median_ms(work, compiles=True)
        except NotImplementedError:
            return float("nan")
        self.check([cupy.asnumpy(result) for result in self.last])
        return ms

    def cupy_kernel(self) -> float:
        return self.cupy(copies=False)

    def python(self, shared_memory: bool = True, stored: bool = False) -> float:
        with gpuprim.connect(self.address, shared_memory=shared_memory) as gpu:
            inputs = [gpu.upload(x) if stored else x for x in self.inputs]

            def work() -> float | None:
                self.keep(None)
                self.keep(self.case.python(gpu, *inputs))
                return gpuprim.last_job().compute_seconds if stored else None

            ms, job = median_ms(work, compiles=True), gpuprim.last_job()
            assert shared_memory or job.transport in ("unary", "stream", "striped"), job
            self.check([np.asarray(result) for result in as_list(self.last)], job.device)
            return ms

    def python_tcp(self) -> float:
        return self.python(shared_memory=False)

    def kernel(self) -> float:
        return self.python(stored=True)

    def cpp(self) -> float:
        flat = [np.load(file, mmap_mode="r") for file in self.files]
        arrays = [f"{x.dtype}:{x.offset}:{x.filename}" for x in flat]
        command = ["sweep_client", self.address, self.case.name, self.folder / "out", *arrays]
        ms, device, *types = subprocess.check_output(command, text=True).split()
        self.check([np.fromfile(self.folder / f"out{i}", t) for i, t in enumerate(types)], device)
        return float(ms)

    def stubs(self) -> float:
        inputs = [x.ravel() for x in self.inputs]
        types = [f"DATA_TYPE_{x.dtype.name.upper()}" for x in inputs]
        unary = sum(x.nbytes for x in inputs) <= UNARY
        step = self.case.step(len(inputs[0]), *({"name": f"in{i}"} for i in range(len(types))))
        request = compute_pb2.RunRequest(
            inputs=[{"name": f"in{i}", "array": {"type": t}} for i, t in enumerate(types)],
            steps=[step],
        )

        def messages() -> Iterator[Any]:
            yield compute_pb2.StreamRequest(header={"run": request})
            for i, x in enumerate(inputs):
                for piece in pieces(x):
                    yield compute_pb2.StreamRequest(chunk={"array": i, "data": piece.tobytes()})

        def work() -> None:
            for sent, x in zip(request.inputs, inputs, strict=True):
                sent.array.MergeFrom(
                    array_pb2.Array(
                        **({"data": x.tobytes()} if unary else {"streamed_length": len(x)})
                    )
                )
            parts: list[list[bytes]] = [[] for _ in self.expected]
            for reply in () if unary else stub.Stream(messages()):
                parts[reply.chunk.array].append(reply.chunk.data)
            result = stub.Run(request) if unary else reply.result
            self.keep(
                (
                    result,
                    [
                        b"".join(own) or out.data
                        for own, out in zip(parts, result.outputs, strict=True)
                    ],
                )
            )

        with grpc.insecure_channel(self.address) as channel:
            stub = compute_pb2_grpc.ComputeStub(channel)
            ms = median_ms(work)
        result, outputs = self.last
        names = [array_pb2.DataType.Name(out.type)[10:].lower() for out in result.outputs]
        self.check(list(map(np.frombuffer, outputs, names)), result.info.device)
        return ms

    def files_as(self, suffix: str) -> list[Path]:
        """Text has one dimension, so a table stays as it is."""
        files = [
            file if x.ndim > 1 else file.with_suffix(suffix)
            for file, x in zip(self.files, self.inputs, strict=True)
        ]
        for file, source in zip(files, self.files, strict=True):
            if not file.exists():
                self.gpuprim("map", "x", source, "-o", file)
        return files

    def gpuprim(self, *words: object) -> str:
        command = ["gpuprim", *map(str, words), "--server", self.address, "--verbose"]
        return subprocess.run(command, check=True, text=True, capture_output=True).stderr

    def cli(self, suffix: str = ".npy") -> float:
        words = shlex.split(self.case.command.format(*self.files_as(suffix), dtype=self.dtype))
        outputs = [self.folder / f"out{i}{suffix}" for i in range(len(self.expected))]
        words += ["--dtype", self.dtype, *(word for out in outputs for word in ("-o", out))]
        ms = median_ms(lambda: self.keep(self.gpuprim(*words)))
        most = CHECKED_LINES if suffix == ".txt" else None
        said = dict(word.split("=") for word in self.last.split() if "=" in word)
        self.check(
            [read(out, e, most) for out, e in zip(outputs, self.expected, strict=True)],
            said["device"],
            most,
        )
        return ms

    def cli_text(self) -> float:
        return self.cli(".txt")

    def script(self, suffix: str = ".npy") -> float:
        """What one would run in place of the command line: a new Python process, with NumPy."""
        if suffix == ".txt" and self.inputs[0].size > 10_000_000:
            return float("nan")  # It takes minutes.
        files = self.files_as(suffix)

        def read_and_write() -> None:
            self.keep([read(file, x) for file, x in zip(files, self.inputs, strict=True)])
            for i, result in enumerate(self.expected):
                out = self.folder / f"out{i}{suffix}"
                if suffix == ".npy":
                    np.save(out, result)
                else:
                    out.write_text("\n".join(map(str, np.ravel(result).tolist())))

        return python_start_ms() + median_ms(read_and_write) + self.numpy_ms

    def script_text(self) -> float:
        return self.script(".txt")


def read(file: Path, like: Array, lines: int | None = None) -> Array:
    if file.suffix == ".npy":
        return np.load(file, mmap_mode="r" if file.stem.startswith("out") else None)
    if like.dtype.kind == "b":
        return np.array([file.read_text().strip() == "true"])
    return np.loadtxt(file, like.dtype, max_rows=lines)
