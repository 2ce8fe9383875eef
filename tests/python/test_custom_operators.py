"""Operators that are defined here, inside ONNX models."""

import pickle

import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from pumice import diagnostics


def gate(b, x, bias=None, *, slope=1.0):
    """Splits the last axis in two, and gates one half by the other."""
    half = x.shape[-1] // 2
    value, control = b.node("Split", x, [half, half], axis=-1, outputs=2)
    control = b.op("Mul", control, np.array(slope, x.dtype))
    gated = b.op("Mul", value, b.op("Sigmoid", control))
    return b.op("Add", gated, bias) if bias else gated


def above_median(x, *, scale):
    median = np.median(x)
    return x[x > median] * scale, median


OPERATORS = [
    pumice.Operator("Gate", "local", lower=gate),
    pumice.Operator("AboveMedian", "local", compute=above_median),
]
BOTH = """g (float[N, 5] x) => (float[?] y, float median) {
    product = MatMul(x, w)
    gated = local.Gate <slope = 0.5> (product)
    kept, median = local.AboveMedian <scale = float[1] {3}> (gated)
    y = Neg(kept)
}"""


def test_one_of_each_kind_runs_inside_a_model(device):
    w = floats(5, 8)
    session = pumice.InferenceSession(model(BOTH, w=w), device=device, operators=OPERATORS)
    for copy in (session, session, pickle.loads(pickle.dumps(session))):
        for x in (floats(3, 5), floats(7, 5), floats(3, 5, seed=1)):
            product = x @ w
            gated = product[:, :4] / (1 + np.exp(-0.5 * product[:, 4:]))
            median = np.median(gated)
            assert_close(copy.run(None, {"x": x}), [-3 * gated[gated > median], np.array(median)])


def test_a_lowering_is_fused_with_its_neighbours(device):
    text = "g (float[9, 16] x) => (float[9, 8] y) { a = Abs(x) g = local.Gate(a) y = Neg(g) }"
    data = model(text)
    session = pumice.InferenceSession(data, device=device, operators=OPERATORS)
    [dispatch] = diagnostics.profile(session, {"x": floats(9, 16)})
    assert [node.op_type for node in dispatch.nodes] == ["Abs", "Gate", "Neg"]


def test_large_constants_of_a_lowering_outlive_it(device):
    def project(b, x):
        table = floats(x.shape[-1], 40)
        return b.op("MatMul", b.op("MatMul", x, table), b.op("Constant", value=table.T))

    data = model("g (float[4, K] x) => (float[4, K] y) { y = local.Project(x) }")
    operators = [pumice.Operator("Project", "local", lower=project)]
    session = pumice.InferenceSession(data, device=device, operators=operators)
    for size in (20, 21, 20):
        x, table = floats(4, size), floats(size, 40)
        assert_close(session.run(None, {"x": x}), [x @ table @ table.T])


def test_they_see_attributes_through_functions_and_loops(device):
    seen = []

    def shift(x, missing, step, **attributes):
        seen.append((missing, attributes))
        return x + step

    text = """g (float[3] x) => (float[3] y) { y = local.Thrice <amounts = [4, 5]> (x) }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    Thrice <amounts> (x) => (y) {
        n = Constant <value_int = 3> ()
        step = Constant <value_float = 2.0> ()
        y = Loop (n, , x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] u) {
            d = Identity(c)
            u = local.Shift <a: ints = @amounts, b = "é", c = ["x", "y"], d = [0.5]> (v, , step)
        }>
    }"""
    operators = [pumice.Operator("Shift", "local", compute=shift)]
    session = pumice.InferenceSession(model(text), device=device, operators=operators)
    for _ in range(2):
        assert_close(session.run(None, {"x": floats(3)}), [floats(3) + 6])
    assert seen == [(None, {"a": [4, 5], "b": "é", "c": ["x", "y"], "d": [0.5]})] * 6


def test_a_host_function_gets_constants_in_their_own_type():
    text = "g () => (float16[2] y) { n = Neg(w) y = local.Same(n) }"
    operators = [pumice.Operator("Same", "local", compute=lambda x: x)]
    data = model(text, w=np.float16([1.5, 2]))
    session = pumice.InferenceSession(data, device="cpu", operators=operators)
    assert_close(session.run(None, {}), [np.float16([-1.5, -2])])


def test_one_takes_the_place_of_a_standard_operator():
    def text(name):
        return model(f"g (float[5] x) => (float[5] y) {{ y = {name}(x) }}")

    operators = [pumice.Operator("Relu", lower=lambda b, x: b.op("Softplus", b.op("Identity", x)))]
    session = pumice.InferenceSession(text("Relu"), device="cpu", operators=operators)
    feed = {"x": floats(5)}
    assert_close(session.run(None, feed), onnxruntime_session(text("Softplus")).run(None, feed))


def divide_by_zero(*_):
    return 1 / 0


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"compute": divide_by_zero}, r"node 0 \(Mine\): divide_by_zero raised ZeroDivisionError"),
        ({"lower": divide_by_zero}, r"node 0 \(Mine\): divide_by_zero raised ZeroDivisionError"),
        ({"compute": lambda x: ()}, "did not give output 0"),
        ({"compute": lambda x: None}, "returned None"),
        ({"compute": lambda x: np.zeros([1] * 13)}, "at most 12 dimensions"),
        ({"lower": lambda b, x: ()}, "did not set output 0"),
        ({"lower": lambda b, x: b.input("more", np.float32)}, "cannot add an input"),
        ({"lower": lambda b, x: b.op("Mine", x, domain="local")}, r"step 0 \(Mine\): it is not"),
        ({"lower": lambda b, x: b.op("Add", x, [1.0, 2.0])}, r"step 0 \(Add\): shapes \[5\] and"),
        ({}, "Mine needs either lower or compute"),
    ],
)
def test_failures_name_their_cause(functions, message):
    data = model("g (float[5] x) => (float[5] y) { y = local.Mine(x) }")
    operators = [pumice.Operator("Mine", "local", **functions)]
    with pytest.raises(pumice.Error, match=message):
        pumice.InferenceSession(data, device="cpu", operators=operators).run(None, {"x": floats(5)})


def test_a_lowering_has_a_gradient():
    b = pumice.Builder()
    x = b.input("x", np.float32, [2])
    b.node("Gate", x, domain="local", outputs=["y"])
    b.output("dx", b.op("Gradient", x, domain="ai.onnx.preview.training", xs=["x"], y="y"))
    session = pumice.InferenceSession(b.finish(), device="cpu", operators=OPERATORS)
    assert_close(session.run(None, {"x": [3, 0]}), [np.float32([0.5, 0.75])])
