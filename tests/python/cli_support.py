"""Small models and test-data folders for the tests of the command."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def value(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def save_model(path, nodes, inputs, outputs, weights=None, metadata=None):
    constants = [numpy_helper.from_array(w, name) for name, w in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def save_identity(folder, shape, dtype=np.float32, name="x", metadata=None):
    """A model that shows what the command gave it."""
    node = helper.make_node("Identity", [name], ["y"])
    inputs, outputs = [value(name, dtype, shape)], [value("y", dtype, shape)]
    return save_model(folder / "model.onnx", [node], inputs, outputs, metadata=metadata)


def save_subtraction(folder, shape):
    node = helper.make_node("Sub", ["a", "b"], ["y"], "difference")
    inputs = [value("a", np.float32, shape), value("b", np.float32, shape)]
    return save_model(folder / "model.onnx", [node], inputs, [value("y", np.float32, shape)])


def save_convolutions(folder):
    """Two layers that do not fuse, so that a run has a barrier."""
    random = np.random.default_rng(0)
    weights = {name: random.normal(size=(8, 8, 3, 3)).astype(np.float32) for name in ("v", "w")}
    nodes = [
        helper.make_node("Conv", ["x", "v"], ["sums"], "first", pads=[1] * 4),
        helper.make_node("Relu", ["sums"], ["hidden"], "relu"),
        helper.make_node("Conv", ["hidden", "w"], ["y"], "second", pads=[1] * 4),
    ]
    x, y = (value(name, np.float32, ["batch", 8, 12, 12]) for name in "xy")
    return save_model(folder / "model.onnx", nodes, [x], [y], weights)


def save_data_set(folder, inputs, outputs, index=0):
    """`inputs` and `outputs` are lists of (name, array)."""
    data = folder / f"test_data_set_{index}"
    data.mkdir()
    for side, tensors in (("input", inputs), ("output", outputs)):
        for k, (name, array) in enumerate(tensors):
            onnx.save_tensor(numpy_helper.from_array(array, name), data / f"{side}_{k}.pb")


def run_for_output(command, model, *arguments):
    folder = model.parent / "made by run" / "résultats"
    command("run", model, "--device", "cpu", "-o", folder, *arguments)
    return np.load(folder / "output_0.npy")


def message_of(command, *arguments, status=1):
    """The one line that a failing command prints."""
    lines = command(*arguments, status=status).stderr.splitlines()
    assert len(lines) == 1, lines
    assert lines[0].startswith("pumice: ")
    return lines[0]
