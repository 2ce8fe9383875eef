"""PLY files, damage to them, and what the reader promises of any file."""

import itertools
import re
import warnings

import numpy as np
import pumice
from pumice.splats import read_ply

ENCODINGS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {"float": "f4", "double": "f8", "uchar": "u1", "short": "i2"}
WORDS = b"""ply format element property list vertex face comment obj_info end_header ascii
    binary_big_endian binary_little_endian char uint int16 double float x rot_0 f_rest_9 0 1 -1 0.5
    1e999 1e39 -200 nan 300 4294967296 1_0 0x10 # , " \0 \x85 \xff \x1b[2J
    """.split()
WORDS += [b"", b"\n", b"\r", b"\n\n", b"9" * 5000]
LONGEST_MESSAGE = 300


def splat_columns(higher=9):
    numbered = {"f_dc": 3, "f_rest": higher, "scale": 3, "rot": 4}
    return ["x", "y", "z", "nx", "ny", "nz", "opacity"] + [
        f"{name}_{index}" for name, count in numbered.items() for index in range(count)
    ]


def ply(table, columns, encoding="binary_little_endian", newline="\n", kind="float", faces=0):
    lines = ["ply", f"format {encoding} 1.0", "comment a test", f"element vertex {len(table)}"]
    lines += [f"property {kind} {name}" for name in columns]
    lines += [f"element face {faces}", "property list uchar uchar vertex_indices", "end_header", ""]
    table = table.astype(ENCODINGS[encoding] + TYPES[kind])
    if encoding == "ascii":
        rows = [*table, *[[3, 0, 1, 2]] * faces]
        body = "".join(" ".join(map(str, row)) + newline for row in rows).encode()
    else:
        body = table.tobytes() + b"\3\0\1\2" * faces
    return newline.join(lines).encode() + body


def samples():
    """Scenes of splats, and meshes, in every encoding."""
    for encoding, kind in itertools.product(ENCODINGS, TYPES):
        for count, higher in [(3, 0), (1, 9), (2, 45)]:
            columns = splat_columns(higher)
            table = np.arange(count * len(columns)).reshape(count, -1) / 4
            yield ply(table, columns, encoding, kind=kind)
        yield ply(np.eye(3), "xyz", encoding, kind=kind, faces=1)


def damage(file, dice):
    """Changes a few words or lines."""
    parts = re.split(dice.choice([rb"([ \n])", rb"([ \n])", rb"(\n)"]), file)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(parts))
        match dice.randrange(6):
            case 0:
                del parts[at + 1 : at + dice.choice([3, 7, len(parts)])]
            case 1:
                parts[at:at] = parts[at : at + 6]
            case 2:
                parts[at] = dice.randbytes(len(parts[at]))
            case _:
                parts[at] = dice.choice(WORDS)
    return b"".join(parts)


def is_read(path):
    """Checks that the file gives a short message, or splats that it has room for."""
    try:
        with warnings.catch_warnings(), np.errstate(all="raise"):
            warnings.simplefilter("error")
            splats = read_ply(path)
    except pumice.InvalidArgumentError as error:
        cause = str(error).removeprefix(f"cannot read {str(path)!r}: ")
        assert 0 < len(cause) <= LONGEST_MESSAGE and cause.isprintable(), ascii(cause[:500])
        return False

    file = path.read_bytes()
    count = int(re.search(rb"(?m)^\s*element\s+vertex\s+(\S+)", file)[1])
    terms = splats.harmonics.shape[1]
    assert terms in (1, 4, 9, 16)
    shapes = [(count, 3), (count, 3), (count, 4), (count, terms, 3), (count,)]
    assert [(array.shape, array.dtype) for array in splats] == [(s, np.float32) for s in shapes]
    assert sum(array.size for array in splats) <= len(file)
    assert not np.any(splats.scales < 0)
    assert not np.any((splats.opacities < 0) | (splats.opacities > 1))
    return True
