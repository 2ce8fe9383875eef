"""The command line itself: help, bad usage, and failures that no input file is to blame for."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli_support import message_of, save_identity, save_model, value
from onnx import helper

COMMANDS = ["devices", "info", "run", "test", "check", "bench", "profile"]


def test_help_names_every_command(command):
    assert re.findall(r"^  (\w+)", command("--help").stdout, re.M) == COMMANDS
    assert command(status=2).stderr == command("--help").stdout
    assert re.fullmatch(r"pumice \d+\.\d+\.\d+\n", command("--version").stdout)


def test_the_manual_and_the_help_have_the_same_options(command):
    manual = (Path(__file__).parents[2] / "docs" / "command.md").read_text(encoding="utf-8")
    helps = "".join(command(name, "--help").stdout for name in COMMANDS)
    assert set(re.findall(r"--\w[\w-]*", helps)) == set(re.findall(r"--\w[\w-]*", manual))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", '"frobnicate" is not a command'),
        ("run", "run needs MODEL"),
        ("test", "test needs DIR"),
        ("info a b", '"b" is one argument too many'),
        ("devices a", '"a" is one argument too many'),
        ("run m --wrong", "--wrong is not an option"),
        ("info m --labels f", "--labels is not an option"),
        ("run m -i", "-i needs a value"),
        ("info m --json=1", "--json takes no value"),
        ("run m --precision fp8", "takes fp32|fp16"),
        ("run m --tune=quic", "takes off|quick|full"),
        ("run m --storage texture", "takes auto|buffer|image"),
        ("run m --device cuda", "takes auto|cpu|vulkan[:N]"),
        ("run m --device vulkan:", "takes auto|cpu|vulkan[:N]"),
        ("run m --threads 0", "--threads takes N"),
        ("run m --threads 4294967297", "--threads takes N"),
        ("bench m --shape 1,2", "--shape takes"),
        ("bench m --shape x=1,,2", "--shape takes"),
        ("bench m --shape x=1,-2", "--shape takes"),
        ("bench m --seconds nan", "--seconds takes"),
        ("run m --resize 3x", "--resize takes"),
        ("run m --mean 1,2", "--mean takes"),
        ("run m --scale 1/0", "--scale takes"),
    ],
)
def test_bad_usage_exits_2(command, line, cause):
    assert cause in message_of(command, *line.split(), status=2)


@pytest.mark.parametrize("name", ["info", "run", "check", "bench", "profile"])
def test_a_missing_model_is_named(command, tmp_path, name):
    assert "absent.onnx" in message_of(command, name, tmp_path / "absent.onnx")


def test_a_damaged_model_exits_1(command, tmp_path):
    model = save_identity(tmp_path, [1])
    model.write_bytes(model.read_bytes()[:30])
    message_of(command, "info", model)


def test_unsupported_operators_are_listed_together(command, tmp_path):
    nodes = [helper.make_node("Frob", ["x"], ["t"]), helper.make_node("Twiddle", ["t"], ["y"])]
    x, y = (value(name, np.float32, [1]) for name in "xy")
    message = message_of(command, "bench", save_model(tmp_path / "m.onnx", nodes, [x], [y]))
    assert "Frob" in message
    assert "Twiddle" in message


def test_a_missing_device_exits_1(command, tmp_path):
    message = message_of(command, "bench", save_identity(tmp_path, [1]), "--device", "vulkan:99")
    assert "vulkan" in message.lower()


def test_a_full_disk_exits_1(build):
    with open("/dev/full", "w") as full:
        done = subprocess.run([build / "pumice", "devices"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write the output" in done.stderr


def test_devices_start_with_the_cpu(command):
    devices = json.loads(command("devices", "--json").stdout)["devices"]
    assert devices[0]["id"] == devices[0]["kind"] == "cpu"
    for found, line in zip(devices, command("devices").stdout.splitlines()[1:], strict=True):
        assert line.split()[:3] == [found["id"], found["kind"], found["matrix_tier"]]


def test_auto_never_picks_a_software_driver(command, tmp_path):
    devices = json.loads(command("devices", "--json").stdout)["devices"]
    kinds = {found["id"]: found["kind"] for found in devices}
    line = ["bench", save_identity(tmp_path, [4]), "--json", "--runs=1", "--warmup=0"]
    assert kinds[json.loads(command(*line).stdout)["device_id"]] != "software"


def test_info_gives_names_types_and_shapes(command, tmp_path):
    model = save_identity(tmp_path, ["batch", 3, None], np.float16, metadata={"author": "Zoë"})
    info = json.loads(command("info", model, "--json").stdout)
    assert info["inputs"] == [{"name": "x", "type": "float16", "shape": ["batch", 3, None]}]
    assert [output["name"] for output in info["outputs"]] == ["y"]
    assert info["metadata"] == {"author": "Zoë"}
    assert "input 0: x float16[batch,3,?]" in command("info", "--", model).stdout
