"""`test`, `check`, `bench` and `profile`, on small models."""

import contextlib
import itertools
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from cli_support import (
    message_of,
    save_convolutions,
    save_data_set,
    save_identity,
    save_model,
    save_subtraction,
    value,
)
from onnx import helper

BRIEFLY = ["--warmup", 0, "--runs", 3]


@pytest.mark.parametrize(
    ("given", "stored", "arguments", "cause"),
    [
        (np.float32([1000, 0.9]), np.float32([1000, 0]), "", None),
        (np.float32([1000, 1.1]), np.float32([1000, 0]), "", "off by 0.0011"),
        (np.float32([1000, 29]), np.float32([1000, 0]), "--precision fp16", None),
        (np.float32([1000, 31]), np.float32([1000, 0]), "--precision fp16", "off by 0.031"),
        (np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), "", None),
        (np.float32([np.nan, 1]), np.float32([1, 1]), "", "off by inf"),
        (np.float32([np.inf, 2]), np.float32([np.inf, 1]), "", "off by 1"),
        (np.float32([1e-9, 0]), np.float32([0, 0]), "", "off by inf"),
        (np.int64([2**60, 0]), np.int64([2**60 + 1, 0]), "", "off by"),
        (np.uint8([255, 8]), np.uint8([255, 0]), "--tolerance 0.04", None),
        (np.float32([1, 2]), np.float32([[1, 2]]), "", "is float32[2], not float32[1,2]"),
        (np.float32([1, 2]), np.int32([1, 2]), "", "is float32[2], not int32[2]"),
    ],
)
def test_test_applies_its_bounds(command, tmp_path, given, stored, arguments, cause):
    save_identity(tmp_path, [2], given.dtype)
    save_data_set(tmp_path, [("x", given)], [("y", stored)])
    done = command("test", tmp_path, "--device=cpu", *arguments.split(), status=int(bool(cause)))
    assert (cause or "1 passed, 0 failed") in done.stdout


@pytest.mark.parametrize(
    ("given", "stored", "arguments", "cause"),
    [
        ([[50, 8, 0]], [[50, 0, 0]], "", None),
        ([[50, 9, 0]], [[50, 0, 0]], "", "off by 9 steps"),
        ([[50, 8, 0]], [[50, 0, 0]], "--tolerance 0.1", "off by 0.16"),
        ([[50, 51, 0]], [[50, 50, 0]], "", None),
        ([[90, 0], [50, 51]], [[90, 0], [51, 50]], "", "another top class"),
        ([[[50, 51], [0, 0]]], [[[51, 50], [0, 0]]], "", None),
    ],
)
@pytest.mark.parametrize("kind", ["levels", "reals"])
def test_test_counts_the_steps_of_a_quantised_output(
    command, tmp_path, kind, given, stored, arguments, cause
):
    step = np.float32(0.3)
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "step"], ["levels"]),
        helper.make_node("DequantizeLinear", ["levels", "step"], ["reals"]),
        helper.make_node("Identity", [kind], ["y"]),
    ]
    y = np.uint8(stored) if kind == "levels" else np.float32(stored) * step
    ends = [value("x", np.float32, y.shape)], [value("y", y.dtype, y.shape)]
    save_model(tmp_path / "model.onnx", nodes, *ends, {"step": step})
    save_data_set(tmp_path, [("x", np.float32(given) * step)], [("y", y)])
    done = command("test", tmp_path, "--device=cpu", *arguments.split(), status=int(bool(cause)))
    assert (cause or "1 passed, 0 failed") in done.stdout


def test_test_matches_by_name_and_goes_on_after_a_failure(command, tmp_path):
    model = save_subtraction(tmp_path, [1])
    five, two = np.float32([5]), np.float32([2])
    save_data_set(tmp_path, [("b", two), ("a", five)], [("", five - two)], 0)
    save_data_set(tmp_path, [("a", five)], [("y", five)], 1)
    save_data_set(tmp_path, [("", two), ("", five)], [("", two - five)], 2)
    lines = command("test", tmp_path / "absent", model, status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines[:-1]] == ["FAIL", "ok", "FAIL", "ok"]
    assert "input_1.pb" in lines[2]
    assert lines[-1] == "2 passed, 2 failed"


def test_test_fails_without_data(command, tmp_path):
    save_identity(tmp_path, [1])
    assert "test_data_set_0: there is no such folder" in command("test", tmp_path, status=1).stdout


def test_check_agrees(command, tmp_path, device):
    line = ["check", save_convolutions(tmp_path), "--device", device]
    report = json.loads(command(*line, "--json").stdout)
    assert (report["finding"], report["values_compared"]) == ("none", 3)
    assert "3 values agree" in command(*line).stdout


