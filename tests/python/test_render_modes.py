"""The benchmark's scenes, made small, give the reference evaluator's results in every mode."""

import numpy as np
import pumice
import pytest
from pumice import diagnostics

from bench import render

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
