"""Rasterise, Interpolate and Antialias, against formulas and against Mesa's rasteriser."""

import ctypes
import ctypes.util

import numpy as np
import pumice
import pytest
import render_formulas as formulas
from harness import assert_close, floats
from render_formulas import assert_slopes, run

from examples import scenes

HEIGHT, WIDTH = 37, 50


def rasterise(device, positions, triangles, height=HEIGHT, width=WIDTH, **options):
    return run(
        device, "Rasterise", [positions, triangles], 4, height=height, width=width, **options
    )


def soup(seed, batch, count):
    """Triangles of all sizes, some across the near plane, the far plane or the plane of the eye."""
    random = np.random.default_rng(seed)
    sizes = 10 ** random.uniform(-1.5, 0.2, (batch, count, 1, 1))
    middles = random.uniform([-2, -2, 0], [2, 2, 4], (batch, count, 1, 3))
    x, y, w = np.moveaxis(middles + sizes * random.standard_normal((batch, count, 3, 3)), -1, 0)
    positions = np.stack([x, y, 1.6 * w - 2, w], -1).reshape(batch, -1, 4)
    assert np.any(w < 0)
    return positions.astype(np.float32), np.arange(3 * count, dtype=np.int32).reshape(-1, 3)


def test_triangles_follow_the_formulas(device_if_quick):
    positions, triangles = soup(0, 2, 200)
    cover, *got = rasterise(device_if_quick, positions, triangles)
    np.testing.assert_array_equal(cover, formulas.cover(positions, triangles, HEIGHT, WIDTH))
    assert 0.3 < np.mean(cover >= 0) < 1
    want = formulas.rasterise(positions, triangles, cover)
    assert_close(got, [y.astype(np.float32) for y in want], 1e-3)

    seeds = [floats(*y.shape) for y in got]
    gradients = rasterise(device_if_quick, positions, triangles, seeds=[None, *seeds], wrt=[0])
    formula = lambda moved: formulas.rasterise(moved, triangles, cover)  # noqa: E731
    assert_slopes(formula, [positions], seeds, [0], gradients, step=1e-6)


@pytest.mark.parametrize(("batch", "sets"), [((2,), ()), ((), (2,))])
def test_interpolation_follows_its_formula(device, batch, sets):
    random = np.random.default_rng(0)
    cover = random.integers(-1, 9, (2, 20, 19), np.int32)
    triangles = random.integers(0, 7, (9, 3))
    inputs = [floats(*batch, 7, 5), triangles, cover, floats(*cover.shape, *sets, 3)]
    want = formulas.interpolate(*inputs)
    assert_close(run(device, "Interpolate", inputs), [want])
    seeds = [floats(*want.shape)]
    gradients = run(device, "Interpolate", inputs, seeds=seeds, wrt=[0, 3])
    assert_slopes(lambda *x: [formulas.interpolate(*x)], inputs, seeds, [0, 3], gradients)


def draw_with_mesa(positions, colours, height, width):
    """OpenGL's RGBA floats and depths, for a list of corners."""
    if not (name := ctypes.util.find_library("OSMesa")):
        pytest.skip("needs Mesa's libOSMesa")
    gl, pointer = ctypes.CDLL(name), lambda array: ctypes.c_void_p(array.ctypes.data)
    rgba, as_float, depth_test, vertex_array, colour_array = 0x1908, 0x1406, 0xB71, 0x8074, 0x8076
    colour_and_depth, depth_component, triangles = 0x4100, 0x1902, 4
    gl.OSMesaCreateContextExt.restype = ctypes.c_void_p
    context = ctypes.c_void_p(gl.OSMesaCreateContextExt(rgba, 24, 0, 0, None))
    image, depths = np.zeros((height, width, 4), np.float32), np.zeros((height, width), np.float32)
    assert gl.OSMesaMakeCurrent(context, pointer(image), as_float, width, height)
    gl.glEnable(depth_test)
    gl.glClear(colour_and_depth)
    gl.glEnableClientState(vertex_array)
    gl.glEnableClientState(colour_array)
    gl.glVertexPointer(4, as_float, 0, pointer(positions))
    gl.glColorPointer(4, as_float, 0, pointer(colours))
    gl.glDrawArrays(triangles, 0, len(positions))
    gl.glReadPixels(0, 0, width, height, depth_component, as_float, pointer(depths))
    gl.glFinish()
    gl.OSMesaDestroyContext(context)
    return image, 2 * depths - 1


