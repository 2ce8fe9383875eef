"""Functions at the arguments that Vulkan promises least about, against NumPy."""

import numpy as np
import pumice
import pytest
from pumice import diagnostics
from single_node import Node


@pytest.mark.parametrize(("op_type", "function"), [("Sin", np.sin), ("Cos", np.cos)])
def test_angles_of_every_size(device, op_type, function):
    sizes = np.random.default_rng(0).uniform(1, 2, (8, 128)) * 2.0 ** np.arange(128)
    x = np.concatenate([sizes, -sizes, [[np.inf, -np.inf, np.nan, 8192] * 32]], dtype=np.float32)
    with np.errstate(invalid="ignore"):
        expected = function(np.float64(x))
    np.testing.assert_allclose(Node(op_type, [x]).run(device)[0], expected, rtol=0, atol=1e-6)


def test_high_powers(device):
    x = np.float32([0.999, -0.999, 1.0001, 0.99999, 1.5, 0.5, 2, -1])
    y = np.float32([5000, 1001, 1e5, -1e6, 100.5, np.inf, np.inf, 1e30])
    np.testing.assert_allclose(Node("Pow", [x, y]).run(device)[0], np.float64(x) ** y, rtol=2e-5)


def test_a_device_that_may_assume_no_nans_keeps_them(vulkan):
    x, y = np.float32(np.meshgrid(*[[np.nan, -np.inf, -1, 0, 2, np.inf]] * 2))
    b = pumice.Builder()
    left, right = (b.input(name, np.float32, x.shape) for name in "xy")
    results = [b.op(name, left, right) for name in ("Min", "Max", "Equal", "LessOrEqual")]
    results.append(b.op("Where", b.op("Less", left, right), right, left))
    results.append(b.op("Relu", left))
    for k, result in enumerate(results):
        b.output(f"z{k}", result)
    device = diagnostics.DeviceInModes(vulkan, guaranteed_limits=True)
    got = pumice.InferenceSession(b.finish(), device=device).run(None, {"x": x, "y": y})
    extremes = [np.minimum(x, y), np.maximum(x, y)]
    expected = [*extremes, x == y, x <= y, np.where(x < y, y, x), np.maximum(x, 0)]
    for ours, wanted in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, wanted)