def test_check_names_the_first_node_that_diverges(command, tmp_path, device):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Neg", ["x"], ["negated"], "exact"),
        helper.make_node("MatMul", ["negated", "w"], ["product"], "rounds"),
        helper.make_node("Abs", ["product"], ["y"], "after"),
    ]
    x, y = (value(name, np.float32, [64, 64]) for name in "xy")
    weights = {"w": random.normal(size=(64, 64)).astype(np.float32)}
    model = save_model(tmp_path / "m.onnx", nodes, [x], [y], weights)
    np.save(tmp_path / "x.npy", random.integers(-99, 99, (64, 64)))
    line = ["check", model, "-i", tmp_path / "x.npy", "--device", device, "--tolerance", 1e-12]
    assert 'node 1 "rounds" (MatMul)' in message_of(command, *line, "--precision", "fp16")


@pytest.mark.parametrize("memory", [[], ["--on-device"], ["--pinned"]])
def test_bench_reports_runs_that_allocate_nothing(command, tmp_path, device, memory):
    line = ["bench", save_convolutions(tmp_path), "--device", device, *BRIEFLY, *memory]
    report = json.loads(command(*line, "--json").stdout)
    assert report["device_id"].startswith(device)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert (report["runs"], report["allocations"], report["fallbacks"]) == (3, 0, 0)
    assert report["dispatches"] >= 2
    assert (report["on_device"], report["pinned"]) == (
        "--on-device" in memory,
        "--pinned" in memory,
    )
    assert "over 3 runs" in command(*line).stdout


def test_a_second_start_tunes_and_compiles_nothing(command, tmp_path, vulkan):
    line = ["bench", save_convolutions(tmp_path), "--device", vulkan, "--tune", "quick", "--json"]
    first, second = (command(*line, *BRIEFLY, "--cache", tmp_path / "cache") for _ in range(2))
    assert first.stderr == ""  # progress is for terminals
    first, second = json.loads(first.stdout), json.loads(second.stdout)
    assert min(first["kernels_tuned"], first["shaders_compiled"]) > 0
    assert second["kernels_tuned"] == second["shaders_compiled"] == 0


def test_tuning_shows_progress_on_a_terminal(build, tmp_path, vulkan):
    screen, terminal = pty.openpty()
    line = [build / "pumice", "bench", save_convolutions(tmp_path), "--device", vulkan]
    options = ["--tune=quick", "--cache=", "--runs=1", "--warmup=0"]
    subprocess.run([*line, *options], stderr=terminal, check=True, timeout=600)
    os.close(terminal)
    with contextlib.closing(os.fdopen(screen, "rb", 0)) as shown:
        assert b"tuning kernels: " in shown.read(4096)


def test_validation_catches_a_dropped_barrier(command, tmp_path, vulkan):
    line = ["bench", save_convolutions(tmp_path), "--device", vulkan, "--validate", *BRIEFLY]
    command(*line)
    assert "validation" in message_of(command, *line, "--drop-barrier", 1).lower()


def test_a_shape_reaches_every_input_with_that_dimension(command, tmp_path):
    line = ["profile", save_subtraction(tmp_path, ["length"]), "--device=cpu", "--json", *BRIEFLY]
    (kernel,) = json.loads(command(*line, "--shape", "b=1000").stdout)["kernels"]
    assert kernel["bytes"] == 3 * 1000 * 4
    assert 'no input "c"' in message_of(command, *line, "--shape", "c=1")


def test_an_input_of_unknown_rank_needs_a_shape(command, tmp_path):
    line = ["bench", save_identity(tmp_path, None), *BRIEFLY]
    assert "use --shape" in message_of(command, *line)
    command(*line, "--shape", "x=")


def test_profile_names_the_nodes_of_each_dispatch(command, tmp_path, device):
    line = ["profile", save_convolutions(tmp_path), "--device", device, *BRIEFLY]
    report = json.loads(command(*line, "--json", "--shape", "x=2,8,12,12").stdout)
    first, second = (kernel for kernel in report["kernels"] if kernel["kind"] == "contract")
    assert first["nodes"] == [
        {"name": "first", "op_type": "Conv"},
        {"name": "relu", "op_type": "Relu"},
    ]
    assert second["flops"] == 2 * (2 * 8 * 12 * 12) * (8 * 3 * 3)
    assert second["gflop_per_s"] == pytest.approx(second["flops"] / second["time_us"] / 1e3, 1e-5)
    assert report["total_us"] == pytest.approx(sum(k["time_us"] for k in report["kernels"]), 1e-5)
    assert "Conv+Relu first" in command(*line).stdout


def test_profile_writes_a_trace_and_the_stages(command, tmp_path, device):
    line = ["profile", save_convolutions(tmp_path), "--device", device, "--json", *BRIEFLY]
    done = command(*line, "--trace", tmp_path / "trace.json", "--dump", tmp_path / "stages")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    times = [kernel["time_us"] for kernel in json.loads(done.stdout)["kernels"]]
    assert [event["dur"] for event in slices] == pytest.approx(times, rel=1e-5, abs=2e-3)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))

    stages = {file.name.split("_")[0] for file in (tmp_path / "stages").iterdir()}
    assert stages == {"primitives", "kernels"} | (set() if device == "cpu" else {"shader"})
    assert "cannot write" in message_of(command, *line, "--trace", tmp_path)