@pytest.mark.parametrize("seed", range(3))
def test_mesa_draws_the_same(device_if_quick, seed):
    size, count = 256, 500
    positions, triangles = soup(seed, 1, count)
    colours = np.random.default_rng(seed).random((3 * count, 4), np.float32)
    colours[:, 3] = (np.arange(3 * count) // 3 + 1) / count
    theirs, their_depths = draw_with_mesa(positions[0], colours, size, size)
    cover, weights, depths, slopes = rasterise(device_if_quick, positions, triangles, size, size)
    (ours,) = run(device_if_quick, "Interpolate", [colours, triangles, cover, weights])

    # Mesa snaps vertices to 1/256 of a pixel, so it may differ where an edge comes about that near.
    their_cover = np.rint(theirs[None, ..., 3] * count).astype(np.int32) - 1
    same = cover == their_cover
    their_weights, _, their_slopes = formulas.rasterise(positions, triangles, their_cover)
    with np.errstate(invalid="ignore"):
        to_edges = [
            w / np.linalg.norm(s, axis=-2)
            for w, s in [(weights, slopes), (their_weights, their_slopes)]
        ]
    on_edge = np.any(np.abs(to_edges) < 1 / 128, (0, -1))
    on_edge |= np.minimum(depths, their_depths) < -1 + 1e-4  # the edge that the near plane cuts
    level = np.abs(depths - their_depths) < 1e-4
    assert np.all(same | on_edge | (level & (cover >= 0) & (their_cover >= 0)))
    assert np.mean(same) > 0.999
    leeway = 1e-4 + np.linalg.norm(slopes, axis=-2).sum(-1) / 128
    assert np.all((np.abs(ours - theirs).max(-1) <= leeway)[same])
    assert np.all((np.abs(depths - their_depths) <= 2 * leeway)[same])


def test_a_closed_mesh_has_no_cracks(device_if_quick):
    """From inside, every pixel sees it. Its triangles are about a pixel in size."""
    vertices, triangles = scenes.sphere(6)
    positions = scenes.homogeneous(vertices) @ scenes.cameras(np.random.default_rng(0), 3, 1.5)
    positions -= np.float32([0, 0, 1.5, 1.5])
    assert np.all(rasterise(device_if_quick, positions, triangles, 100, 100)[0] >= 0)


def test_a_pixel_on_shared_edges_belongs_to_one_triangle(device):
    """Vertices lie on pixels' centres. Each triangle is drawn alone, in an image of its own."""
    _, corners = scenes.torus(4, 4)
    xy = (corners * 24 + 3.5) / 16 - 1
    xy[::3] = xy[::3, ::-1]
    w = 2.0 ** (corners[..., :1] * 4 % 3)
    positions = np.concatenate([xy * w, 0 * w, w], -1, dtype=np.float32)
    cover = rasterise(device, positions, np.int32([[0, 1, 2]]), 32, 32)[0]
    want = np.zeros((32, 32))
    want[3:27, 3:27] = 1
    np.testing.assert_array_equal(np.sum(cover == 0, 0), want)


def test_the_later_of_two_equal_triangles_wins(device_if_quick):
    positions = np.float32([[[-1, -1, 0.3, 1], [3, -1, 0.1, 1], [-1, 3, 0.2, 1]]])
    assert np.all(rasterise(device_if_quick, positions, np.int32([[0, 1, 2]] * 300))[0] == 299)


def test_bad_triangles_are_dropped(device_if_quick):
    positions, triangles = soup(0, 2, 200)
    clean = rasterise(device_if_quick, positions, triangles[100:])
    positions[:, 0:150:3, 0] = np.resize([np.nan, np.inf, -np.inf, 3e38], 50)
    triangles[50:100, 1] = np.resize([-1, 600, 2**31 - 1, -(2**31)], 50)
    cover, *rest = rasterise(device_if_quick, positions, triangles)
    assert_close([np.where(cover < 0, cover, cover - 100), *rest], clean)
    seeds = [None, *(floats(*y.shape) for y in rest)]
    (gradient,) = rasterise(device_if_quick, positions, triangles, seeds=seeds, wrt=[0])
    assert np.all(np.isfinite(gradient))
    assert not np.any(gradient[:, :300])

    cover[:, :3] = np.random.default_rng(0).integers(-(2**31), 2**31, (3, WIDTH))
    (image,) = run(
        device_if_quick, "Antialias", [floats(*cover.shape, 1), positions, triangles, cover]
    )
    assert np.all(np.isfinite(image))


@pytest.mark.parametrize(("vertices", "count"), [(0, 0), (0, 2), (3, 0)])
def test_an_empty_mesh_draws_nothing(vertices, count):
    positions, triangles = floats(1, vertices, 4), np.zeros((count, 3), np.int32)
    cover, weights, depth, _ = rasterise("cpu", positions, triangles)
    assert np.all(cover == -1) and np.all(depth == 1) and not np.any(weights)
    (image,) = run("cpu", "Interpolate", [positions, triangles, cover, weights])
    assert not np.any(run("cpu", "Antialias", [image, positions, triangles, cover])[0])


def silhouette_inputs(device, positions, triangles, size):
    cover = rasterise(device, positions, triangles, size, size)[0]
    return [np.float32(cover >= 0)[..., None], positions, triangles, cover]


def test_a_straight_edge_gives_each_pixel_its_covered_share(device):
    left, top, right, bottom = 2.3, 3.8, 12.6, 11.1
    xy = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) / 8 - 1
    w = np.array([[1.0], [2], [3], [2]])
    positions = np.concatenate([xy * w, 0 * w, w], 1, dtype=np.float32)[None]
    inputs = silhouette_inputs(device, positions, np.int32([[0, 1, 2], [0, 2, 3]]), 16)
    image = run(device, "Antialias", inputs)[0][0, ..., 0]
    for line, low, high in [(image[7], left, right), (image[:, 7], top, bottom)]:
        np.testing.assert_allclose(line, np.diff(np.clip(np.arange(17), low, high)), atol=1e-5)


