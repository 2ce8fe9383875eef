"""ONNX's Gradient operator: its meaning, its errors, and each operator against differences."""

import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats
from onnx import TensorProto, helper, numpy_helper
from random_nodes import MAKERS, Dice
from single_node import Node, Weight, slow_on_vulkan

TRAINING = "ai.onnx.preview.training"


def session_of(text, device="cpu", **weights):
    header = f'<ir_version: 10, opset_import: ["" : 21, "{TRAINING}" : 1, "local" : 1]>'
    proto = onnx.parser.parse_model(header + text.replace("Gradient", f"{TRAINING}.Gradient"))
    for name, value in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return pumice.InferenceSession(proto.SerializeToString(), device=device)


def test_weights_with_equal_contents_have_their_own_gradients(device):
    ones, x = np.ones(3, np.float32), floats(3)
    session = session_of(
        """g (float[3] x) => (y, da, db, dx) {
            ax = Mul(a, x)  bb = Mul(b, b)  y = Add(ax, bb)
            da, db, dx = Gradient<xs = ["a", "b", "x"], y = "y">(a, b, x) }""",
        device,
        a=ones,
        b=ones,
    )
    assert_close(session.run(None, {"x": x}), [x + 1, x, 2 * ones, ones])
    assert_close(session.run(["db"], {"x": x}), [2 * ones])


def test_the_inputs_say_where_the_gradient_is_taken():
    session = session_of(
        """g (float[3] x, float[3] z, float[3] x2, float[3] z2) => (dx, y) {
            dx = Gradient<xs = ["x"], zs = ["z"], y = "y">(x2, z2)
            s = Sin(x)  y = Mul(s, z) }"""
    )
    x, z, x2, z2 = floats(4, 3)
    got = session.run(None, {"x": x, "z": z, "x2": x2, "z2": z2})
    assert_close(got, [np.cos(x2) * z2, np.sin(x) * z])


def test_named_values_are_independent():
    session = session_of(
        """g (float[3] x) => (y, partial, dh, held, total) {
            h = Exp(x)  y = Mul(h, x)
            partial, dh = Gradient<xs = ["x", "h"], y = "y">(x, h)
            held = Gradient<xs = ["x"], zs = ["h"], y = "y">(x, h)
            total = Gradient<xs = ["x"], y = "y">(x) }"""
    )
    x = floats(3)
    h = np.exp(x)
    assert_close(session.run(None, {"x": x}), [h * x, h, x, h, h * (1 + x)])


@pytest.mark.parametrize("outputs", [["d3"], ["y", "d1", "d2", "d3"]])
def test_gradients_of_gradients(outputs):
    session = session_of(
        """g (float[3] x) => (d3) {
            y = Sin(x)
            d1 = Gradient<xs = ["x"], y = "y">(x)
            d2 = Gradient<xs = ["x"], y = "d1">(x)
            d3 = Gradient<xs = ["x"], y = "d2">(x) }"""
    )
    x = floats(3)
    assert_close(session.run(outputs, {"x": x})[-1:], [-np.cos(x)])


def test_a_result_and_its_gradient_share_their_random_numbers():
    session = session_of(
        """g () => (y, dw) {
            y = Dropout(w, ratio, training)
            dw = Gradient<xs = ["w"], y = "y">(w) }""",
        w=np.ones(200, np.float32),
        ratio=np.float32(0.5),
        training=np.True_,
    )
    y, dw = session.run(None, {})
    assert set(y) == {0, 2}
    np.testing.assert_array_equal(dw, y)


LOOP = """g (float[3] x, int64 n, bool[3] keep) => (dx) {{
    yes = Constant<value = bool {{1}}>()
    power = Loop(n, yes, x) <body = body (int64 i, bool go, float[3] p) => (bool on, float[3] q) {{
        q = Mul(p, x)  {condition} }}>
    some = Compress(power, keep)
    y = local.Twice(some)
    dx = Gradient<xs = ["x"], y = "y">(x) }}
<domain: "local", opset_import: ["" : 21]> Twice (a) => (b) {{ b = Add(a, a) }}"""
LOOP_FEED = {"x": floats(3), "n": np.int64(2), "keep": np.array([True, False, True])}


def test_through_loops_functions_and_sizes_that_depend_on_data(device):
    session = session_of(LOOP.format(condition="on = Identity(go)"), device)
    for _ in range(2):
        expected = 6 * LOOP_FEED["x"] ** 2 * LOOP_FEED["keep"]
        assert_close(session.run(None, LOOP_FEED), [expected])


def test_a_loop_that_is_not_written_out_is_named():
    condition = "m = ReduceMax<keepdims = 0>(q)  on = Equal(m, m)"
    text = LOOP.format(condition=condition)
    with pytest.raises(pumice.UnsupportedError, match='Loop "power" has no gradient'):
        session_of(text).run(None, LOOP_FEED)

    past_it = session_of(text.replace('["x"], y = "y">(x)', '["power"], y = "y">(power)'))
    assert_close(past_it.run(None, LOOP_FEED), [np.float32([2, 0, 2])])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ('d = Gradient<xs = ["x"], y = "z">(x)', 'no value named "z"'),
        ('d = Gradient<xs = ["w"], y = "x">(x)', 'no value named "w"'),
        ('d = Gradient<xs = ["x"], y = "x">(x, x)', "an input for each"),
        ('d = Gradient<y = "x">(x)', "xs"),
        ('n = Shape(x) d = Gradient<xs = ["n"], y = "x">(n)', '"n" must be a tensor of floats'),
        ('n = Shape(x) d = Gradient<xs = ["x"], y = "n">(x)', "only floats have gradients"),
        ('d = Gradient<xs = ["x"], y = "y">(x) y = Sin(d)', "depends on its own gradient"),
    ],
)
def test_errors(nodes, message):
    with pytest.raises(pumice.Error, match=message):
        session_of(f"g (float[3] x) => (d) {{ {nodes} }}").run(None, {"x": floats(3)})


