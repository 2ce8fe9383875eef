"""Models of one operator that only moves memory. A batch of 64 makes tensors of 256 MB."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.workload import Array, Workload

_SAMPLES = 3
_SIDE = 1024


@dataclass(frozen=True)
class _Case:
    node: onnx.NodeProto
    x: Array
    outputs: list[Array]
    """By the operator's formula."""
    constants: dict[str, Array] = field(default_factory=dict)


def _normal(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _softmax(axis: int) -> _Case:
    x = _normal(_SAMPLES, _SIDE, _SIDE)
    y = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    return _Case(helper.make_node("Softmax", ["x"], ["y"], axis=axis), x, [y])


def _one_hot() -> _Case:
    x = np.random.default_rng(0).integers(_SIDE, size=(_SAMPLES, _SIDE))
    constants = {"depth": np.array(_SIDE), "values": np.array([0, 1], np.float32)}
    node = helper.make_node("OneHot", ["x", *constants], ["y"])
    return _Case(node, x, [np.eye(_SIDE, dtype=np.float32)[x]], constants)


def _dilation() -> _Case:
    x, weights = _normal(_SAMPLES, 16, 256, 256), _normal(16, 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    y = np.max([windows[..., i, j] + weights[:, i, j, None, None] for i, j in np.ndindex(3, 3)], 0)
    node = helper.make_node("Dilation2D", ["x", "w"], ["y"], domain="pumice", pads=[1, 1, 1, 1])
    return _Case(node, x, [y], {"w": weights})


def _raster_diff() -> _Case:
    x = _normal(_SAMPLES, 512, 512, 4)
    dx = np.diff(x, axis=2, append=x[:, :, -1:])
    dy = np.diff(x, axis=1, append=x[:, -1:])
    return _Case(helper.make_node("RasterDiff", ["x"], ["dx", "dy"], domain="pumice"), x, [dx, dy])


OPERATORS: dict[str, Callable[[], _Case]] = {
    "softmax_last": partial(_softmax, 2),
    "softmax_middle": partial(_softmax, 1),
    "one_hot": _one_hot,
    "dilation": _dilation,
    "raster_diff": _raster_diff,
}


def _declare(name: str, samples: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(samples.dtype)
    return helper.make_tensor_value_info(name, element, ["batch", *samples.shape[1:]])


def export_operator(name: str, workload: Workload) -> None:
    """Does nothing if the workload exists."""
    if workload.exists():
        return
    workload.folder.mkdir(parents=True, exist_ok=True)
    case = OPERATORS[name]()
    graph = helper.make_graph(
        [case.node],
        name,
        [_declare("x", case.x)],
        [_declare(*pair) for pair in zip(case.node.output, case.outputs, strict=True)],
        [numpy_helper.from_array(array, key) for key, array in case.constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("pumice", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), workload.model)
    workload.save_samples({"x": case.x}, case.outputs)
