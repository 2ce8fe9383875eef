"""Includes point one way, as docs/architecture.md and docs/vulkan.md say."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# What each folder rests on. It may also include all that those do.
RESTS_ON = {
    "base": [],
    "model": ["base"],
    "formats": ["model"],
    "ir": ["base"],
    "ops": ["model", "ir"],
    "passes": ["ir"],
    "cpu": ["passes"],
    "vulkan/shaders": ["passes"],
    "vulkan/driver": ["vulkan/shaders"],
    "vulkan/device": ["vulkan/driver"],
    "vulkan/tuning": ["vulkan/device"],
    "vulkan/execution": ["vulkan/tuning"],
    "vulkan": ["vulkan/execution"],
    "runtime": ["formats", "ops", "cpu", "vulkan"],
}
# The back end's plain data, which lies below all its folders.
VULKAN_DATA = {"vulkan/capabilities.h", "vulkan/options.h", "vulkan/kernel_sources.h"}


def includes(folder):
    """Each file's name within the folder, and those that it includes but for the public ones."""
    return {
        path.relative_to(folder).as_posix(): [
            name
            for name in re.findall(r'^#include "(.*?)"', path.read_text("utf-8"), re.M)
            if not name.startswith("pumice/")
        ]
        for path in folder.rglob("*.[ch]")
    }


def layer(name):
    if name in VULKAN_DATA:
        return "vulkan/shaders"
    return max((folder for folder in RESTS_ON if name.startswith(folder + "/")), key=len)


def within_reach(folder):
    return {folder}.union(*map(within_reach, RESTS_ON[folder]))


def test_a_folder_includes_only_those_below_it():
    edges = [(file, name) for file, names in includes(ROOT / "src").items() for name in names]
    assert len(edges) > 500
    assert [edge for edge in edges if layer(edge[1]) not in within_reach(layer(edge[0]))] == []


@pytest.mark.parametrize("folder", ["src", "cli"])
def test_no_header_leads_back_to_itself(folder):
    graphlib.TopologicalSorter(includes(ROOT / folder)).prepare()


def test_the_command_sees_only_the_public_headers():
    names = {name for names in includes(ROOT / "cli").values() for name in names}
    assert [name for name in names if not any((ROOT / "cli").rglob(name))] == []
