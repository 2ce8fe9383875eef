"""Writes a workload: the ONNX file, and ONNX Runtime's outputs for its samples.

Alone: python -m bench.export FOLDER NAME...
"""

import sys
import warnings
from pathlib import Path
from typing import BinaryIO

import onnxruntime
import torch

from bench.networks import build_network
from bench.workload import Workload

OPSET = 17


def write_onnx(
    module: torch.nn.Module,
    inputs: dict[str, torch.Tensor],
    outputs: list[str],
    open_axes: dict[str, dict[int, str]],
    file: Path | BinaryIO,
    **options: object,
) -> None:
    """Exports by tracing, which is several times as fast as the default exporter."""
    torch.backends.mha.set_fastpath_enabled(False)  # it has no ONNX form
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=open_axes,
            opset_version=OPSET,
            dynamo=False,
            **options,
        )


def export_network(name: str, workload: Workload, threads: int = 0) -> None:
    """Does nothing if the workload exists. With no `threads`, it uses every core."""
    if workload.exists():
        return
    workload.folder.mkdir(parents=True, exist_ok=True)
    if threads:
        torch.set_num_threads(threads)
    network = build_network(name)

    first = {key: sample[:1] for key, sample in network.samples.items()}
    axes = {value: {0: "batch"} for value in [*first, "output"]}
    write_onnx(network.module, first, ["output"], axes, workload.model)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(workload.model, options, ["CPUExecutionProvider"])
    inputs = {key: sample.numpy() for key, sample in network.samples.items()}
    workload.save_samples(inputs, session.run(None, inputs))


if __name__ == "__main__":
    for model in sys.argv[2:]:
        export_network(model, Workload(Path(sys.argv[1], model)))
