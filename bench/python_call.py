"""What Python adds to a run: python -m bench.python_call [--device ID]

Times InferenceSession.run on models that do next to nothing, and takes off the time of the C call,
as `pumice bench` gives it. That call reuses its tensors, so making and freeing them counts as
Python's. ONNX Runtime's whole call is shown for scale.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pumice

from bench.command import PROGRAM, call
from bench.timing import Durations, measure

# The elements of each input, and how many inputs and outputs there are.
CASES = ((16, 1, 1), (3 * 224 * 224, 1, 1), (128, 3, 1), (128, 3, 2), (128, 4, 4))
ROUNDS, DURATIONS = 10, Durations(warmup=0.01, timed=0.05)


def write_model(size: int, inputs: int, outputs: int, file: Path) -> None:
    """Each output is a maximum over the first elements of some inputs."""
    xs, ys = [f"x{k}" for k in range(inputs)], [f"y{k}" for k in range(outputs)]
    steps = [f"first_{x} = Gather<axis = 1>({x}, zero)" for x in xs]
    steps += [f"{y} = Max({', '.join(f'first_{x}' for x in xs[k:])})" for k, y in enumerate(ys)]
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        calls ({", ".join(f"float[1, {size}] {x}" for x in xs)})
            => ({", ".join(f"float[1, 1] {y}" for y in ys)})
        <int64[1] zero = {{0}}> {{ {" ".join(steps)} }}"""
    onnx.save(onnx.parser.parse_model(text), file)


def best_median(run: Callable[[], object]) -> float:
    """In microseconds, of the round that other work on the machine disturbed least."""
    return min(measure(run, DURATIONS, "", 0).median_ms for _ in range(ROUNDS)) * 1e3


def microseconds(model: Path, program: Path, device: str) -> tuple[float, float, float]:
    """The median call from C, from Python, and of ONNX Runtime from Python."""
    timing = ["--warmup", DURATIONS.warmup, "--seconds", DURATIONS.timed]
    report = json.loads(call(program, 60, "bench", model, "--device", device, *timing, "--json"))

    ours = pumice.InferenceSession(model, device=device)
    theirs = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feed = {value.name: np.ones(value.shape, np.float32) for value in theirs.get_inputs()}
    ours.prepare(feed)
    python, peer = (best_median(partial(each.run, None, feed)) for each in (ours, theirs))
    return report["median_ms"] * 1e3, python, peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--command", "--pumice", type=Path, default=PROGRAM, help="the program to time"
    )
    arguments = parser.parse_args()

    print("elements inputs outputs    C, us  Python, us  added, us  ONNX Runtime, us")
    with tempfile.TemporaryDirectory() as folder:
        for size, inputs, outputs in CASES:
            model = Path(folder, f"{size}-{inputs}-{outputs}.onnx")
            write_model(size, inputs, outputs, model)
            c, python, peer = microseconds(model, arguments.command, arguments.device)
            times = f"{c:8.1f} {python:11.1f} {python - c:10.1f} {peer:17.1f}"
            print(f"{size:8} {inputs:6} {outputs:7} {times}")


if __name__ == "__main__":
    main()
