"""The library within a process: running for long, being unloaded, and the process's exit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

SESSION = """
import _ctypes, ctypes, gc, os, random, sys, threading, time
import numpy as np, pumice

def classifier(device=None, scale=1.0):
    b = pumice.Builder()
    x = b.input("x", np.float32, [None, 64])
    logits = b.op("MatMul", x, np.eye(64, dtype=np.float32))
    b.output("y", b.op("Softmax", b.op("Mul", logits, np.float32(scale))))
    device = device or pumice.Device(sys.argv[1], threads=3, cache="")
    return pumice.InferenceSession(b.finish(), device=device)

def run(session, rows=300):
    assert np.allclose(session.run(None, {"x": np.ones((rows, 64), np.float32)})[0], 1 / 64)

def repeat(work):
    def forever():
        while True:
            work()
    threading.Thread(target=forever, daemon=True).start()
    time.sleep(random.uniform(0.1, 0.4))

# As the destructor of a global in C++: it runs after those of the driver, which is loaded later.
last_words = []
at_exit = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: [say() for say in last_words])
if "exits" in sys.argv:
    ctypes.CDLL(None).__cxa_atexit(at_exit, None, None)

session = classifier()
run(session)
"""

# C's exit runs the destructors of every library, and frees nothing first.
ENDINGS = {
    "idle": "",
    "running": "repeat(lambda: run(session))",
    "opening": "repeat(lambda: run(classifier()))",
    "compiling": "shared = pumice.Device(sys.argv[1], threads=3, cache='')\n"
    "repeat(lambda: run(classifier(shared, random.random())))",
    "freeing last": "last_words += [lambda: globals().pop('session'), gc.collect]",
}


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    line = [sys.executable, *arguments]
    done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, timeout=1800)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_may_exit_with_a_live_session(device, ending):
    python("-c", f"{SESSION}{ENDINGS[ending]}\nctypes.CDLL(None).exit(0)", device, "exits")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_library_can_be_unloaded(device):
    """A thread that used it ends only afterwards, and would run any destructor that it left."""
    unload = """
ran, unloaded = threading.Event(), threading.Event()
user = threading.Thread(target=lambda: (run(classifier()), ran.set(), unloaded.wait()), daemon=True)
user.start()
assert ran.wait(600)
del session
gc.collect()
_ctypes.dlclose(pumice._native.lib._handle)
assert "libpumice" not in open("/proc/self/maps").read()
unloaded.set()
user.join()
time.sleep(0.1)
"""
    python("-c", SESSION + unload, device)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("runs", "sessions"), [(1000, 50), pytest.param(100_000, 1000, marks=pytest.mark.slow)]
)
def test_memory_stays_flat_and_answers_the_same(device, runs, sessions):
    python(
        "-m", "bench.endurance", f"--device={device}", f"--runs={runs}", f"--sessions={sessions}"
    )
