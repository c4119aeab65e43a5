"""Each archive in dist/, unpacked somewhere else."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from package.outside import ROOT, TOOLCHAIN, built, check_consumer, mapped_libraries, run
from support.daemon import Daemon

HOST_LIBRARY = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|nss_\w+|cuda|nvidia-.*)\.so)")


@pytest.fixture(scope="module", params=built("*.tar.gz"), ids=lambda file: file.name)
def root(request, unpack):
    return unpack(request.param)


@pytest.fixture(scope="module")
def served(root):
    """Its PATH only finds the daemon, and its environment is otherwise empty."""
    with Daemon("auto", env={"PATH": str(root / "bin")}) as daemon:
        yield daemon


def binaries(root):
    return [*root.glob("bin/*"), *root.glob("lib/*.so*")]


def test_serves_and_sorts(root, served):
    numbers = [str(i * 7919 % 100_003) for i in range(100_003)]
    command = root / "bin/gpuprim", "sort", "-", "--server", served.address
    assert run(*command, stdin=" ".join(numbers)).split() == sorted(numbers, key=int)


def test_evaluates_an_expression(root, served):
    """On a host with a GPU, that takes NVRTC."""
    command = root / "bin/gpuprim", "map", "x * x + 1", "x=-", "--server", served.address
    assert run(*command, stdin="1 2 3").split() == ["2", "5", "10"]


def test_the_daemon_takes_only_glibc_and_the_driver_from_the_host(root, served):
    loaded = mapped_libraries(Path(f"/proc/{served.process.pid}/maps").read_text())
    theirs = {file for file in loaded if not HOST_LIBRARY.match(file.name)}
    assert {file.parent for file in theirs} == {root / "lib"}


def test_the_daemon_and_nvrtc_are_of_the_cuda_in_the_name(root, served, request):
    (major,) = re.findall(r"cuda(\d+)", request.node.name.partition("[")[2])
    command = root / "bin/gpuprim", "config", "--json", "--server", served.address
    assert json.loads(run(*command))["build"]["cuda_version"].startswith(f"{major}.")
    script = """if True:
        import ctypes, sys
        nvrtc, program = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
        source = b"__global__ void f(double* x) { *x = exp(*x); }"
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None)
        assert nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_90")) == 0
        print(open("/proc/self/maps").read())
    """
    maps = run(sys.executable, "-c", script, root / f"lib/libnvrtc.so.{major}")
    folders = [file.parent for file in mapped_libraries(maps) if "nvrtc" in file.name]
    assert folders == [root / "lib"] * 2


def test_needs_no_glibc_newer_than_documented(root):
    listing = run(TOOLCHAIN / "bin/x86_64-conda-linux-gnu-readelf", "-V", *binaries(root))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing))) == 34


def test_no_file_names_the_toolchain(root):
    files = [file for file in root.rglob("*") if file.is_file()]
    assert [file for file in files if bytes(TOOLCHAIN) in file.read_bytes()] == []


def test_has_the_protos_and_licences(root):
    assert sorted(os.listdir(root)) == ["bin", "include", "lib", "share"]
    protos = os.listdir(root / "share/gpuprim/proto/gpuprim/v1")
    assert sorted(protos) == sorted(os.listdir(ROOT / "proto/gpuprim/v1"))
    licensed = {file.parent.name for file in root.glob("share/gpuprim/licenses/*/*")}
    assert licensed >= {"libabseil", "libgrpc", "libstdcxx", "nvidia-cuda-cccl", "openssl"}
    assert {"cuda-nvrtc", "nvidia-cuda-nvrtc"} & licensed
    assert {"cuda-cudart-static_linux-64", "nvidia-cuda-runtime"} & licensed


def test_find_package_with_the_hosts_compiler(root, served, tmp_path):
    if not shutil.which("c++", path=os.defpath):
        pytest.skip("the host has no C++ compiler")
    check_consumer(tmp_path, served.address, f"-DCMAKE_PREFIX_PATH={root}", PATH=os.defpath)
