"""Functions at the arguments where a GPU's built-ins lose their precision, against NumPy."""

import numpy as np
import pytest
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
