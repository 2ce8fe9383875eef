"""Fused kernels: how many dispatches a formula takes, and what its shortcuts must keep."""

import numpy as np
import pumice
import pytest
from harness import agree, floats, model
from pumice import diagnostics

SPELLINGS = {
    "layer norm": """
        mean = ReduceMean(x, last)
        centred = Sub(x, mean)
        squares = Pow(centred, two)
        variance = ReduceMean(squares, last)
        safe = Add(variance, tiny)
        deviation = Sqrt(safe)
        standard = Div(centred, deviation)
        scaled = Mul(standard, row)
        y = Add(scaled, row)""",
    "layer norm by the mean of squares": """
        mean = ReduceMean(x, last)
        squares = Mul(x, x)
        power = ReduceMean(squares, last)
        offset = Mul(mean, mean)
        variance = Sub(power, offset)
        deviation = Sqrt(variance)
        factor = Reciprocal(deviation)
        centred = Sub(x, mean)
        y = Mul(centred, factor)""",
    "softmax": """
        top = ReduceMax(x, last)
        shifted = Sub(x, top)
        powers = Exp(shifted)
        total = ReduceSum(powers, last)
        y = Div(powers, total)""",
    "linear and GELU": """
        product = MatMul(x, matrix)
        linear = Add(product, row)
        root = Sqrt(two)
        narrowed = Div(linear, root)
        curve = Erf(narrowed)
        raised = Add(curve, one)
        doubled = Mul(linear, raised)
        y = Div(doubled, two)""",
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.unclamped
def test_a_spelled_out_formula_is_one_dispatch(device, name):
    data = model(
        f"g (float[2, 9, 40] x) => (float[2, 9, 40] y) {{ {SPELLINGS[name]} }}",
        last=[-1],
        one=np.float32(1),
        two=np.float32(2),
        tiny=np.float32(1e-5),
        row=floats(40),
        matrix=floats(40, 40),
    )
    feed = {"x": floats(2, 9, 40)}
    assert len(diagnostics.profile(agree(data, device, feed), feed)) == 1


@pytest.mark.unclamped
def test_a_norm_adds_up_the_parts_of_a_deep_product(device):
    if device == "cpu":
        pytest.skip("only a GPU gains from it")
    data = model(
        """g (float[48, 8192] x, float[48, 128] skip) => (float[48, 128] y) {
            product = MatMul(x, matrix)
            linear = Add(product, row)
            scaled = Mul(linear, row)
            total = Sub(skip, scaled)
            y = LayerNormalization(total, row, row) }""",
        row=floats(128),
        matrix=floats(8192, 128) / 90,
    )
    feed = {"x": floats(48, 8192), "skip": floats(48, 128)}
    session = agree(data, device, feed, tolerance=3e-3, precision="fp16")
    product, norm = diagnostics.profile(session, feed)[-2:]
    assert (product.sizes, norm.sizes) == ("8 M=48 N=128 K=1024", "48 K=128")


@pytest.mark.parametrize(("name", "formula"), [("ReduceMax", np.max), ("ReduceMin", np.min)])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_extreme_keeps_a_nan_from_any_place_and_makes_none(device, name, formula, axis):
    x = floats(40, 40)
    x[range(30), range(30)] = np.nan
    x[[31, 32, 31, 32], [31, 32, 32, 31]] = np.inf, np.inf, -np.inf, -np.inf
    data = model(f"g (float[40, 40] x) => (y) {{ y = {name}(x, axes) }}", axes=[axis])
    (y,) = pumice.InferenceSession(data, device=device).run(None, {"x": x})
    np.testing.assert_array_equal(y, formula(x, axis, keepdims=True))


def test_a_clamp_in_an_epilogue_keeps_a_nan(device):
    data = model(
        "g (float[4, 8] x) => (y) { sum = MatMul(x, w)\n y = Clip(sum, low, high) }",
        w=np.eye(8, dtype=np.float32),
        low=np.float32(0),
        high=np.float32(1),
    )
    x = floats(4, 8)
    x[2] = np.nan
    (y,) = pumice.InferenceSession(data, device=device).run(None, {"x": x})
    np.testing.assert_array_equal(y, np.clip(x, 0, 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_quantised_weights_with_a_zero_point_for_each_row_or_column(device, axis):
    """Only scales that stay the same along the depth can be taken out of an integer sum."""
    random = np.random.default_rng(0)
    data = model(
        f"""g (uint8[5, 12] x) => (y) {{
            left = DequantizeLinear(x, scale, zero)
            right = DequantizeLinear<axis = {axis}>(w, scales, zeros)
            y = MatMul(left, right) }}""",
        scale=np.float32(0.1),
        zero=np.uint8(100),
        w=random.integers(-128, 128, (12, 12), np.int8),
        scales=np.abs(floats(12)),
        zeros=random.integers(-128, 128, 12, np.int8),
    )
    agree(data, device, {"x": random.integers(0, 256, (5, 12), np.uint8)})


PADDED_READERS = {
    "data": "y = Conv<pads = [0, 1, 0, 0]>(spread, w)",
    "transposed": "y = ConvTranspose<strides = [2, 2]>(spread, w)",
    "weights": "padded = Pad(spread, pads)\n y = Conv<pads = [1, 1, 1, 1]>(x, padded)",
    "first factor": "padded = Pad(spread, pads)\n y = MatMul(padded, x)",
    "second factor": "padded = Pad(spread, pads)\n y = MatMul(x, padded)",
    "pool": "y = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 1, 1]>(spread)",
}


@pytest.mark.parametrize("name", PADDED_READERS)
def test_a_scalar_input_is_read_in_place_through_padding(device, name):
    """Only the padding moves with the loops: the scalar has no axis to bring into order."""
    data = model(
        f"""g (float s, float[8, 8, 8, 8] x) => (y) {{
            spread = Expand(s, shape)
            {PADDED_READERS[name]} }}""",
        shape=[8, 8, 6, 6],
        pads=[0, 0, 1, 1] * 2,
        w=floats(8, 8, 2, 2),
    )
    agree(data, device, {"s": np.array(1.5, np.float32), "x": floats(8, 8, 8, 8)})
