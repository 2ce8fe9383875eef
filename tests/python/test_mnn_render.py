"""MNN's Texture and RasterAndInterpolate nodes."""

import numpy as np
import pumice
import pytest
import render_formulas as formulas
from harness import assert_close, floats
from mnn_writer import NHWC, as_tensor, single, table


def outputs_of(net):
    return pumice.InferenceSession(net.file, device="cpu").run(None, net.feed)


@pytest.mark.parametrize(
    ("shape", "codes", "attributes"),
    [
        ((2, 3, 4, 2), {}, {"border": "zero"}),
        ((2, 3, 4, 2), {"mode": 1, "paddingMode": 1}, {"border": "clamp", "filter": "nearest"}),
        ((2, 6, 3, 3, 2), {"paddingMode": 3}, {}),
    ],
)
def test_texture_and_its_gradient(shape, codes, attributes):
    texture, points, seed = (
        floats(*shape),
        floats(2, 4, 5, len(shape) - 2),
        floats(2, 4, 5, 2, seed=1),
    )
    want = formulas.texture(texture, points.reshape(2, 20, -1), **attributes).reshape(seed.shape)
    net = single("Texture", [texture, points], table("GridSample", **codes), layout=NHWC)
    assert_close(outputs_of(net), [as_tensor(want)])
    backward = table("GridSample", **codes, backward=1)
    (gradient,) = outputs_of(single("Texture", [seed, points, list(shape)], backward, layout=NHWC))
    assert np.vdot(gradient, texture) == pytest.approx(np.vdot(want, seed), abs=1e-4)


def primitive(number):
    return table("Extra", attr=[table("Attribute", key="primitiveType", i=number)])


@pytest.mark.parametrize("parameter", [None, primitive(4)])
def test_triangles(parameter):
    positions, triangles = floats(2, 9, 4) + np.float32([0, 0, 0, 2]), np.arange(9).reshape(3, 3)
    attributes = [floats(2, 9, 3), floats(9, 1)]
    cover = formulas.cover(positions, triangles, 11, 14)
    assert set(cover.ravel()) == {-1, 0, 1, 2}
    weights, depth, _ = formulas.rasterise(positions, triangles, cover)
    want = [np.stack([weights[..., 0], weights[..., 1], depth, cover + 1], -1)]
    want += [formulas.interpolate(x, triangles, cover, weights) for x in attributes]
    operands = [[0, 0, 14, 11], triangles, positions, *attributes]
    net = single("RasterAndInterpolate", operands, parameter, outputs=3)
    assert_close(outputs_of(net), [as_tensor(y) for y in want], 1e-4)


def test_the_depth_sort():
    points = np.float32([[0, 0, z, 7] for z in (0.5, 1.5, 0.25, np.nan, 0.249999)])
    matrix = np.eye(4)
    matrix[3, 2:], matrix[2, 2] = (0, 2), 2
    count, pairs = outputs_of(single("RasterAndInterpolate", [points, matrix], primitive(6), 2))
    assert count.tolist() == [3]
    assert pairs[:3].tolist() == [[16383, 4], [16383, 2], [32767, 0]]


def test_other_primitives_are_refused():
    with pytest.raises(pumice.UnsupportedError, match="primitiveType 2 is not supported"):
        outputs_of(single("RasterAndInterpolate", [floats(1), floats(1)], primitive(2)))
