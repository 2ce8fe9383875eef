"""The binary interface of the stable headers, held against the record in tests/abi.txt.

The interface may grow. To record what is new:  python tests/python/test_abi.py > tests/abi.txt
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include" / "pumice"
HEADERS = sorted(INCLUDE.glob("*.h"))


def include_options():
    """Ours, and where the build found Vulkan's headers."""
    cache = Path(os.environ.get("PUMICE_BUILD", ROOT / "build"), "CMakeCache.txt")
    found = re.findall(r"^VULKAN_INCLUDE_DIR:PATH=(.*)$", cache.read_text("utf-8"), flags=re.M)
    return [f"-I{ROOT / 'include'}", *(f"-idirafter{folder}" for folder in found)]


def code_of(headers):
    text = "".join(header.read_text("utf-8") for header in headers)
    return " ".join(
        re.sub(r"/\*.*?\*/|//[^\n]*|^#(\\\n|[^\n])*", " ", text, flags=re.S | re.M).split()
    )


def without_names(declaration):
    """Drops the names of parameters, which are no part of the interface."""
    declaration = re.sub(r"\(\s*(\*\w*\))?\s*", lambda m: "(" + "*)" * bool(m[1]), declaration)
    return re.sub(r"(?<=[ *])\w+(?=[,)])", "", declaration).replace(" ,", ",").replace(" )", ")")


def name_of(field):
    return (re.search(r"\(\*(\w+)\)", field) or re.search(r"(\w+)(\[\d+\])?$", field))[1]


def interface(folder=INCLUDE):
    """A line for each function, macro, alias, constant and field. The compiler gives numbers."""
    headers = [h for h in sorted(folder.glob("*.h")) if "UNSTABLE" not in h.read_text("utf-8")]
    code = code_of(headers)
    lines = [without_names(function) for function in re.findall(r"PUMICE_API (.*?);", code)]
    lines += re.findall(r"typedef \w+ \w+(?=;)", code)
    for header in headers:
        lines += re.findall(r"^#define \w+(?=\()", header.read_text("utf-8"), flags=re.M)
    facts = [
        (f"{name} =", name)
        for body in re.findall(r"enum \w+ \{(.*?)\}", code)
        for name in re.findall(r"(?:^|,) (PUMICE_\w+)", body)
    ]
    for struct, body in re.findall(r"struct (\w+) \{(.*?)\}", code):
        for field in (field.strip() for field in body.split(";")[:-1]):
            name = name_of(field)
            facts.append(
                (f"{struct}.{name}: {without_names(field)} at", f"offsetof({struct}, {name})")
            )
        if struct.endswith("_options"):  # or a later field could hide in an older struct's padding
            end = f"offsetof({struct}, {name}) + sizeof(({struct} *)0)->{name}"
            facts.append((f"{struct}: padding at the end", f"sizeof({struct}) - ({end})"))
        elif not struct.endswith("_info"):  # callers make these, and do not say their size
            facts.append((f"{struct}: size", f"sizeof({struct})"))

    includes = "".join(f'#include "{header}"\n' for header in headers)
    prints = "".join(f'printf("{text} %ld\\n", (long)({number}));' for text, number in facts)
    with tempfile.TemporaryDirectory() as scratch:
        source = f"{includes}#include <stdio.h>\nint main(void) {{ {prints} }}"
        compiler = ["cc", *include_options(), "-x", "c", "-", "-o", f"{scratch}/facts"]
        subprocess.run(compiler, input=source, text=True, check=True)
        return lines + subprocess.check_output(f"{scratch}/facts", text=True).splitlines()


def recorded():
    return (ROOT / "tests" / "abi.txt").read_text("utf-8").splitlines()


def breaks(now):
    return [line for line in recorded() if line not in now]


def test_nothing_recorded_has_changed():
    now = interface()
    assert breaks(now) == []
    assert [line for line in now if re.search(r"padding at the end [^0]", line)] == []
    assert set(now) <= set(recorded()), "what is new must be recorded, or nothing holds it"


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("pumice.h", "PUMICE_API void pumice_session_trim(pumice_session *session);", ""),
        ("pumice.h", "max_host_bytes, max_gpu_bytes;", "max_gpu_bytes, max_host_bytes;"),
        ("builder.h", "typedef int32_t pumice_value", "typedef int64_t pumice_value"),
        ("builder.h", "#define PUMICE_APPLY(", "#define PUMICE_CALL("),
        ("custom.h", "const int64_t *shape, int32_t rank", "const int64_t *shape, size_t rank"),
        ("frames.h", "PUMICE_WARP_EDGE = 2", "PUMICE_WARP_EDGE = 3"),
        ("training.h", "    float momentum;", "    double first; float momentum;"),
        ("vulkan.h", "(*lock_queue)(void *user)", "(*lock_queue)(int queue, void *user)"),
    ],
)
def test_a_break_is_noticed(header, old, new, tmp_path):
    copy = shutil.copytree(INCLUDE, tmp_path / "pumice")
    (copy / header).write_text((INCLUDE / header).read_text("utf-8").replace(old, new), "utf-8")
    assert len(breaks(interface(copy))) > 0


def test_the_library_exports_what_the_headers_declare(build):
    symbols = subprocess.check_output(
        ["nm", "-D", "--defined-only", build / "libpumice.so"], text=True
    )
    declared = re.findall(r"PUMICE_API [^(;]*?(\w+)\(", code_of(HEADERS))
    assert sorted(line.split()[-1] for line in symbols.splitlines()) == sorted(declared)


def test_the_library_has_a_soname_and_does_not_link_the_loader(build):
    dynamic = subprocess.check_output(["readelf", "-d", build / "libpumice.so"], text=True)
    assert "[libpumice.so.0]" in dynamic
    assert "libvulkan" not in dynamic


@pytest.mark.parametrize("header", HEADERS, ids=lambda header: header.name)
@pytest.mark.parametrize(
    "compiler", ["cc -x c -std=c11", "c++ -x c++ -std=c++11", "c++ -x c++ -std=c++20"]
)
def test_each_header_compiles_alone(header, compiler):
    source = f'#include "pumice/{header.name}"\n'
    if "++11" not in compiler:  # the macros use designated initialisers
        source += "pumice_device_options options = PUMICE_DEVICE_OPTIONS(.threads = 2);\n"
    warnings = ["-Wall", "-Wpedantic", "-Werror", "-fsyntax-only"]
    line = [*compiler.split(), *warnings, *include_options(), "-"]
    subprocess.run(line, input=source, text=True, check=True)


if __name__ == "__main__":
    print("\n".join(interface()))
