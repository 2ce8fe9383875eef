"""Times ONNX Runtime's WebGPU provider on exported models, in FP32 and from host to host.

    python -m bench.webgpu build/bench/models/resnet50...

It needs the onnxruntime-webgpu package in place of onnxruntime, and so runs apart from the rest.
"""

import sys
from functools import partial
from pathlib import Path

import onnxruntime

from bench.timing import PEER_TOLERANCE, Durations, measure
from bench.workload import Workload

_PROVIDER = "WebGpuExecutionProvider"


def main(folders: list[Path]) -> None:
    for folder in folders:
        workload = Workload(folder)
        session = onnxruntime.InferenceSession(workload.model, providers=[_PROVIDER])
        if _PROVIDER not in session.get_providers():
            sys.exit("ONNX Runtime could not start its WebGPU provider")
        run = partial(session.run, None, workload.inputs(1))
        error = workload.check(run(), 1, PEER_TOLERANCE)
        result = measure(run, Durations(warmup=1, timed=0.5), _PROVIDER, error)
        print(f"{folder.name}: {result.median_ms:.3f} ms, error {error:.0e}", flush=True)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
