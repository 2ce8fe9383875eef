"""Formulas that an exporter spelled out in elementary operators are one dispatch each."""

import numpy as np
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
