"""usage: make_archive.py BUILD CUDA_TOOLKIT OUT

Packs a finished build, with all that it loads but glibc and the driver, into a relocatable archive.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import licenses
from libraries import TOOLCHAIN, needed, relocate, run

# Headers, which leave no trace for ldd.
COMPILED_IN = ["cli11", "fast_float", "indicators", "nvidia-cuda-cccl"]


def add_abseil(root: Path) -> dict[str, Path]:
    """The client's headers use Abseil, so its users get all of it. Returns its libraries."""
    for folder in ("include/absl", "lib/cmake/absl"):
        shutil.copytree(TOOLCHAIN / folder, root / folder)
    return {file.name: file.resolve() for file in TOOLCHAIN.glob("lib/libabsl_*.so.*")}


def add_nvrtc(root: Path, cuda: Path) -> list[Path]:
    """NVIDIA allows these to be passed on only unmodified. Returns the originals."""
    names = "nvrtc", "nvrtc-builtins"
    originals = [min(cuda.glob(f"lib/lib{name}.so.*")).resolve() for name in names]
    for file in originals:
        shutil.copy(file, root / "lib" / run("patchelf", "--print-soname", file).strip())
    return originals


def fill(root: Path, build: Path, cuda: Path) -> None:
    run("cmake", "--install", build, "--prefix", root)
    ours = [*root.glob("bin/*"), *root.glob("lib/*.so.*")]
    libraries = needed(ours) | add_abseil(root)
    for file in ours:
        relocate(file, file, "$ORIGIN/../lib")
    for name, file in libraries.items():
        relocate(file, root / "lib" / name, "$ORIGIN")
    runtime = (cuda / "lib/libcudart_static.a").resolve()
    shipped = [*libraries.values(), *add_nvrtc(root, cuda), runtime]
    licenses.collect(root / "share/gpuprim/licenses", shipped, COMPILED_IN, cuda)


def main(build: Path, cuda: Path, out: Path) -> None:
    cache = (build / "CMakeCache.txt").read_text()
    (version,) = re.findall(r"CMAKE_PROJECT_VERSION:STATIC=(.+)", cache)
    (major,) = re.findall(r"release (\d+)", run(cuda / "bin/nvcc", "--version"))
    name = f"gpuprim-{version}-cuda{major}-linux-x86_64"
    archive = out / f"{name}.tar.gz"
    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as stage:
        fill(Path(stage, name), build, cuda)
        ownership = ["--owner=0", "--group=0", "--mode=u=rwX,go=rX"]
        run("tar", "-czf", archive, "--sort=name", *ownership, "-C", stage, name)
    print(archive)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
