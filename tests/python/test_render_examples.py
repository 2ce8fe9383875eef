"""The examples that fit a scene to pictures reach the quality that docs/rendering.md gives."""

import re

import pytest
from PIL import Image
from test_examples import output_of

pytest.importorskip("matplotlib")
pytestmark = [pytest.mark.slow, pytest.mark.gpu]


@pytest.mark.parametrize(
    ("example", "photos", "least"),
    [
        ("fit_texture.py", ["astronaut.jpg"], 35),
        ("fit_mesh.py", [], 0.97),
        ("fit_splats.py", ["chelsea.jpg"], 30),
    ],
)
def test_an_example_fits_its_scene(shared, tmp_path, device, example, photos, least):
    files = [*(shared / "photos" / name for name in photos), tmp_path / "figure.png"]
    text = output_of(example, *files, "--device", device)
    assert float(re.findall(r"\d+\.\d+", text)[-1]) > least
    Image.open(files[-1]).verify()
