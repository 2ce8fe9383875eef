"""Models that are made in code, against the same models as files."""

import gc
import pickle

import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session

LAYER = """layer (float[N, 6] x) => (float[N, 80] y) { product = MatMul(x, w) y = Tanh(product) }"""


def test_a_built_model_gives_what_its_file_would(device):
    w = floats(4, 3, 3, 3)
    data = model(
        """g (float[N, 3, 8, 8] x) => (float[N, 2, 4, 4] top, int64[N, 2, 4, 4] where) {
            c = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)
            g = Gelu <approximate = "tanh"> (c)
            s = Add(g, c)
            l = LeakyRelu <alpha = 0.3> (s)
            m = Clip(l, , most)
            top, where = TopK <axis = 1> (m, k)
        }""",
        w=w,
        most=np.float32(90),
        k=[2],
    )
    b = pumice.Builder()
    x = b.op("Conv", b.input("x", np.float32, ["N", 3, 8, 8]), w, pads=[1] * 4, strides=(2, 2))
    x = b.op("LeakyRelu", b.op("Add", b.op("Gelu", x, approximate="tanh"), x), alpha=0.3)
    top, where = b.node("TopK", b.op("Clip", x, None, 90.0), [2], axis=1, outputs=2)
    b.output("top", top)
    b.output("where", where)
    session = pumice.InferenceSession(b.finish(), device=device)
    assert session.get_inputs() == [pumice.NodeArg("x", "tensor(float)", [None, 3, 8, 8])]
    feed = {"x": floats(2, 3, 8, 8)}
    assert_close(session.run(["top", "where"], feed), onnxruntime_session(data).run(None, feed))


def test_a_called_model_keeps_its_bytes_and_takes_other_weights(device):
    x, w, other = floats(2, 6), floats(6, 80), floats(6, 80, seed=1)
    b = pumice.Builder()
    [first] = b.call(model(LAYER, w=w))
    given = {"x": b.find("x"), "w": b.input("other", np.float32)}
    b.call(model(LAYER, w=w), given, prefix="second/")
    b.output("y", first)
    b.output("z", b.find("second/product"))
    session = pumice.InferenceSession(b.finish(), device=device)
    del b, first, given
    gc.collect()
    assert session.get_outputs()[0] == pumice.NodeArg("y", "tensor(float)", ["N", 80])
    assert_close(session.run(None, {"x": x, "other": other}), [np.tanh(x @ w), x @ other])


def test_tensors_and_models_are_attributes():
    def constant(values):
        branch = pumice.Builder()
        branch.output("out", branch.op("Constant", value=values))
        return branch.finish()

    b = pumice.Builder()
    yes = np.array([1, -2, 3], onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4))
    branches = {"then_branch": constant(yes), "else_branch": constant(np.int8([[7]]))}
    b.output("y", b.op("Cast", b.op("If", b.input("c", bool, []), **branches), to=6))
    session = pumice.InferenceSession(b.finish(), device="cpu")
    assert session.run(None, {"c": True})[0].tolist() == [1, -2, 3]
    assert session.run(None, {"c": False})[0].tolist() == [[7]]


def test_mistakes_are_named():
    b = pumice.Builder()
    x = b.input("x", np.float32)
    with pytest.raises(pumice.InvalidArgumentError, match="another builder"):
        pumice.Builder().op("Neg", x)
    with pytest.raises(pumice.InvalidArgumentError, match='attribute "axis" cannot be None'):
        b.op("Softmax", x, axis=None)
    with pytest.raises(pumice.InvalidArgumentError, match='no value named "z"'):
        b.find("z")
    b.output("y", b.op("Unheard", x, domain="of"))
    built = b.finish()
    with pytest.raises(pumice.UnsupportedError, match=r"unsupported operator: of\.Unheard"):
        pumice.InferenceSession(built, device="cpu")
    with pytest.raises(pumice.UnsupportedError, match="cannot be pickled"):
        pickle.dumps(built)
    with pytest.raises(pumice.InvalidArgumentError, match="the builder is finished"):
        b.op("Neg", x)


def test_a_gradient_in_a_called_model_follows_its_renamed_values():
    inner = pumice.Builder()
    x = inner.input("x", np.float32, [1])
    inner.node("Mul", x, x, outputs=["y"])
    inner.output("dx", inner.op("Gradient", x, domain="ai.onnx.preview.training", xs=["x"], y="y"))
    b = pumice.Builder()
    [tripled] = b.node("Mul", b.input("x", np.float32, [1]), 3.0, outputs=["y"])
    b.output("slope", b.call(inner.finish(), [tripled])[0])
    session = pumice.InferenceSession(b.finish(), device="cpu")
    assert session.run(None, {"x": [5]})[0].tolist() == [30]
