"""A PLY file that is damaged in any way gives splats or a message."""

import random

import numpy as np
import pumice
import pytest
from ply_files import damage, is_read, ply, samples, splat_columns
from pumice.splats import read_ply

COLUMNS = splat_columns()
TABLE = np.arange(3.0 * len(COLUMNS)).reshape(3, -1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.ply"


@pytest.mark.parametrize("rounds", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_damaged_file_gives_splats_or_a_message(path, rounds):
    dice, files, read = random.Random(rounds), list(samples()), 0
    for _ in range(rounds):
        path.write_bytes(damage(dice.choice(files), dice))
        read += is_read(path)
    assert 0 < read < rounds


def test_a_blank_line_or_a_comment_is_no_vertex(path):
    file = ply(TABLE, COLUMNS, "ascii")
    path.write_bytes(file.replace(b"end_header\n", b"end_header\n \n"))
    np.testing.assert_array_equal(read_ply(path).positions, TABLE[:, :3])
    path.write_bytes(file.replace(b"end_header\n", b"end_header\n#"))
    assert not is_read(path)


@pytest.mark.parametrize(("value", "scale", "opacity"), [(-200, 0, 0), (1e300, np.inf, 1)])
def test_extreme_values_raise_no_floating_point_error(path, value, scale, opacity):
    path.write_bytes(ply(np.full_like(TABLE, value), COLUMNS, kind="double"))
    assert is_read(path)
    splats = read_ply(path)
    assert np.all(splats.scales == scale) and np.all(splats.opacities == opacity)


def test_a_message_does_not_repeat_a_long_line(path):
    path.write_bytes(ply(TABLE, COLUMNS).replace(b"float nx", b"x" * 5000 + b" nx"))
    assert not is_read(path)


def test_a_damaged_property_does_not_shift_the_rows(path):
    path.write_bytes(ply(TABLE, COLUMNS).replace(b"property float nx", b"propert float nx"))
    with pytest.raises(pumice.InvalidArgumentError, match="has the line 'propert float nx'"):
        read_ply(path)


def test_a_header_is_not_cut_before_its_last_newline(path):
    file = ply(TABLE, COLUMNS)
    spare = 65536 - (len(file) - 4 * TABLE.size)
    path.write_bytes(file.replace(b"a test", b"a test" + b"." * spare))
    np.testing.assert_array_equal(read_ply(path).positions, TABLE[:, :3])
    path.write_bytes(file.replace(b"a test", b"a test" + b"." * (spare + 1)))
    with pytest.raises(pumice.InvalidArgumentError, match="does not end within 65536 bytes"):
        read_ply(path)
