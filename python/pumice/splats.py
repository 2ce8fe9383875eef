"""Reading Gaussian splats from the PLY files that trainers write."""

import os
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import FileError, InvalidArgumentError

__all__ = ["Splats", "read_ply"]

_LONGEST_HEADER = 1 << 16
_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {
    name: code
    for code, names in {
        "i1": "char int8",
        "u1": "uchar uint8",
        "i2": "short int16",
        "u2": "ushort uint16",
        "i4": "int int32",
        "u4": "uint uint32",
        "f4": "float float32",
        "f8": "double float64",
    }.items()
    for name in names.split()
}


class Splats(NamedTuple):
    """As the operators ProjectSplats and DrawSplats take them."""

    positions: NDArray[np.float32]
    """[P, 3]"""
    scales: NDArray[np.float32]
    """[P, 3]: standard deviations along the splat's own axes."""
    rotations: NDArray[np.float32]
    """[P, 4]: quaternions (w, x, y, z), of any length."""
    harmonics: NDArray[np.float32]
    """[P, K, 3]"""
    opacities: NDArray[np.float32]
    """[P], from 0 to 1."""


def _read_header(file: BinaryIO) -> list[list[str]]:
    lines: list[list[str]] = []
    room = _LONGEST_HEADER
    while line := file.readline(room):
        room -= len(line)
        lines.append(line.decode("latin-1").split())
        if lines[0] != ["ply"]:
            raise ValueError("it is no PLY file")
        if lines[-1] == ["end_header"] and (room or line.endswith(b"\n")):
            return lines[1:-1]
    raise ValueError(f"its header does not end within {_LONGEST_HEADER} bytes")


def _rows(data: bytes) -> list[str]:
    """The lines that are not blank. NumPy would skip the others without counting them."""
    return [line for line in data.decode("latin-1").splitlines() if line.strip()]


def _read_vertices(file: BinaryIO) -> NDArray[np.void]:
    encoding, elements, columns = "", [], []
    for words in _read_header(file):
        match words:
            case ["format", encoding, _]:
                pass
            case ["element", name, size]:
                elements.append((name, int(size)))
            case ["property", kind, *rest] if len(elements) == 1:
                if kind not in _TYPES or len(rest) != 1:
                    raise ValueError(f"a vertex cannot have the property {' '.join(words[1:])!r}")
                columns.append((rest[0], _TYPES[kind]))
            case ["property", *_] if len(elements) > 1:
                pass
            case [] | ["comment" | "obj_info", *_]:
                pass
            case _:  # It may be a damaged property, without which every row would be misread.
                raise ValueError(f"its header has the line {' '.join(words)!r}")
    if encoding not in _ORDERS:
        raise ValueError(f"its format is {encoding!r}")
    if not columns or elements[0][0] != "vertex":
        raise ValueError("its first element must be the vertices")

    count = elements[0][1]
    row = np.dtype([(name, _ORDERS[encoding] + code) for name, code in columns])
    data = file.read()
    lines = _rows(data) if encoding == "ascii" else None
    present = len(data) // row.itemsize if lines is None else len(lines)
    if not 0 <= count <= present:
        raise ValueError(f"it has {present} of its {count} vertices")
    if lines and count:
        return np.loadtxt(lines[:count], row, comments=None, ndmin=1)
    return np.frombuffer(data, row, count)


def _splats_of(vertices: NDArray[np.void]) -> Splats:
    present = vertices.dtype.names or ()

    def table(*names: str) -> NDArray[np.float32]:
        result = np.empty((len(vertices), len(names)), np.float32)
        for column, name in enumerate(names):
            if name not in present:
                raise ValueError(f"its vertices have no {name!r}, so they are no Gaussian splats")
            result[:, column] = vertices[name]
        return result

    def numbered(prefix: str, count: int) -> NDArray[np.float32]:
        return table(*(f"{prefix}_{index}" for index in range(count)))

    higher = sum(name.startswith("f_rest_") for name in present)
    if higher not in (0, 9, 24, 45):
        raise ValueError(f"it has {higher} f_rest properties, not 0, 9, 24 or 45")
    # The file has all of red's higher harmonics, then green's and blue's.
    rest = numbered("f_rest", higher).reshape(len(vertices), 3, higher // 3).transpose(0, 2, 1)
    return Splats(
        positions=table("x", "y", "z"),
        scales=np.exp(numbered("scale", 3)),
        rotations=numbered("rot", 4),
        harmonics=np.concatenate([numbered("f_dc", 3)[:, None], rest], axis=1),
        opacities=np.reciprocal(1 + np.exp(-table("opacity")[:, 0])),
    )


def read_ply(path: str | os.PathLike[str]) -> Splats:
    """The file holds logarithms of the scales and logits of the opacities; these are undone."""
    try:
        with open(path, "rb") as file, np.errstate(all="ignore"):
            return _splats_of(_read_vertices(file))
    except OSError as error:
        raise FileError(f"cannot read {os.fspath(path)!r}: {error.strerror}") from error
    except ValueError as error:
        raise InvalidArgumentError(f"cannot read {os.fspath(path)!r}: {error!s:.200}") from error