# Every operator, against central differences of its own lowering in float64


def in_float64(model):
    proto = onnx.load_from_string(model)
    for declared in proto.graph.input:
        if declared.type.tensor_type.elem_type == TensorProto.FLOAT:
            declared.type.tensor_type.elem_type = TensorProto.DOUBLE
    for weight in proto.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            wide = numpy_helper.to_array(weight).astype(np.float64)
            weight.CopyFrom(numpy_helper.from_array(wide, weight.name))
    return pumice.InferenceSession(proto.SerializeToString(), device="cpu")


def with_gradients(model, names, seed):
    proto = onnx.load_from_string(model)
    graph = proto.graph
    gradients = [f"d{name}" for name in names]
    graph.initializer.append(numpy_helper.from_array(seed, "seed"))
    graph.node.append(helper.make_node("Mul", [graph.output[0].name, "seed"], ["weighted"]))
    graph.node.append(
        helper.make_node("Gradient", names, gradients, domain=TRAINING, xs=names, y="weighted")
    )
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, gradients))
    proto.opset_import.append(helper.make_opsetid(TRAINING, 1))
    return proto.SerializeToString()


def check_differences(node, device):
    """False if the node has nothing to differentiate."""
    names = [name for name, value in node.feed.items() if value.dtype == np.float32]
    y = node.run()[0]
    if not names or y.dtype != np.float32 or not y.size or not np.isfinite(y).all():
        return False
    seed = floats(*y.shape)
    session = pumice.InferenceSession(with_gradients(node.model, names, seed), device=device)
    wide = in_float64(node.model)
    feed = node.feed | {name: node.feed[name].astype(np.float64) for name in names}
    checked = False
    for name, gradient in zip(names, session.run(None, node.feed), strict=True):
        direction = floats(*gradient.shape, seed=1).astype(np.float64)
        above, here, below = (
            wide.run(None, feed | {name: feed[name] + distance * direction})[0]
            for distance in (1e-6, 0, -1e-6)
        )
        bend = above - 2 * here + below if above.shape == here.shape == below.shape else np.inf
        if np.abs(bend).max() > 1e-8 * (1 + np.abs(here).max()):
            continue  # a tie or a step
        checked = True
        terms = gradient * direction
        measured = np.sum((above - below) * seed) / 2e-6
        allowed = 1e-3 * np.abs(terms).sum() + 1e-4
        assert abs(terms.sum() - measured) <= allowed, f"{node.op_type}, input {name}"
    return checked


WITHOUT_GRADIENTS = {"suppression"}


@slow_on_vulkan
@pytest.mark.parametrize("maker", sorted(MAKERS.keys() - WITHOUT_GRADIENTS))
def test_random_nodes(maker, device):
    checked = [check_differences(MAKERS[maker](Dice(seed)), device) for seed in range(12)]
    assert any(checked)


SMOOTH = """Asin Asinh Acos Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu HardSigmoid HardSwish Mish Neg
Sigmoid Sin Sinh Softplus Softsign Tan Tanh"""


@pytest.mark.parametrize("op_type", SMOOTH.split())
def test_functions_at_zero_and_around_it(op_type):
    for x in (0, 0.1, -0.3, 0.7, -0.9):
        assert check_differences(Node(op_type, [np.float32([x])]), "cpu")


@pytest.mark.parametrize("op_type", ["Asinh", "Celu", "Elu", "Gelu", "Mish", "Selu", "Softplus"])
def test_a_form_that_overflows_where_it_is_not_used_leaves_no_nan(op_type):
    assert check_differences(Node(op_type, [np.float32([-1e4, -200, 200, 1e4])]), "cpu")


@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_attention_with_a_row_that_sees_no_key(dtype):
    allowed = np.array([[False, False, False], [True, False, True]])
    mask = Weight(allowed if dtype is bool else np.where(allowed, 0, -np.inf).astype(dtype))
    inputs = [floats(1, 2, 2, 4), floats(1, 2, 3, 4), floats(1, 2, 3, 4, seed=1), mask]
    assert check_differences(Node("Attention", inputs, version=23), "cpu")


def test_sign_is_flat_at_zero_too():
    text = 'g (float[3] x) => (d) { y = Sign(x)  d = Gradient<xs = ["x"], y = "y">(x) }'
    assert not session_of(text).run(None, {"x": np.float32([-1, 0, 1])})[0].any()


def test_batch_normalization_in_training(device):
    statistics = [Weight(np.zeros(4, np.float32)), Weight(np.ones(4, np.float32))]
    inputs = [floats(3, 4, 5, 2), floats(4), floats(4, seed=1), *statistics]
    assert check_differences(Node("BatchNormalization", inputs, 3, training_mode=1), device)
