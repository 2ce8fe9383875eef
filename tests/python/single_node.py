"""Models of one node, run by pumice and by ONNX Runtime."""

from dataclasses import dataclass

import numpy as np
import pumice
import pytest
from harness import onnxruntime_session
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"


@dataclass
class Weight:
    """An input that is stored in the model."""

    array: np.ndarray


class Draw:
    """Seeded arrays."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def normal(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def scales(self, *shape):
        return np.asarray(self.random.uniform(0.01, 0.05, shape), np.float32)

    def codes(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return np.asarray(self.random.integers(limits.min, limits.max + 1, shape), dtype)

    def below(self, end, *shape, dtype=np.int32):
        return np.asarray(self.random.integers(0, end, shape), dtype)


class Node:
    """`inputs` are arrays, Weights or None. `outputs` is a count, or the positions to ask for."""

    def __init__(self, op_type, inputs, outputs=1, domain="", version=22, **attributes):
        self.op_type, self.feed = op_type, {}
        names, declared, weights = [], [], []
        for position, value in enumerate(inputs):
            name = "" if value is None else f"x{position}"
            names.append(name)
            if isinstance(value, Weight):
                weights.append(numpy_helper.from_array(np.asarray(value.array), name))
            elif value is not None:
                array = self.feed[name] = np.asarray(value)
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                declared.append(helper.make_tensor_value_info(name, element, array.shape))
        wanted = range(outputs) if isinstance(outputs, int) else outputs
        results = [f"y{k}" if k in wanted else "" for k in range(max(wanted) + 1)]
        node = helper.make_node(op_type, names, results, domain=domain, **attributes)
        undeclared = [helper.make_empty_tensor_value_info(name) for name in results if name]
        graph = helper.make_graph([node], op_type, declared, undeclared, weights)
        opsets = [helper.make_opsetid("", version), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        self.model = model.SerializeToString()

    def run(self, device="cpu"):
        return pumice.InferenceSession(self.model, device=device).run(None, self.feed)

    def reference(self):
        return onnxruntime_session(self.model).run(None, self.feed)

    def check(self, device, expected=None):
        """Floats agree to 1e-4 of the largest value. An 8-bit code at a tie may be a step off."""
        for got, want in zip(self.run(device), expected or self.reference(), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                bound = 1e-4 * np.abs(want).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=0, atol=bound)
            else:
                steps = np.abs(got.astype(np.int64) - want)
                assert steps.max(initial=0) <= (want.itemsize == 1)
                assert np.count_nonzero(steps) <= 1 + want.size // 100

    def refuses(self, message):
        with pytest.raises(pumice.Error, match=message):
            self.run()


def microsoft(op_type, inputs, outputs=1, **attributes):
    return Node(op_type, inputs, outputs, MICROSOFT, **attributes)


def cases(nodes):
    """Runs a test on each node of a dictionary."""
    return pytest.mark.parametrize("node", nodes.values(), ids=nodes.keys())


# A lowering is the same on every device, and a software driver compiles slowly.
slow_on_vulkan = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("vulkan", marks=pytest.mark.slow)], indirect=True
)
