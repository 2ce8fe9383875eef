"""Finds the licences of the libraries that a wheel holds, in the packages that installed them."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

Licences = tuple[str, dict[Path, Path]]  # a package, and its files by the names that they are given


def output_of(*line: str | Path) -> str:
    """Nothing, if the program is missing or has no answer."""
    if not shutil.which(line[0]):
        return ""
    return subprocess.run(line, capture_output=True, text=True, check=False).stdout


def from_conda(library: Path) -> Licences | None:
    prefix = library.parents[1]
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        if str(library.relative_to(prefix)) in record["files"]:
            folder = Path(record.get("extracted_package_dir", prefix), "info/licenses")
            files = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
            return f"{record['name']}-{record['version']}", files
    return None


def from_debian(library: Path) -> Licences | None:
    package = output_of("dpkg-query", "--search", library).partition(": ")[0]
    notice = Path("/usr/share/doc", package.partition(":")[0], "copyright")
    if not package or not notice.exists():
        return None
    # For the text of a common licence, the notice only points to the system's copy.
    common = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text("latin-1"))
    files = {Path(file.name): file for file in [notice, *map(Path, common)] if file.is_file()}
    return output_of("dpkg-query", "--show", "--showformat=${Package}-${Version}", package), files


def bare_name(library: Path) -> str:
    """Without its version, and without the hash that auditwheel adds."""
    return re.split(r"(?:-[0-9a-f]{8})?\.so\b", library.name)[0]


def held_by(tree: Path, linked: Iterable[Path]) -> list[Path]:
    """Those of the libraries, and of what they load, that are static or have a copy in `tree`."""
    libraries = set(linked)
    loaded = re.findall(r"=> (/.*) \(0x", output_of("ldd", *libraries))
    copies = {bare_name(file) for file in tree.rglob("*.so*")}
    files = {path.resolve() for path in libraries.union(map(Path, loaded))}
    return sorted(file for file in files if file.suffix == ".a" or bare_name(file) in copies)


def add_licences(tree: Path, linked: Iterable[Path]) -> None:
    """`tree` is an unpacked wheel, and `linked` the libraries that its build was given."""
    [metadata] = tree.glob("*.dist-info")
    for library in held_by(tree, linked):
        package, files = from_conda(library) or from_debian(library) or ("", {})
        if not files:
            print(f"warning: the wheel holds {library}, but not its licence", file=sys.stderr)
        for name, file in files.items():
            copy = metadata / "licenses" / package.replace(":", "_") / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
