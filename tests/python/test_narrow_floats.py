"""Arithmetic whose results are floats narrower than float32, against worked values."""

import numpy as np
import pumice
import pytest
from harness import model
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


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_halves_between_products_are_rounded_without_bias(vulkan, storage):
    """Each layer gains 0.9 of a half's last place, which rounding towards zero would lose."""
    layers = "".join(f"v{k + 1} = Gemm(v{k}, eye, gain)\n" for k in range(8))
    text = f"g (float[64, 64] v0) => (float[64, 64] v8) {{ {layers} }}"
    data = model(text, eye=np.eye(64, dtype=np.float32), gain=np.full(64, 0.9 / 1024, np.float32))
    session = pumice.InferenceSession(data, device=vulkan, precision="fp16", storage=storage)
    [got] = session.run(None, {"v0": np.ones((64, 64), np.float32)})
    np.testing.assert_allclose(got, 1 + 8 * 0.9 / 1024, rtol=0, atol=1 / 1024)
