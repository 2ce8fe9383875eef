"""A PLY file that is damaged in any way gives splats or a message."""

import random
import re

import numpy as np
import pumice
import pytest
from harness import floats
from pumice.splats import read_ply
from test_render_splats import COLUMNS, ply

WORDS = b"""ply format element property list vertex face comment end_header ascii binary_big_endian
    char uint double float x rot_0 f_rest_9 0 1 -1 1e999 nan 300 4294967296 1_0 0x10 # , \0 \xff
    """.split()
WORDS += [b"", b"\n", b"\r", b"\n\n", b"9" * 5000]


def damage(file, dice):
    parts = re.split(rb"([ \n])", file)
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rounds", [500, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("encoding", ["binary_little_endian", "ascii"])
def test_a_damaged_file_gives_splats_or_a_message(tmp_path, encoding, rounds):
    path, dice, refused = tmp_path / "scene.ply", random.Random(rounds), 0
    files = [ply(floats(count, len(COLUMNS)), encoding) for count in (1, 3)]
    for _ in range(rounds):
        path.write_bytes(file := damage(dice.choice(files), dice))
        try:
            splats = read_ply(path)
        except pumice.InvalidArgumentError:
            refused += 1
            continue
        stated = re.search(rb"element\s+vertex\s+(\S+)", file)[1]
        assert {len(column) for column in splats} == {int(stated)}
    assert 0 < refused < rounds


def test_a_blank_line_or_a_comment_is_no_vertex(tmp_path):
    path, file = tmp_path / "scene.ply", ply(floats(3, len(COLUMNS)), "ascii")
    path.write_bytes(file.replace(b"end_header\n", b"end_header\n \n"))
    np.testing.assert_array_equal(read_ply(path).positions, floats(3, len(COLUMNS))[:, :3])
    path.write_bytes(file.replace(b"end_header\n", b"end_header\n#"))
    with pytest.raises(pumice.InvalidArgumentError):
        read_ply(path)
