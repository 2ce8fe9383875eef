"""Programs written for ONNX Runtime, unchanged, with pumice in its place.

Each runs twice in a process of its own, which this file is the script of: once with each engine.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
LINES = ["Pumice is a volcanic rock", "that floats on water.", "Density: 0.25 to 0.9 g/cm3"]


def stand_in(device):
    """Gives the list that collects the sessions. Both programs ask for the CPU by name."""
    import pumice

    sessions, plain = [], pumice.InferenceSession.__init__

    def on_device(self, *arguments, **options):
        plain(self, *arguments, **options, device=device)
        sessions.append(self)

    pumice.InferenceSession.__init__ = on_device
    sys.modules["onnxruntime"] = pumice
    return sessions


def rapidocr(files):
    from rapidocr import RapidOCR

    read = RapidOCR()
    pages = map(read, files)
    return [
        [[text, box.tolist()], float(score)]
        for page in pages
        for text, box, score in zip(page.txts, page.boxes, page.scores, strict=True)
    ]


def rapidocr_onnxruntime(files):
    from rapidocr_onnxruntime import RapidOCR

    read = RapidOCR()
    return [[[text, box], float(score)] for file in files for box, text, score in read(file)[0]]


def magika(files):
    from magika import Magika

    return [[found.dl.label, found.score] for found in Magika().identify_paths(files)]


def answers(package, engine, files):
    """Pairs of an answer and its score. `engine` is "onnxruntime" or one of pumice's devices."""
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs the {package} package")
    line = [sys.executable, __file__, package, engine, *files]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    return json.loads(subprocess.check_output(line, env=environment, timeout=900))


def agreed_answers(package, device, files):
    ours, theirs = (answers(package, engine, files) for engine in (device, "onnxruntime"))
    assert [answer for answer, _ in ours] == [answer for answer, _ in theirs]
    assert [score for _, score in ours] == pytest.approx([score for _, score in theirs], abs=1e-3)
    return [answer for answer, _ in ours]


@pytest.mark.parametrize("package", ["rapidocr", "rapidocr_onnxruntime"])
def test_rapidocr_reads_the_same_text(package, device, shared, tmp_path):
    """A caption, set at a slant on a photo."""
    page = Image.open(shared / "photos/rocket.jpg")
    font = ImageFont.load_default(30)
    ImageDraw.Draw(page).multiline_text((40, 60), "\n".join(LINES), "white", font, spacing=24)
    page.rotate(3, Image.Resampling.BICUBIC).save(tmp_path / "page.jpg")

    found = agreed_answers(package, device, [tmp_path / "page.jpg"])
    assert [text.replace(" ", "") for text, _ in found] == [s.replace(" ", "") for s in LINES]


def test_magika_names_the_same_types(device, build, shared):
    files = {
        ROOT / "src/base/arena.c": "c",
        ROOT / "python/pumice/session.py": "python",
        ROOT / "docs/command.md": "markdown",
        ROOT / "scripts/deps": "shell",
        ROOT / "CMakePresets.json": "json",
        build / "pumice": "elf",
        shared / "photos/coffee.jpg": "jpeg",
    }
    assert agreed_answers("magika", device, files) == list(files.values())


def main(package, engine, *files):
    sessions = None if engine == "onnxruntime" else stand_in(engine)
    found = globals()[package](list(files))
    if sessions is not None:
        assert sessions and all(each.device_info.id.startswith(engine) for each in sessions)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
