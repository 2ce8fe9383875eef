"""Times pumice, untuned, beside ONNX Runtime on all the cores, on folders of ONNX test data.

    python -m bench.folders FOLDER... [--device vulkan] [--precision fp16]

Both go from host memory to host memory. `pumice test` first checks the stored outputs.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import onnxruntime

from bench.command import PROGRAM, CommandError, call
from bench.timing import Durations, measure
from bench.workload import with_test_data

_DURATIONS = Durations(warmup=0.3, timed=0.3)
_TIMEOUT = 300


def _row(folder: Path, program: Path, options: list[str]) -> str:
    model, inputs = with_test_data(folder)
    call(program, _TIMEOUT, "test", folder, *options)
    files = [f"--input={folder}/test_data_set_0/input_{index}.pb" for index in range(len(inputs))]
    timing = [f"--warmup={_DURATIONS.warmup}", f"--seconds={_DURATIONS.timed}", "--json"]
    ours = json.loads(call(program, _TIMEOUT, "bench", model, *files, *options, *timing))

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    theirs = measure(partial(session.run, None, inputs), _DURATIONS, "CPU", 0).median_ms
    cells = [f"{ours['median_ms']:.3f}", f"{theirs:.3f}", f"{theirs / ours['median_ms']:.1f}"]
    return f"| {' | '.join([folder.name, ours['device'], *cells])} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--command", type=Path, default=PROGRAM, help="the program to time")
    arguments = parser.parse_args()
    options = [f"--device={arguments.device}", f"--precision={arguments.precision}", "--cache="]

    status = 0
    print("| Model | Device | pumice, ms | ONNX Runtime, ms | Speed-up |\n|---|---|--:|--:|--:|")
    for folder in arguments.folders:
        try:
            print(_row(folder, arguments.command, options), flush=True)
        except CommandError as error:
            print(f"{folder}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
