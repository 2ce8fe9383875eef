"""Arithmetic whose results are floats narrower than float32, against worked values."""

import numpy as np
import pumice
from onnx import TensorProto
from single_node import Node


def test_a_scatter_adds_to_halves(device):
    inputs = [np.float16([1, 2, 3]), np.int64([2, 0, 2]), np.float16([0.5, 4, 8])]
    node = Node("ScatterElements", inputs, reduction="add")
    session = pumice.InferenceSession(node.model, device=device, precision="fp16")
    assert session.run(None, node.feed)[0].tolist() == [5, 2, 11.5]


def test_a_cast_to_an_exponent_rounds_up(device):
    b = pumice.Builder()
    exponents = b.op("Cast", b.input("x", np.float32, [4]), to=TensorProto.FLOAT8E8M0)
    b.output("y", b.op("Cast", exponents, to=TensorProto.FLOAT))
    session = pumice.InferenceSession(b.finish(), device=device)
    (y,) = session.run(None, {"x": np.float32([0.3, 1, 5, np.nan])})
    np.testing.assert_array_equal(y, [0.5, 1, 8, np.nan])
