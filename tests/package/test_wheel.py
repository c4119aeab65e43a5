"""The wheel in dist/, in a clean venv with PyPI's packages.

GPUPRIM_TEST_PYTHON names the interpreter, by default the toolchain's.
"""

import os
import re
import sys

import pytest

from package.outside import ROOT, TOOLCHAIN, built, pip_install, run

WHEEL = built("*.whl")[-1]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    run(os.environ.get("GPUPRIM_TEST_PYTHON", sys.executable), "-m", "venv", venv)
    pip_install(venv, "--no-compile", WHEEL, "grpcio", "protobuf", "pyarrow", "pandas", "pytest")
    return venv / "bin/python"


def test_the_tag_is_as_documented():
    assert WHEEL.name.endswith("-cp312-abi3-manylinux_2_34_x86_64.whl")


def test_passes_the_clients_own_tests(python, programs):
    """They import it before and after grpcio and pyarrow, and use each."""
    path = os.pathsep.join([str(programs), os.defpath, str(TOOLCHAIN / "bin")])
    suite = ROOT / "tests/e2e/python"
    report = run(python, "-m", "pytest", "-v", "-p", "no:cacheprovider", suite, PATH=path)
    assert len(re.findall(r"test_lives_beside\[cpu-(grpc|pyarrow)-\w+\] PASSED", report)) == 4


def test_binds_to_no_other_cpp_library_even_a_global_one(python, address):
    """LD_PRELOAD puts the host's libstdc++ ahead of all others, as a host program would."""
    theirs, *_ = re.findall(r"libstdc\+\+\.so\.6 .*x86-64.*=> (.+)", run("/sbin/ldconfig", "-p"))
    script = f"""if True:
        import os
        os.dup2(1, 2)
        from pyarrow import flight
        import grpc, gpuprim
        assert gpuprim.connect({address!r}).sort([3, 1, 2]).tolist() == [1, 2, 3]
    """
    log = run(python, "-c", script, LD_PRELOAD=theirs, LD_BIND_NOW="1", LD_DEBUG="bindings")
    ours = re.compile(r"/gpuprim\.libs/|/gpuprim/_core")
    bindings = re.findall(r"binding file (\S+) \[0\] to (\S+) ", log)
    used = {to for by, to in bindings if ours.search(by) and not ours.search(to)}
    system = re.compile(r"ld-linux|lib(c|m|gcc_s)\.so|(lib)?python")
    assert used
    assert [file for file in used if not system.match(os.path.basename(file))] == []
