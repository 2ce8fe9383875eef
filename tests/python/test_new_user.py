"""Each way to get pumice, from a fresh clone of the last commit, ends in a classified photo.

It builds three times, and needs the network for the dependencies. `pytest -s` shows the sizes.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
ESPRESSO = 967
# What the checkout and its tests have set. The Vulkan driver is the machine's, and stays.
OURS = ("PUMICE_", "PYTHONPATH", "CMAKE_PREFIX_PATH", "LD_LIBRARY_PATH", "VK_LAYER_PATH")

SCRIPT = """
import sys, numpy, pumice
session = pumice.InferenceSession(sys.argv[1], device=sys.argv[3])
pixels = numpy.fromfile(sys.argv[2], numpy.float32).reshape(1, 3, 224, 224)
print(f"class {session.run(None, {'image': pixels})[0].argmax()}, on {session.device_info.name}")
"""


def run(*line, cwd, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}
    folders = [folder for folder in os.get_exec_path() if not folder.startswith(str(ROOT))]
    environment = {**kept, "PATH": os.pathsep.join(folders), **variables}
    return subprocess.check_output([*map(str, line)], cwd=cwd, env=environment, text=True)


@pytest.fixture(scope="module")
def home(shared, tmp_path_factory):
    """A user's folder, with a photo and SqueezeNet. That takes BGR, here as float32."""
    folder = tmp_path_factory.mktemp("home")
    shutil.copy(shared / "photos/coffee.jpg", folder)
    shutil.copy(shared / "photos/imagenet-labels.txt", folder / "labels.txt")
    photo = np.float32(Image.open(folder / "coffee.jpg").resize((224, 224)))
    photo[:, :, ::-1].transpose(2, 0, 1).tofile(folder / "pixels")

    model = onnx.load(shared / "models/squeezenet-fp16/model.onnx")
    graph, [scores] = model.graph, model.graph.output
    graph.node.insert(0, helper.make_node("Cast", ["image"], ["data_0"], to=TensorProto.FLOAT16))
    graph.node.append(helper.make_node("Cast", [scores.name], ["scores"], to=TensorProto.FLOAT))
    [image] = [value for value in graph.input if value.name == "data_0"]
    for value, name in ((image, "image"), (scores, "scores")):
        value.name, value.type.tensor_type.elem_type = name, TensorProto.FLOAT
    onnx.save(model, folder / "model.onnx")
    return folder


def clone(home, name):
    run("git", "clone", "--quiet", ROOT, name, cwd=home)
    return home / name


def environment_with(home, name, package):
    run(sys.executable, "-m", "venv", name, cwd=home)
    run(f"{name}/bin/pip", "install", "--quiet", package, cwd=home)
    return home / name


def assert_classifies(home, device, *program):
    answer = run(*program, "model.onnx", "pixels", device, cwd=home)
    assert answer.startswith(f"class {ESPRESSO}, on ")
    return answer.split(", on ")[1].strip()


@pytest.fixture(scope="module")
def prefix(home):
    checkout = clone(home, "for-c")
    run("make", cwd=checkout)
    run("bash", "-c", ". .deps/env && cmake --install build --prefix ../prefix", cwd=checkout)
    shutil.rmtree(checkout / "build")
    shutil.copytree(checkout / "examples", home / "examples")
    return home / "prefix"


@pytest.fixture(scope="module")
def wheel(home):
    checkout = clone(home, "for-wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", home, ".", cwd=checkout)
    shutil.rmtree(checkout)  # and with it .deps/
    [built] = home.glob("pumice-*.whl")
    return built


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, home):
    from_git = request.param == "git"
    package = f"git+{ROOT.as_uri()}" if from_git else request.getfixturevalue("wheel")
    return environment_with(home, f"from-{request.param}", package)


def test_a_c_program_built_by_pkg_config(home, prefix, device):
    libraries = next(prefix.rglob("libpumice.so")).parent
    line = "cc examples/classify.c -o classify $(pkg-config --cflags --libs pumice)"
    run("sh", "-c", line, cwd=home, PKG_CONFIG_PATH=str(libraries / "pkgconfig"))
    assert_classifies(home, device, "env", f"LD_LIBRARY_PATH={libraries}", "./classify")


def test_a_c_program_built_by_find_package(home, prefix, device):
    run("cmake", "-S", "examples", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=home)
    run("cmake", "--build", "build", "--target", "classify", cwd=home)
    assert_classifies(home, device, "build/classify")


def test_a_python_program(home, installed, device):
    processor = assert_classifies(home, device, installed / "bin/python", "-c", SCRIPT)
    listed = run(installed / "bin/pumice", "devices", cwd=home).splitlines()
    assert any(line.startswith(device) and processor in line for line in listed)


def test_the_command(home, installed, device):
    options = ["-i", "coffee.jpg", "--labels", "labels.txt", "--channels", "bgr", "--top", 1]
    answer = run(
        installed / "bin/pumice", "run", "model.onnx", *options, "--device", device, cwd=home
    )
    assert f" {ESPRESSO} " in answer and "espresso" in answer


def test_the_package_is_typed_and_needs_only_numpy(home, installed):
    listed = run(installed / "bin/pip", "list", "--format", "freeze", cwd=home).split()
    assert {line.split("==")[0] for line in listed} - {"pip", "setuptools"} == {"numpy", "pumice"}
    assert list(installed.glob("lib/*/site-packages/pumice/py.typed"))


def test_the_package_has_the_licences_of_the_libraries_that_it_holds(installed):
    [folder] = installed.glob("lib/*/site-packages/pumice-*.dist-info/licenses")
    packages = " ".join(path.name for path in folder.iterdir())
    for name in ("glslang", "spirv-tools", "jansson", "png", "jpeg", "exif"):
        assert name in packages
    texts = [file.read_bytes() for file in folder.glob("*exif*/**/*") if file.is_file()]
    assert any(b"GNU LESSER GENERAL PUBLIC LICENSE" in text for text in texts)


def test_the_package_loads_only_its_own_libraries_and_the_runtimes(home, installed):
    [package] = installed.glob("lib/*/site-packages/pumice")
    lines = run("ldd", package / "pumice", cwd=home).splitlines()
    foreign = {
        line.split(".so")[0].strip()
        for line in lines
        if "=>" in line and str(installed) not in line
    }
    runtimes = {"c", "dl", "gcc_s", "m", "pthread", "rt", "stdc++", "z"}
    assert foreign <= {f"lib{name}" for name in runtimes}


def test_the_library_is_under_2_mb_without_glslang(home, prefix, wheel):
    def stripped(library):
        run("strip", "-o", "stripped", library, cwd=home)
        return (home / "stripped").stat().st_size / 1e6

    library = next(prefix.rglob("libpumice.so"))
    lines = run("ldd", library, cwd=home).splitlines()
    compiler = [line.split()[2] for line in lines if "glslang" in line or "SPIRV" in line]
    if not compiler:
        pytest.skip("this glslang is linked statically")
    alone = stripped(library)
    print(f"\nlibrary {alone:.2f} MB, with glslang {alone + sum(map(stripped, compiler)):.2f} MB")
    print(f"wheel {wheel.stat().st_size / 1e6:.2f} MB")
    assert alone < 2