def test_a_fine_mesh_has_the_area_and_the_gradient_of_its_outline(device_if_quick):
    """Few of the triangles along this sphere's outline cover a pixel."""
    vertices, triangles = scenes.sphere(5)
    radius, size = 19.3, 48
    turned = vertices @ np.linalg.qr(floats(3, 3)).Q * np.float32(2 * radius / size)
    inputs = silhouette_inputs(device_if_quick, scenes.homogeneous(turned)[None], triangles, size)
    (image,) = run(device_if_quick, "Antialias", inputs)
    assert image.sum() == pytest.approx(np.pi * radius**2, rel=3e-3)
    (gradient,) = run(device_if_quick, "Antialias", inputs, seeds=[np.ones_like(image)], wrt=[1])
    growth = np.vdot(gradient[0, :, :3], turned)
    assert growth == pytest.approx(2 * np.pi * radius**2, rel=0.02)


def test_antialiasing_has_the_gradients_of_its_differences(device_if_quick):
    (vertices, triangles), _ = scenes.torus(7, 5)
    positions = scenes.homogeneous(vertices) @ scenes.cameras(np.random.default_rng(1), 2)
    cover = rasterise(device_if_quick, positions, triangles, 17, 20)[0]
    inputs, seeds = (
        [floats(*cover.shape, 3), positions, triangles, cover],
        [floats(*cover.shape, 3, seed=1)],
    )
    assert_close(run(device_if_quick, "Antialias", inputs), run("cpu", "Antialias", inputs), 1e-4)

    def formula(image, moved, *rest):
        return run("cpu", "Antialias", [np.float32(image), np.float32(moved), *rest])

    # A pixel has a jump or a kink where an edge passes a centre or a midpoint. Those do not count.
    steady = True
    for seed in range(4):
        shift = 5e-4 * floats(*positions.shape, seed=seed)
        line = [formula(inputs[0], positions + k * shift, *inputs[2:])[0] for k in (-1, 0, 1)]
        steady &= np.abs(np.diff(line, 2, 0))[0].max(-1, keepdims=True) < 3e-4
    assert np.mean(steady) > 0.9
    seeds[0] *= steady
    gradients = run(device_if_quick, "Antialias", inputs, seeds=seeds, wrt=[0, 1])
    assert_slopes(formula, inputs, seeds, [0, 1], gradients, step=1e-4, tolerance=1e-2)


TRIANGLES, COVER = np.zeros((1, 3), np.int32), np.zeros((1, 2, 2), np.int32)


@pytest.mark.parametrize(
    ("op_type", "inputs", "side", "message"),
    [
        (
            "Rasterise",
            [floats(1, 3, 3), TRIANGLES],
            4,
            r"positions must be float32 \[N, V, 4\], not float32 \[1, 3, 3\]",
        ),
        ("Rasterise", [floats(1, 3, 4), floats(1, 3)], 4, "triangles must be int32 or int64"),
        ("Rasterise", [floats(1, 3, 4), TRIANGLES], 20000, "20000 by 20000; the limit is 16384"),
        (
            "Interpolate",
            [floats(2, 3, 1), TRIANGLES, COVER, floats(1, 2, 2, 3)],
            0,
            "batch of 1 or 1, not 2",
        ),
        ("Interpolate", [floats(3, 1), TRIANGLES, COVER, floats(1, 2, 3, 3)], 0, "weights must be"),
        (
            "Antialias",
            [floats(1, 2, 2, 1), floats(1, 3, 4), TRIANGLES, COVER[0]],
            0,
            "cover must be",
        ),
        ("Antialias", [floats(1, 2, 3, 1), floats(1, 3, 4), TRIANGLES, COVER], 0, "image must be"),
    ],
)
def test_bad_inputs_are_named(op_type, inputs, side, message):
    with pytest.raises(pumice.Error, match=message):
        run("cpu", op_type, inputs, **({"height": side, "width": side} if side else {}))
