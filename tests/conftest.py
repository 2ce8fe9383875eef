"""What every Python test shares: the build under test, its devices and the reference models.

PUMICE_BUILD    the build folder (default: build)
PUMICE_SHARED   the folder that holds models/ and photos/ (default: ../shared)
PUMICE_DEVICES  the devices to test, such as "cpu,vulkan:1"; a missing one is then a failure.
                By default they are cpu and vulkan, and a missing Vulkan driver skips.
PUMICE_TEST_CLAMP=1  holds every Vulkan device to the limits that Vulkan guarantees
"""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PUMICE_BUILD", ROOT / "build")).resolve()
SHARED = Path(os.environ.get("PUMICE_SHARED", ROOT.parent / "shared")).resolve()
DEVICES = os.environ.get("PUMICE_DEVICES", "cpu,vulkan").split(",")

os.environ.setdefault("PUMICE_LIBRARY", str(BUILD / "libpumice.so"))

# A process has one C++ runtime. The validation layer needs the one that it was installed with,
# which may be newer than the system's, so that one is loaded before NumPy asks for any.
for layers in filter(None, os.environ.get("VK_LAYER_PATH", "").split(os.pathsep)):
    if (runtime := Path(layers, "../../../lib/libstdc++.so.6")).exists():
        ctypes.CDLL(str(runtime))


def pytest_collection_modifyitems(config, items):
    """Clamping leaves out the tests that it cannot change, and those that need what it takes."""
    if os.environ.get("PUMICE_TEST_CLAMP") != "1":
        return

    def applies(item):
        on_a_device = {"vulkan", "device", "device_if_quick"}.intersection(item.fixturenames)
        return on_a_device and not item.get_closest_marker("unclamped")

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps shaders and tuning results out of the user's cache, and the user's out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Where the build is installed, after a move."""
    cache = BUILD / "CMakeCache.txt"
    if not cache.exists() or f"CMAKE_CACHEFILE_DIR:INTERNAL={BUILD}\n" not in cache.read_text():
        pytest.skip("needs a build folder that is where CMake made it")
    folder = tmp_path_factory.mktemp("install")
    subprocess.check_output(["cmake", "--install", BUILD, "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "models").is_dir():
        pytest.skip(f"needs the reference models in {SHARED / 'models'}")
    return SHARED


@pytest.fixture(scope="session")
def command():
    """Runs the pumice command, checks that it exits with `status`, and returns the process."""

    def run(*arguments, status=0, **options):
        line = [str(BUILD / "pumice"), *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=600, **options)
        assert done.returncode == status, f"{' '.join(line)}\n{done.stdout}{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def vulkan(command):
    """The id of the Vulkan device under test."""
    ids = [device for device in DEVICES if device.startswith("vulkan")]
    if not ids:
        pytest.skip("PUMICE_DEVICES names no Vulkan device")
    if "PUMICE_DEVICES" not in os.environ and "vulkan:" not in command("devices").stdout:
        pytest.skip("needs a Vulkan driver")
    return ids[0]


def present(request):
    if request.param != "cpu":
        request.getfixturevalue("vulkan")
    return request.param


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """The id of each device under test."""
    return present(request)


SLOW_ON_LAVAPIPE = [pytest.mark.slow, pytest.mark.gpu]


@pytest.fixture(
    scope="session",
    params=[id if id == "cpu" else pytest.param(id, marks=SLOW_ON_LAVAPIPE) for id in DEVICES],
)
def device_if_quick(request):
    """As `device`, for a test that takes long on a software driver."""
    return present(request)
