"""`cmake --install`, and examples/classify.c built against the result as a user would."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import save_model, value
from onnx import helper

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def output_of(*line, **options):
    return subprocess.check_output([*map(str, line)], text=True, timeout=300, **options)


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("user") / "examples")
    knows_only_pumice = {**os.environ, "CMAKE_PREFIX_PATH": str(prefix), "PATH": "/usr/bin:/bin"}
    knows_only_pumice.pop("CMAKE_GENERATOR", None)
    output_of(shutil.which("cmake"), "-B", ".", cwd=folder, env=knows_only_pumice)
    output_of("cmake", "--build", ".", "--target", "classify", "classify_static", cwd=folder)

    libraries = next(prefix.rglob("libpumice.a")).parent
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    for name, kind in (("pkg-config", []), ("pkg-config_static", ["--static"])):
        flags = output_of("pkg-config", "--cflags", "--libs", *kind, "pumice", env=environment)
        flags = flags.replace("-lpumice", "-l:libpumice.a").split() if kind else flags.split()
        paths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
        output_of("cc", "classify.c", "-o", name, *flags, *paths, cwd=folder)
    return folder


def test_the_example_builds_in_each_way_and_classifies(programs, tmp_path, device):
    """The model's class is the brightest channel."""
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
    x, y = value("x", np.float32, [1, 3, 224, 224]), value("y", np.float32, [1, 3])
    model = save_model(tmp_path / "model.onnx", nodes, [x], [y])
    np.float32([0.2, 0.9, 0.5]).repeat(224 * 224).tofile(tmp_path / "pixels")
    for name in ("classify", "classify_static", "pkg-config", "pkg-config_static"):
        assert output_of(programs / name, model, tmp_path / "pixels", device).startswith("class 1,")


def test_the_installed_command_runs(prefix, command):
    assert output_of(prefix / "bin" / "pumice", "devices") == command("devices").stdout
