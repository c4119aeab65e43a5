"""The package as part of a process: signals, fork, exit, and other libraries."""

import importlib.util
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gpuprim
from support.waiting import eventually

PROTO = Path(__file__).parents[3] / "proto"


@pytest.mark.parametrize("shared_memory", [True, False])
def test_ctrl_c_ends_any_call(own_daemon, freeze, shared_memory):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    gpu = gpuprim.connect(own_daemon.address, shared_memory=shared_memory)
    array, large = gpu.upload([1]), np.zeros(1 << 23)
    freeze()
    for call, *args in [
        (gpu.sort, [1]),
        (gpu.sort, large),
        (gpu.upload, large),
        (gpu.config,),
        (array.numpy,),
        (array.free,),
        (gpuprim.connect, own_daemon.address),
    ]:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            call(*args)
    own_daemon.process.send_signal(signal.SIGCONT)
    assert gpu.reduce(large) == 0


def test_a_signal_whose_handler_returns_ends_no_call(own_daemon, freeze):
    gpu = gpuprim.connect(own_daemon.address, timeout=60)
    freeze()
    before = signal.signal(
        signal.SIGUSR1, lambda *_: own_daemon.process.send_signal(signal.SIGCONT)
    )
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
    try:
        assert gpu.reduce([1, 2]) == 3
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_forked_child_is_refused_and_leaves_its_parent_whole(run_python):
    output = run_python("""
        import os, signal, sys, warnings
        import gpuprim, numpy as np
        warnings.simplefilter("ignore", DeprecationWarning)  # For a fork among threads.
        gpu = gpuprim.connect()
        array, shared = gpu.upload([1, 2]), gpu.sort(np.ones(1 << 22))
        if os.fork() == 0:
            signal.alarm(60)
            calls = gpu.config, array.numpy, array.free, gpuprim.connect, lambda: gpu.empty(1 << 22)
            for call in calls:
                try:
                    call()
                except gpuprim.Error as error:
                    print(error.code, "fork" in error.message)
            del calls, call, array, shared, gpu
            sys.exit()
        print(os.wait()[1], gpu.reduce(array), gpu.reduce(shared))
    """)
    assert output == "FAILED_PRECONDITION True\n" * 5 + f"0 3 {2.0**22}\n"


def test_a_killed_client_leaves_only_what_its_forked_child_inherited(own_daemon):
    script = """
import os, signal, sys
import gpuprim, numpy as np
gpu = gpuprim.connect(sys.argv[1])
inherited = gpu.sort(np.ones(1 << 20))
print(gpu.config()["limits"]["shared_memory_used_bytes"], flush=True)
if os.fork() == 0:
    sys.stdin.read()
    print(inherited.sum())
    sys.exit()
later = gpu.sort(np.ones(1 << 22))
print(gpu.config()["limits"]["shared_memory_used_bytes"], flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    gpu = gpuprim.connect(own_daemon.address, shared_memory=False)
    command = [sys.executable, "-Wignore", "-c", script, own_daemon.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        at_fork, at_death = int(client.stdout.readline()), int(client.stdout.readline())
        assert 0 < at_fork < at_death
        assert client.wait() == -signal.SIGKILL
        eventually(lambda: gpu.config()["limits"]["shared_memory_used_bytes"] <= at_fork)
        client.stdin.close()
        assert float(client.stdout.read()) == 1 << 20
    eventually(lambda: gpu.config()["limits"]["shared_memory_used_bytes"] == 0)


def test_a_child_forked_before_connecting_works(run_python):
    output = run_python("""
        import os, sys, warnings
        import gpuprim
        warnings.simplefilter("ignore", DeprecationWarning)
        if os.fork() == 0:
            sys.exit(int(gpuprim.connect().reduce([3, 4])))
        print(os.waitstatus_to_exitcode(os.wait()[1]), gpuprim.connect().reduce([1, 2]))
    """)
    assert output == "7 3\n"


@pytest.mark.parametrize("shared_memory", [True, False])
def test_exit_is_clean_with_live_objects_and_busy_threads(run_python, shared_memory):
    output = run_python(f"""
        import threading, time
        import gpuprim, numpy as np
        gpu = gpuprim.connect(shared_memory={shared_memory})
        x = np.ones(1 << 21)
        held = gpu.upload(x), gpu.sort(x), gpu.empty(1 << 21)
        busy = threading.Barrier(5)

        def work(call, argument):
            call(argument)
            busy.wait()
            while True:
                call(argument)

        class SlowExit:  # Calls return while the interpreter is being finalised.
            def __del__(self, sleep=time.sleep):
                sleep(0.2)

        gpuprim.slow = SlowExit()
        for args in (gpu.sort, [1]), (gpu.scan, x), (gpu.upload, [1]), (gpu.empty, 1 << 21):
            threading.Thread(target=work, args=args, daemon=True).start()
        busy.wait()
        print(gpu.reduce(held[0]))
    """)
    assert output == f"{2.0**21}\n"


def test_other_libraries_are_not_imported(run_python):
    output = run_python("""
        import sys, gpuprim
        gpuprim.connect().sort(memoryview(b"21"))
        print({"grpc", "pandas", "pyarrow", "torch"} & set(sys.modules))
    """)
    assert output == "set()\n"


def test_the_extension_exports_one_symbol():
    command = ["nm", "-D", "--defined-only", "-j", gpuprim._core.__file__]
    assert subprocess.check_output(command, text=True).split() == ["PyInit__core"]


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("library", ["grpc", "pyarrow", "torch"])
def test_lives_beside(run_python, library, ours_first):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"no {library}")
    theirs = {
        "grpc": """
            import grpc, os
            with grpc.insecure_channel(os.environ["GPUPRIM_SERVER"]) as channel:
                assert channel.unary_unary("/gpuprim.v1.Info/GetConfig")(b"")
        """,
        "pyarrow": """
            from pyarrow import flight
            with flight.FlightServerBase("grpc://127.0.0.1:0") as server:
                flight.connect(("127.0.0.1", server.port)).wait_for_available(60)
        """,
        "torch": """
            import torch
            assert torch.ones(3).sum() == 3
        """,
    }[library]
    ours = """
            import gpuprim
            print(gpuprim.connect().reduce([1, 2]))
    """
    script = ours + theirs if ours_first else theirs + ours
    assert run_python(script * 2) == "3\n3\n"


@pytest.mark.parametrize("position", [0, 99])
def test_generated_stubs_share_the_package_name(run_python, tmp_path, position):
    subprocess.run(
        ["protoc", f"-I{PROTO}", f"--python_out={tmp_path}", "gpuprim/v1/array.proto"], check=True
    )
    output = run_python(f"""
        import sys
        sys.path.insert({position}, {str(tmp_path)!r})
        from gpuprim.v1 import array_pb2
        import gpuprim
        print(gpuprim.connect().reduce(list(array_pb2.IntList(values=[1, 2]).values)))
    """)
    assert output == "3\n"
