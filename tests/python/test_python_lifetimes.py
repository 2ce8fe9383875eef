"""Python frees objects in any order, in cycles and at its exit. None of that may crash it."""

import os
import subprocess
import sys
from pathlib import Path

import pumice

PRELUDE = """
import atexit, gc, os, sys, threading, time
import numpy as np, pumice

def scaling(weights):
    b = pumice.Builder()
    b.output("y", b.op("Mul", b.input("x", np.float32), b.constant(weights, "w")), np.float32, [])
    return b.finish()

def endless():
    body = pumice.Builder()
    body.input("i", np.int64, [])
    body.output("d", body.input("c", bool, []))
    body.output("u", body.op("Neg", body.input("v", np.float32, [])))
    b = pumice.Builder()
    b.output("y", b.op("Loop", None, None, b.input("x", np.float32, []), body=body.finish()))
    return b.finish()

device = pumice.Device(sys.argv[1], cache="")
"""


def output_of(script, *arguments):
    """The C library overwrites what is freed, and gives large blocks back to the system."""
    package = Path(pumice.__file__).parents[1]
    variables = {"MALLOC_PERTURB_": "165", "MALLOC_MMAP_THRESHOLD_": "65536"}
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + script, *arguments],
        env={**os.environ, **variables, "PYTHONPATH": str(package)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_finaliser_may_find_its_objects_freed_and_arrays_outlive_all(device):
    script = """
class Owner:
    def __del__(self):
        for use in self.uses:
            try:
                use()
            except Exception:
                print("refused")

def abandon(device):
    model, x = scaling([2.0]), np.ones(3, np.float32)
    session = pumice.InferenceSession(model, device=device)
    trainer = pumice.Trainer(model, device=device)
    tensor = pumice.Tensor(device, x)
    arrays = [session.run(None, {"x": np.ones(size, np.float32)})[0] for size in (50_000, 3)]
    arrays.append(pumice.Tensor(device, 2 * x, pinned=True).view())
    owner = Owner()
    owner.cycle = owner
    owner.uses = lambda: session.run(None, {"x": x}), trainer.weights, tensor.numpy, model.metadata
    return arrays

gc.disable()
arrays = abandon(device)
del device
gc.collect()
print(all(np.all(array == 2) for array in arrays))
"""
    assert output_of(script, device) == ["refused"] * 4 + ["True"]


def test_the_exit_ends_the_runs_of_daemon_threads_but_not_its_own(device):
    script = """
def repeat(session):
    while True:
        session.run(None, {"x": 1})

sessions = [pumice.InferenceSession(each, device=device) for each in (endless(), scaling(2.0))]
threads = [threading.Thread(target=repeat, args=[each], daemon=True) for each in sessions]
for thread in threads:
    thread.start()
time.sleep(0.2)
atexit._run_exitfuncs()
for thread in threads:
    thread.join()
print(sessions[1].run(None, {"x": 1})[0])
"""
    assert output_of(script, device) == ["2.0"]


def test_a_child_of_fork_does_not_wait_for_its_parents_run():
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
session = pumice.InferenceSession(endless(), device=device)
threading.Thread(target=session.run, args=[None, {"x": 1}], daemon=True).start()
time.sleep(0.1)
if os.fork():
    print(os.wait()[1])
"""
    assert output_of(script, "cpu") == ["0"]


def test_a_lowering_may_call_a_model_that_nothing_else_keeps(tmp_path):
    script = """
pumice.save_model(scaling(np.arange(50_000, dtype=np.float32)), sys.argv[2])

def lower(b, x):
    with open(sys.argv[2], "rb") as file:
        return b.call(file.read(), [x])

b = pumice.Builder()
b.output("y", b.op("Mine", b.input("x", np.float32), domain="local"))
operators = [pumice.Operator("Mine", "local", lower=lower)]
[y] = pumice.InferenceSession(b.finish(), device=device, operators=operators).run(None, {"x": 2})
print(np.array_equal(y, 2 * np.arange(50_000)))
"""
    assert output_of(script, "cpu", tmp_path / "part.onnx") == ["True"]
