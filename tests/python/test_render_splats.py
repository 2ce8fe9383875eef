"""ProjectSplats and DrawSplats against their formulas, and reading splats from PLY files."""

import numpy as np
import pumice
import pytest
import render_formulas as formulas
from harness import assert_close, floats
from ply_files import ply, splat_columns
from pumice.splats import read_ply
from render_formulas import assert_slopes, run

SCREEN = {"height": 35, "width": 41}


def flat_splats(batch, count, channels, size=4.0):
    random = np.random.default_rng(count)
    centres = random.uniform([-5, -5, 1], [45, 40, 9], (batch, count, 3))
    roots = size * random.standard_normal((batch, count, 2, 2))
    covariances = (roots @ roots.mT + 0.3 * np.eye(2))[..., [0, 0, 1], [0, 1, 1]]
    opacities, colours = random.uniform(0, 1.1, count), random.random((batch, count, channels))
    return [x.astype(np.float32) for x in (centres, covariances, opacities, colours)]


def assert_same_picture(got, want):
    """Rounding may take an alpha across its threshold of 1/255."""
    errors = np.abs(got - want)
    assert errors.max() < 1 / 250
    assert np.mean(errors > 2e-4) < 2e-3


def test_splats_follow_the_formula(device):
    inputs = flat_splats(2, 250, 5)
    want = formulas.draw_splats(*inputs, **SCREEN)
    assert_same_picture(run(device, "DrawSplats", inputs, **SCREEN)[0], want)
    seeds = [floats(*want.shape)]
    gradients = run(device, "DrawSplats", inputs, seeds=seeds, wrt=range(4), **SCREEN)
    assert_slopes(
        lambda *x: [formulas.draw_splats(*x, **SCREEN)],
        inputs,
        seeds,
        range(4),
        gradients,
        step=1e-9,
    )


def test_many_splats_are_sorted_and_bad_ones_dropped(device_if_quick):
    """Enough for the radix sort, for several stretches of the bins, and to darken some tiles."""
    inputs = flat_splats(1, 40000, 3, size=1.5)
    centres, covariances, opacities, colours = inputs
    kept = slice(0, None, 13)
    want = formulas.draw_splats(
        centres[:, kept], covariances[:, kept], opacities[kept], colours[:, kept], **SCREEN
    )
    centres[0, 1::13, 0], centres[0, 2::13, 1], centres[0, 3::13, 0] = np.nan, np.inf, -3e38
    centres[0, 4::13, 2], centres[0, 5::13, 2], centres[0, 6::13, 2] = np.nan, 0, -1
    covariances[0, 7::13], covariances[0, 8::13], covariances[0, 9::13] = (
        np.nan,
        [1, 2, 1],
        [-1, 0, -1],
    )
    opacities[10::13], opacities[11::13], opacities[12::13] = np.nan, -1, 0.003
    assert_same_picture(run(device_if_quick, "DrawSplats", inputs, **SCREEN)[0], want)


def test_no_splats_draw_nothing():
    (image,) = run("cpu", "DrawSplats", flat_splats(1, 0, 3), **SCREEN)
    np.testing.assert_array_equal(image, np.zeros((1, 35, 41, 4)))


def scene(terms):
    views = np.tile(np.eye(4, dtype=np.float32), (2, 1, 1))
    views[:, :3, :3], views[:, :3, 3] = np.linalg.qr(floats(2, 3, 3)).Q, [0.2, -0.1, 5]
    lenses = np.float32([[60, 70, 20, 17], [50, 50, 25, 10]])
    return [
        floats(30, 3),
        np.exp(floats(30, 3, seed=1) - 2),
        floats(30, 4),
        floats(30, terms, 3),
        views,
        lenses,
    ]


def test_projection_follows_its_formula(device_if_quick):
    inputs = scene(16)
    want = formulas.project_splats(*inputs, **SCREEN)
    got = run(device_if_quick, "ProjectSplats", inputs, 3, **SCREEN)
    assert_close(got, [np.float32(y) for y in want])
    seeds = [floats(*y.shape, seed=k) for k, y in enumerate(want)]
    gradients = run(device_if_quick, "ProjectSplats", inputs, 3, seeds, range(6), **SCREEN)
    assert_slopes(
        lambda *x: formulas.project_splats(*x, **SCREEN), inputs, seeds, range(6), gradients
    )


def test_splats_too_near_get_no_depth():
    inputs = scene(1)
    depths = formulas.project_splats(*inputs, **SCREEN)[0][..., 2]
    centres = run("cpu", "ProjectSplats", inputs, near=5.0, **SCREEN)[0]
    np.testing.assert_allclose(centres[..., 2], depths * (depths > 5), 1e-6)


def test_bad_inputs_are_named():
    with pytest.raises(pumice.InvalidModelError, match="1, 4, 9 or 16 harmonics, not 5"):
        run("cpu", "ProjectSplats", scene(5), **SCREEN)
    with pytest.raises(pumice.InvalidModelError, match=r"opacities must be float32 \[N, P\]"):
        run(
            "cpu",
            "DrawSplats",
            [floats(1, 2, 3), floats(1, 2, 3), floats(3), floats(2, 3)],
            **SCREEN,
        )


COLUMNS = splat_columns()


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize("form", [(), ("binary_big_endian",), ("ascii", "\r\n")])
def test_a_ply_file_is_read(tmp_path, form, count):
    table = floats(count, len(COLUMNS))
    (path := tmp_path / "scene.ply").write_bytes(ply(table, COLUMNS, *form))
    harmonics = table[:, [[7, 8, 9], [10, 13, 16], [11, 14, 17], [12, 15, 18]]]
    opacities = (1 + np.tanh(table[:, 6] / 2)) / 2
    assert_close(
        read_ply(path), [table[:, :3], np.exp(table[:, 19:22]), table[:, 22:], harmonics, opacities]
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"ply\n", b"solid\n", "no PLY file"),
        (b"end_header", b"comment", "header does not end"),
        (b"binary_little_endian", b"zipped", "format is 'zipped'"),
        (b"vertex 2", b"vertex 99999999999999999999", "has 2 of its 9"),
        (b"element vertex", b"element chunk", "first element"),
        (b"float nx", b"list uchar int nx", "cannot have the property"),
        (b"rot_3", b"other", "no 'rot_3'"),
        (b"f_rest_8", b"other", "8 f_rest properties"),
    ],
)
def test_a_bad_ply_file_is_explained(tmp_path, old, new, message):
    (path := tmp_path / "scene.ply").write_bytes(
        ply(floats(2, len(COLUMNS)), COLUMNS).replace(old, new)
    )
    with pytest.raises(pumice.InvalidArgumentError, match=message):
        read_ply(path)
