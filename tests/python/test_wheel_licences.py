"""A wheel gets the licences of the libraries that it holds, and of no others."""

import json
import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/wheel_licences.py"
add_licences = runpy.run_path(str(SCRIPT))["add_licences"]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def licences_of_a_wheel(tree, copies, linked):
    (metadata := tree / "pumice-1.dist-info").mkdir(parents=True)
    for name in copies:
        write(tree / "pumice.libs" / name)
    add_licences(tree, linked)
    folder = metadata / "licenses"
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(file.relative_to(folder)): file.read_text("latin-1") for file in files}


def test_conda_packages_that_are_copied_or_static(tmp_path, capsys):
    prefix, linked = tmp_path.resolve() / "prefix", []
    for name, library in {"a": "liba.so.1.2", "b": "libb.a", "c": "libc1.so.3"}.items():
        linked.append(write(prefix / "lib" / library))
        write(tmp_path / name / "info/licenses/more/COPYING", f"terms of {name}")
        record = {"name": name, "version": "2", "files": [f"lib/{library}"]}
        record["extracted_package_dir"] = str(tmp_path / name)
        write(prefix / f"conda-meta/{name}.json", json.dumps(record))
    (link := prefix / "lib/liba.so").symlink_to(linked[0])
    linked[0:1] = link, write(prefix / "lib/libstray.a")

    found = licences_of_a_wheel(tmp_path / "wheel", ["liba-0123abcd.so.1.2"], linked)
    assert found == {"a-2/more/COPYING": "terms of a", "b-2/more/COPYING": "terms of b"}
    assert "libstray.a, but not its licence" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/usr/share/doc/libc6/copyright").exists(), reason="needs Debian")
def test_a_debian_package_brings_the_common_licence_that_it_points_to(tmp_path):
    archives = Path("/usr/lib").glob("*-linux-gnu/libc_nonshared.a")
    found = licences_of_a_wheel(tmp_path, [], archives)
    assert all(name.startswith("libc6-dev-") for name in found)
    assert any("GNU LESSER GENERAL PUBLIC LICENSE" in text for text in found.values())
