"""The render operators on empty, single and misfitting shapes, where they must not crash."""

import numpy as np
import pumice
import pytest
from harness import assert_close
from pumice import diagnostics

# A letter is a size. An input that starts with "i" has integers.
SIGNATURES = [
    ("Rasterise", "NV4 iT3", 4),
    ("Interpolate", "NVC iT3 iNHW NHWK3", 1),
    ("Antialias", "NHWC NV4 iT3 iNHW", 1),
    ("Texture", "NHWC NP2 NP22", 1),
    ("Texture", "6SSC NHW3 NHW23", 1),
    ("ProjectSplats", "P3 P3 P4 P4C N44 N4", 3),
    ("DrawSplats", "NP3 NP3 P NPC", 1),
]


def random_model(random, op_type, signature, outputs):
    """Its outputs are the node's, and their gradients. Some operands are constants."""
    sizes = {letter: random.choice([0, 1, 2, 3], p=[0.1, 0.4, 0.2, 0.3]) for letter in "NVTCHWKPS"}
    b, feed, operands, variables = pumice.Builder(), {}, [], []
    for number, form in enumerate(signature.split()):
        shape = [sizes[c] if c.isalpha() else int(c) for c in form.removeprefix("i")]
        if random.random() < 0.04:
            shape = random.integers(0, 4, random.integers(0, 5)).tolist()
        array = random.uniform(-1, 3, shape).astype(np.int32 if form[0] == "i" else np.float32)
        if random.random() < 0.3:
            operands.append(b.constant(array))
            continue
        feed[f"x{number}"] = array
        operands.append(b.input(f"x{number}", array.dtype, shape))
        variables += [] if form[0] == "i" else operands[-1:]
    screen = {"height": random.choice([1, 17]), "width": random.choice([1, 3])}
    results = b.node(op_type, *operands, outputs=outputs, domain="pumice", **screen)
    squares = b.op("Mul", results[-1], results[-1])
    results += pumice.gradient(squares, variables) if variables else []
    for number, result in enumerate(results):
        b.output(f"y{number}", result)
    return b.finish(), feed


@pytest.mark.parametrize("case", SIGNATURES, ids=lambda case: case[0])
def test_odd_shapes_give_the_evaluators_results_or_an_error(case):
    ran, cpu = 0, pumice.Device("cpu")
    for seed in range(50):
        model, feed = random_model(np.random.default_rng(seed), *case)
        try:
            want = pumice.InferenceSession(model, device=diagnostics.reference()).run(None, feed)
        except pumice.InvalidModelError:
            continue
        assert_close(pumice.InferenceSession(model, device=cpu).run(None, feed), want, 1e-2)
        ran += 1
    assert ran > 15
