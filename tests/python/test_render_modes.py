"""The benchmark's scenes, made small, give the reference evaluator's results in every mode."""

import numpy as np
import pumice
import pytest
from pumice import diagnostics

from bench import render
from examples import scenes

SCENES = {
    "mesh": lambda: render.mesh(mipmaps=True, side=40, rings=(12, 9)),
    "splats": lambda: render.splats(300, 50, 35),
}


def assert_agrees(scene, device, tolerance=1e-3, **options):
    expected = pumice.InferenceSession(scene.model, device=diagnostics.reference()).run(
        None, scene.feed
    )
    session = pumice.InferenceSession(scene.model, device=device, **options)
    first, second = session.run(None, scene.feed), session.run(None, scene.feed)
    for got, again, want in zip(first, second, expected, strict=True):
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)
        np.testing.assert_array_equal(got, again)
    assert not any(entry.fallback_reason for entry in diagnostics.profile(session, scene.feed))


@pytest.mark.parametrize("name", SCENES)
def test_on_several_threads(name):
    assert_agrees(SCENES[name](), pumice.Device("cpu", threads=3))


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("name", SCENES)
def test_within_the_guaranteed_limits(vulkan, name):
    assert_agrees(SCENES[name](), diagnostics.DeviceInModes(vulkan, guaranteed_limits=True))


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("name", SCENES)
def test_in_images_and_halves(vulkan, name):
    assert_agrees(SCENES[name](), vulkan, 3e-2, storage="image", precision="fp16")


@pytest.mark.slow
@pytest.mark.gpu
def test_one_session_draws_scenes_of_many_sizes(vulkan):
    """Sizes are then a shader's parameters. The triangles' neighbours are found in every run."""
    b = pumice.Builder()
    positions, triangles = b.input("positions", np.float32), b.input("triangles", np.int32)
    screen = {"domain": "pumice", "height": 30, "width": 33}
    cover, weights = b.node("Rasterise", positions, triangles, outputs=2, **screen)
    b.output("mesh", b.op("Antialias", weights, positions, triangles, cover, domain="pumice"))
    xyz = b.op("Abs", b.op("Slice", positions, [0], [3], [2]))
    covariances = b.op("Mul", xyz, [1.0, 0.0, 1.0])
    opacities = b.op("Sigmoid", b.op("Gather", positions, 0, axis=2))
    centres = b.op("Mul", xyz, 16.0)
    b.output("splats", b.op("DrawSplats", centres, covariances, opacities, xyz, **screen))
    model, random = b.finish(), np.random.default_rng(0)
    sessions = [pumice.InferenceSession(model, device=device) for device in (vulkan, "cpu")]
    for batch, around in [(2, 9), (3, 14), (2, 700), (2, 600)]:
        (vertices, indices), _ = scenes.torus(around, 8)
        clip = scenes.homogeneous(vertices) @ scenes.cameras(random, batch)
        got, want = (each.run(None, {"positions": clip, "triangles": indices}) for each in sessions)
        for ours, theirs in zip(got, want, strict=True):
            assert np.mean(np.abs(ours - theirs) > 5e-3) < 2e-3
