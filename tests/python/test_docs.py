"""Runs the snippets of the README and the docs against an installed pumice.

docs/building.md says what form they need.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import floats, model
from mnn_writer import single, table
from PIL import Image
from test_abi import include_options

ROOT = Path(__file__).resolve().parents[2]
AIDS = ROOT / "tests/docs"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
INDENTED = re.compile(r"\n\n((?: {4}.*\n)+)")
SETTINGS = r"\s*(?:[A-Z_]+=\S+ )*"
# Commands that build, test or time the checkout, and the examples, which have tests of their own.
ON_THE_CHECKOUT = re.compile(
    SETTINGS + r"(make|cmake|ctest|pytest|pip |scripts/|build[-\w]*/tests/|mkdir -p build"
    r"|python3? (-m bench|-m pytest|examples/))"
)
ON_A_MODEL = re.compile(SETTINGS + r"(pumice|build/pumice|python3?|cc) ")

CLASSIFIER = """g (float[batch, 3, 224, 224] input) => (float[batch, 1000] scores) {
    means = GlobalAveragePool(input)
    flat = Flatten(means)
    logits = MatMul(flat, w)
    scores = Softmax(logits)
}"""


def snippets(page):
    """Each language's blocks. An indented block is a shell's if it starts as a command does."""
    text, found = page.read_text("utf-8"), {}
    for language, code in FENCED.findall(text):
        found.setdefault(language, []).append(code)
    for code in INDENTED.findall(FENCED.sub("", text)):
        if ON_THE_CHECKOUT.match(code) or ON_A_MODEL.match(code):
            found.setdefault("sh", []).append(code)
    found.pop("text", None)
    return found


class Folder:
    """Where a user tries a page, with the files that every page may assume."""

    def __init__(self, path, page, prefix):
        self.path, self.page, self.prefix = path, page, prefix
        (path / "model.onnx").write_bytes(model(CLASSIFIER, w=floats(3, 1000)))
        np.save(path / "input.npy", x := floats(2, 3))
        (path / "model.mnn").write_bytes(single("UnaryOp", [x], table("UnaryOp")).file)
        Image.radial_gradient("L").convert("RGB").save(path / "photo.jpg")
        (path / "labels.txt").write_text("".join(f"class {k}\n" for k in range(1000)))
        (path / "examples").symlink_to(ROOT / "examples")
        (path / "build").symlink_to(prefix / "bin")
        if (script := AIDS / f"{page.stem}.py").exists():
            self.run(sys.executable, script)

    def run(self, *line):
        environment = {
            **os.environ,
            "PATH": f"{self.prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": f"{ROOT}/python:{ROOT}/tests/python",
            "PKG_CONFIG_PATH": str(next(self.prefix.rglob("pkgconfig"))),
            "LD_RUN_PATH": str(next(self.prefix.rglob("libpumice.so")).parent),
        }
        options = {"cwd": self.path, "env": environment, "text": True, "timeout": 600}
        done = subprocess.run([*map(str, line)], capture_output=True, **options)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done


def run_python(folder, blocks):
    (folder.path / "snippets.py").write_text("\n".join(blocks), "utf-8")
    folder.run(sys.executable, "snippets.py")


def run_c(folder, blocks):
    programs = [code for code in blocks if "int main(" in code]
    if fragments := [code for code in blocks if code not in programs]:
        frame = (AIDS / f"{folder.page.stem}.c").read_text("utf-8")
        for number, code in enumerate(fragments, 1):
            assert f'#include "snippet{number}.inc"' in frame
            (folder.path / f"snippet{number}.inc").write_text(code, "utf-8")
        programs.append(frame)
    for code in programs:
        (folder.path / "program.c").write_text(code, "utf-8")
        # A page for contributors uses the library's own headers, and symbols that it hides.
        inside = re.search(r'#include "(ops|ir)/', code)
        flags = folder.run("pkg-config", "--cflags", "--libs", "--static", "pumice").stdout.split()
        if inside:
            flags = [f"-I{ROOT}/src", *(f.replace("-lpumice", "-l:libpumice.a") for f in flags)]
        _, *vulkan_headers = include_options()
        paths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
        folder.run(
            "cc", "-Wall", "-Werror", "program.c", "-o", "program", *flags, *paths, *vulkan_headers
        )
        assert folder.run("./program").stderr == ""


def run_cmake(folder, blocks):
    start = "cmake_minimum_required(VERSION 3.21)\nproject(app C)\n"
    start += "add_executable(app examples/classify.c)\n"
    for number, code in enumerate(blocks):
        (folder.path / "CMakeLists.txt").write_text(start + code)
        folder.run("cmake", "-B", f"build-{number}", f"-DCMAKE_PREFIX_PATH={folder.prefix}")
        folder.run("cmake", "--build", f"build-{number}")


def assert_names_exist(command):
    """The files, modules and targets of the checkout that a command names."""
    words = shlex.split(command, comments=True)
    for before, word in zip(["", *words], words, strict=False):
        if re.match(r"(bench|examples|scripts|tests)/", word):
            assert list(ROOT.glob(word)), command
        elif before == "-m" and word.startswith("bench"):
            module = ROOT / word.replace(".", "/")
            assert module.is_dir() or module.with_suffix(".py").exists(), command
        elif before == "make":
            assert f"\n{word}:" in (ROOT / "Makefile").read_text(), command


def run_shell(folder, blocks):
    script = []
    for command in "".join(blocks).replace("\\\n", "").splitlines():
        if ON_THE_CHECKOUT.match(command):
            assert_names_exist(command)
        else:
            script.append(command)
    folder.run("bash", "-e", "-c", "\n".join(script))


RUNNERS = {"python": run_python, "c": run_c, "cmake": run_cmake, "sh": run_shell}


@pytest.mark.parametrize("page", list(filter(snippets, PAGES)), ids=lambda page: page.stem)
def test_the_snippets_run(page, prefix, tmp_path):
    found = snippets(page)
    assert found.keys() <= RUNNERS.keys(), "a block of output or prose is marked ```text"
    folder = Folder(tmp_path, page, prefix)
    for language, blocks in found.items():
        RUNNERS[language](folder, blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
