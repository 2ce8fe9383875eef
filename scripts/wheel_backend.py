"""The build backend that pip calls: scikit-build-core, with a step before and a step after.

Before, it gets the dependencies as `make` does. After, auditwheel copies those that the library and
the command load into the wheel, under names that cannot clash with another copy in the process.
Their licences go with them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)
from wheel_licences import add_licences

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def get_dependencies() -> None:
    subprocess.run(["bash", "scripts/deps", "build"], check=True)
    prefixes = [str(Path(".deps/conda").absolute()), os.environ.get("CMAKE_PREFIX_PATH", "")]
    os.environ["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))


def run_module(*line: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *line], check=True)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if sys.platform != "linux":
        return str(build.build_wheel(wheel_directory, config_settings))

    get_dependencies()
    with tempfile.TemporaryDirectory() as folder:
        listing, whole, unpacked = (Path(folder, name) for name in ("linked", "whole", "unpacked"))
        settings = {**(config_settings or {}), "cmake.define.PUMICE_LIBRARY_LIST": str(listing)}
        bare = Path(folder, build.build_wheel(folder, settings))
        run_module("auditwheel", "repair", "--wheel-dir", whole, bare)
        [wheel] = whole.iterdir()

        run_module("wheel", "unpack", "--dest", unpacked, wheel)
        wheel.unlink()
        [tree] = unpacked.iterdir()
        add_licences(tree, map(Path, listing.read_text("utf-8").splitlines()))
        run_module("wheel", "pack", "--dest-dir", whole, tree)
        [wheel] = whole.iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name
