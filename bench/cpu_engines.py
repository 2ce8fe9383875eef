"""pumice, ONNX Runtime and MNN on the CPU, each behind the same two calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import MNN
import numpy as np
import onnxruntime
import pumice

from bench.workload import Array


@dataclass(frozen=True)
class Case:
    """A model with one set of inputs."""

    name: str
    model: Path
    inputs: dict[str, Array]
    output_names: list[str]
    converted: Path
    """Where the model goes in MNN's format."""


@dataclass(frozen=True)
class Engine:
    run: Callable[[], object]
    """Runs on inputs that are already in the engine's own tensors."""
    outputs: Callable[[], list[Array]]
    """Runs, and gives the results."""


def open_pumice(case: Case, threads: int) -> Engine:
    device = pumice.Device("cpu", threads=threads)
    session = pumice.InferenceSession(case.model, device=device)
    feed = {name: pumice.Tensor(device, array) for name, array in case.inputs.items()}
    into = {name: pumice.Tensor(device) for name in case.output_names}

    def run() -> list[pumice.Tensor]:
        return session.run(None, feed, into=into)

    return Engine(run, lambda: [tensor.numpy() for tensor in run()])


def open_onnxruntime(case: Case, threads: int, *, optimised: bool = True) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(case.model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for name, array in case.inputs.items():
        binding.bind_cpu_input(name, array)
    for name in case.output_names:
        binding.bind_output(name)
    return Engine(
        lambda: session.run_with_iobinding(binding), lambda: session.run(None, case.inputs)
    )


def _mnn_variable(array: Array) -> object:
    kinds = {"f": (np.float32, MNN.expr.float), "u": (np.uint8, MNN.expr.uint8)}
    dtype, mnn_type = kinds.get(array.dtype.kind, (np.int32, MNN.expr.int))
    return MNN.expr.const(array.astype(dtype).ravel(), list(array.shape), MNN.expr.NCHW, mnn_type)


def open_mnn(case: Case, threads: int) -> Engine:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # MNN talks on the standard output
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "numThread": threads},))
    module = MNN.nn.load_module_from_file(
        str(case.converted),
        list(case.inputs),
        case.output_names,
        runtime_manager=runtime,
        shape_mutable=False,
    )
    inputs = [_mnn_variable(array) for array in case.inputs.values()]

    def outputs() -> list[Array]:
        results = [MNN.expr.convert(result, MNN.expr.NCHW) for result in module.forward(inputs)]
        return [np.array(result.read()) for result in results]

    return Engine(lambda: module.forward(inputs), outputs)


ENGINES: dict[str, Callable[[Case, int], Engine]] = {
    "pumice": open_pumice,
    "onnxruntime": open_onnxruntime,
    "mnn": open_mnn,
}
