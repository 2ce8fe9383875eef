"""`run` on arrays, and the classes that it prints."""

import numpy as np
import onnx
import pytest
from cli_support import message_of, run_for_output, save_identity, save_subtraction
from onnx import numpy_helper

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def through_identity(command, folder, array, dtype, version=None):
    with open(folder / "é a=b.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    return run_for_output(command, save_identity(folder, array.shape, dtype), "-i", file.name)


@pytest.mark.parametrize("dtype", list("?bhiqBHIQefd"))
def test_each_type_comes_back(command, tmp_path, dtype):
    array = ARRAY.astype(dtype)
    np.testing.assert_array_equal(
        through_identity(command, tmp_path, array, dtype), array, strict=True
    )


@pytest.mark.parametrize(
    ("array", "version"),
    [
        (np.asfortranarray(ARRAY), None),
        (ARRAY.astype(">f4"), None),
        (np.asfortranarray(ARRAY.astype(">f8")), None),
        (ARRAY, (2, 0)),
        (ARRAY, (3, 0)),
        (ARRAY.astype(np.int32), None),
        (np.array(7, np.float32), None),
        (np.zeros((0, 4), np.float32), None),
    ],
)
def test_npy_as_people_save_it(command, tmp_path, array, version):
    got = through_identity(command, tmp_path, array, np.float32, version)
    np.testing.assert_array_equal(got, array.astype(np.float32), strict=True)


def test_halves_round_as_in_numpy(command, tmp_path):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    np.testing.assert_array_equal(through_identity(command, tmp_path, halves, np.float32), halves)

    finite = np.sort(halves[np.isfinite(halves)].astype(np.float64))
    ties = (finite[1:] + finite[:-1]) / 2
    values = np.concatenate([finite, ties, ties * (1 + 1e-9), [65519, 65520, 1e300, np.nan]])
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16)
    np.testing.assert_array_equal(through_identity(command, tmp_path, values, np.float16), expected)


def test_integers_convert_exactly_or_not_at_all(command, tmp_path):
    large = np.array([2**53 + 1], np.uint64)
    assert through_identity(command, tmp_path, large, np.int64).tolist() == [2**53 + 1]
    for bad in (2**31, 0.5):
        np.save(tmp_path / "x.npy", np.array([1, bad]))
        model = save_identity(tmp_path, [2], np.int32)
        message = message_of(command, "run", model, "-i", tmp_path / "x.npy")
        assert f"element 1 is {bad}, which the input's type int32 cannot hold" in message


def test_inputs_go_by_name_and_then_in_order(command, tmp_path):
    model = save_subtraction(tmp_path, [1])
    five, two = tmp_path / "five.npy", tmp_path / "two.pb"
    np.save(five, np.float32([5]))
    onnx.save_tensor(numpy_helper.from_array(np.float32([2])), two)
    assert run_for_output(command, model, "-i", five, "-i", two) == 3
    assert run_for_output(command, model, "-i", five, "--input", f"a={two}") == -3

    for inputs, cause in [
        ([five], '"b" (float32[1]) is missing'),
        ([five, five, two], "two.pb is one input too many"),
        ([f"a={five}", f"a={five}"], '"a" is given twice'),
        ([f"c={five}"], 'no input "c"'),
        ([tmp_path / "absent.npy"], "absent.npy: No such file"),
        ([tmp_path], "is not a file"),
    ]:
        assert cause in message_of(command, "run", model, *[f"--input={i}" for i in inputs])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda npy: npy[:-1], "cut short"),
        (lambda npy: npy[:40], "cut short"),
        (lambda npy: npy[:7], "cut short"),
        (lambda npy: npy.replace(b"NUMPY\x01", b"NUMPY\x09"), "version 9"),
        (lambda npy: npy.replace(b"<f4", b"<c8"), "<c8"),
        (lambda npy: npy.replace(b"'<f4'", b"[(1)]"), "plain array"),
        (lambda npy: npy.replace(b"(2, 3", b"(2,-3"), "bad shape"),
        (
            lambda npy: npy.replace(b"(2, 3, 4), }" + b" " * 18, b"(4294967296, 4294967296, 4), }"),
            "cut short",
        ),
        (lambda npy: npy.replace(b"(2, 3, 4)", b"(4, 3, 2)"), '"x"'),
        (lambda npy: b"<!DOCTYPE html><html>", "not .npy, PNG or JPEG"),
        (lambda npy: b"", "not .npy, PNG or JPEG"),
    ],
)
def test_a_bad_array_gets_its_cause(command, tmp_path, damage, cause):
    file = tmp_path / "x.npy"
    np.save(file, ARRAY)
    file.write_bytes(damage(file.read_bytes()))
    assert cause in message_of(command, "run", save_identity(tmp_path, ARRAY.shape), "-i", file)


def test_an_output_folder_that_cannot_be_made(command, tmp_path):
    np.save(tmp_path / "x.npy", ARRAY)
    line = ["run", save_identity(tmp_path, ARRAY.shape), "-i", tmp_path / "x.npy"]
    assert "cannot make the folder" in message_of(command, *line, "-o", tmp_path / "x.npy")


@pytest.fixture
def classify(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([0.25, 0.125, 0.625]).reshape(1, 3, 1, 1))
    model = save_identity(tmp_path, [1, 3, 1, 1])
    return ["run", model, "-i", tmp_path / "x.npy", "--labels", tmp_path / "labels.txt"]


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\ncafé au lait",
        "\ufeffcat\r\ndog\r\ncafé au lait\r\n\r\n",
        "cat\rdog\rcafé au lait\r",
        "cat\ndog\ncafé\tau lait\n \t\n",
    ],
)
def test_labels_as_people_save_them(command, classify, text):
    classify[-1].write_bytes(text.encode())
    lines = command(*classify, "--top", 2).stdout.splitlines()
    assert [line.split(maxsplit=2) for line in lines[:2]] == [
        ["0.6250", "2", "café au lait"],
        ["0.2500", "0", "cat"],
    ]
    assert [line.split()[0] for line in lines[2:]] == ["device:", "time:"]


def test_a_space_can_be_the_last_class(command, classify):
    classify[-1].write_text("a\nb\n \n")
    assert command(*classify).stdout.splitlines()[0] == "    0.6250     2   "


def test_labels_that_do_not_fit(command, classify):
    classify[-1].write_text("background\ncat\ndog\ncoffee\n")
    assert "has 4 labels" in message_of(command, *classify)
    classify[-1].write_text("cat\ndog\ncoffee\n", encoding="utf-16")
    assert "not UTF-8" in message_of(command, *classify)
