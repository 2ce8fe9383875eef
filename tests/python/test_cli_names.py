"""A model's names stay text: on a terminal, in JSON and in traces. None reaches a shader."""

import json
import re

import numpy as np
import pytest
from cli_support import message_of, save_data_set, save_model, value
from onnx import helper

NAME = 'a"\\\x1b[2J\n\x9bé%n*/'
SHOWN = 'a"\\?[2J???é%n*/'
BRIEFLY = ["--warmup=0", "--runs=1"]


def save_negation(folder, op_type="Neg"):
    x, y = (value(NAME + end, np.float32, [NAME]) for end in "xy")
    node = helper.make_node(op_type, [x.name], [y.name], NAME)
    return save_model(folder / "model.onnx", [node], [x], [y], metadata={NAME: NAME})


def assert_shown_safely(text):
    assert SHOWN in text
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


def test_on_a_terminal(command, tmp_path):
    model, one = save_negation(tmp_path), np.float32([1])
    np.save(tmp_path / "x.npy", one)
    save_data_set(tmp_path, [("", one)], [("", one)])
    for line in [["info"], ["run", "-i", tmp_path / "x.npy"], ["check"], ["profile", *BRIEFLY]]:
        assert_shown_safely(command(*line, model, "--device=cpu").stdout)
    assert_shown_safely(command("test", model, "--device=cpu", status=1).stdout)


def test_in_a_message(command, tmp_path):
    assert_shown_safely(message_of(command, "run", save_negation(tmp_path), "--device=cpu"))
    message = message_of(command, "bench", save_negation(tmp_path, NAME), "--device=cpu")
    assert "[2J" in message and message.isprintable()


@pytest.mark.parametrize("letter", ["é".encode(), b"\xff\xfe"], ids=["UTF-8", "not UTF-8"])
def test_in_json_and_traces(command, tmp_path, letter):
    model = save_negation(tmp_path)
    model.write_bytes(model.read_bytes().replace("é".encode(), letter))
    name = NAME if letter == "é".encode() else NAME.replace("\x9bé", "????")

    def report(*line):
        return json.loads(command(*line, model, "--json", "--device=cpu").stdout)

    info = report("info")
    assert info["inputs"] == [{"name": name + "x", "type": "float32", "shape": [name]}]
    assert info["metadata"] == {name: name}
    check = report("check")
    assert (check["node"], check["value"]) == (name, name + "y")
    (kernel,) = report("profile", *BRIEFLY, "--trace", tmp_path / "trace.json")["kernels"]
    assert kernel["nodes"] == [{"name": name, "op_type": "Neg"}]
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == [f"Neg {name}"]


def test_in_the_stages_of_compiling(command, tmp_path, vulkan):
    command("profile", save_negation(tmp_path), "--device", vulkan, *BRIEFLY, "--dump", tmp_path)
    for stage in ("primitives", "kernels"):
        text = (tmp_path / f"{stage}_000.txt").read_text(encoding="utf-8")
        assert "[2J" in text and "\x1b" not in text
    assert "[2J" not in (tmp_path / "shader_000.comp").read_text(encoding="utf-8")
