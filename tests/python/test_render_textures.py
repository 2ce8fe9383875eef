"""Texture against its formula, and its gradients and GridSample's against differences."""

import numpy as np
import pumice
import pytest
import render_formulas as formulas
from harness import assert_close, floats
from render_formulas import assert_slopes, run

CASES = {
    "wrapped": ((2, 5, 7, 3), False, {}),
    "clamped and shared": ((1, 4, 4, 1), False, {"border": "clamp"}),
    "nearest in zeros": ((2, 5, 3, 2), False, {"border": "zero", "filter": "nearest"}),
    "mipmaps of odd sizes": ((2, 5, 12, 2), True, {"border": "zero"}),
    "two levels": ((1, 8, 8, 4), True, {"levels": 2}),
    "nearest in a cube": ((2, 6, 3, 3, 1), False, {"filter": "nearest"}),
    "mipmaps of a cube": ((1, 6, 4, 4, 2), True, {}),
}


@pytest.mark.parametrize(("shape", "mipmapped", "attributes"), CASES.values(), ids=CASES)
def test_textures_follow_the_formula(device_if_quick, shape, mipmapped, attributes):
    size = len(shape) - 2
    inputs = [floats(*shape), floats(2, 70, size)]
    if mipmapped:
        inputs.append(floats(2, 70, 2, size) * np.exp(floats(2, 70, 1, 1) - 1.5))

    def formula(*x):
        return [formulas.texture(*x, **attributes)]

    (want,) = formula(*inputs)
    assert_close(run(device_if_quick, "Texture", inputs, **attributes), [np.float32(want)], 1e-4)
    seeds, wrt = [floats(*want.shape)], range(1 if "filter" in attributes else len(inputs))
    gradients = run(device_if_quick, "Texture", inputs, seeds=seeds, wrt=wrt, **attributes)
    assert_slopes(formula, inputs, seeds, wrt, gradients)


@pytest.mark.parametrize(("border", "want"), [("wrap", 15), ("clamp", 10), ("zero", 5)])
def test_the_edge_of_a_row(border, want):
    row, points = np.float32([[[10], [20]]]), np.float32([[[0.5, 0.5], [0, 0.5]]])
    assert run("cpu", "Texture", [row, points], border=border)[0].ravel().tolist() == [15, want]


def test_a_cube_has_no_seams():
    on_edges = np.float32([[[1, 1, 0.3], [-1, 0.6, 1], [0.2, -1, -1], [1, -1, 1], [-1, -1, -1]]])
    nudges = 1 + 1e-5 * np.eye(3, dtype=np.float32)[:, None]
    (samples,) = run("cpu", "Texture", [floats(6, 5, 5, 2), on_edges * nudges])
    np.testing.assert_allclose(samples, samples[[1, 2, 0]], atol=1e-3)


def test_wild_coordinates_spoil_only_their_own_samples(device):
    points = np.float32([[[0, 0, 0], [np.nan, 1, 1], [np.inf, 1, 0], [3e38, -3e38, 1], [1, 0, 0]]])
    (samples,) = run(device, "Texture", [np.ones((6, 2, 2, 1), np.float32), points])
    assert samples[0, [0, -1], 0].tolist() == [0, 1]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"padding_mode": "reflection", "align_corners": 1},
        {"mode": "cubic", "padding_mode": "border"},
    ],
)
def test_grid_sample_has_the_gradients_of_its_differences(device_if_quick, attributes):
    inputs, seeds = [floats(2, 3, 5, 4), 0.7 * floats(2, 6, 7, 2)], [floats(2, 3, 6, 7)]
    gradients = run(device_if_quick, "GridSample", inputs, seeds=seeds, wrt=[0, 1], **attributes)
    assert_slopes(
        lambda *x: run("cpu", "GridSample", x, **attributes), inputs, seeds, [0, 1], gradients
    )


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(1, 2, 2, 1), (1, 5, 4)], r"coordinates must be float32 \[N, ..., 2\]"),
        ([(1, 6, 2, 3, 1), (1, 5, 3)], r"cube texture must be float32 \[N, 6, S, S, C\]"),
        ([(1, 0, 2, 1), (1, 5, 2)], "has no texels"),
        ([(1, 2, 2, 1), (1, 5, 2), (1, 5, 2)], "slopes must be"),
    ],
)
def test_bad_inputs_are_named(shapes, message):
    with pytest.raises(pumice.InvalidModelError, match=message):
        run("cpu", "Texture", [floats(*shape) for shape in shapes])
