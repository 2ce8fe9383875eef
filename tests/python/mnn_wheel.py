"""MNN's own converter and CPU runtime, each call in a process of its own since they may crash."""

import faulthandler
import json
import os
import pickle
import signal
import tempfile
from pathlib import Path

import numpy as np
import pumice
import pytest
from harness import assert_close
from mnn_writer import NHWC

MNN = pytest.importorskip("MNN")
# The converter's extension module. The mnnconvert command around it installs a package and reports
# each use to a server.
tools = pytest.importorskip("_tools")


def isolated(function, seconds=300):
    """Its result, or None if it fails or takes more of the processor's time."""
    with tempfile.TemporaryFile() as result:
        child = os.fork()
        if child == 0:
            try:
                faulthandler.disable()
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                signal.alarm(600)
                signal.setitimer(signal.ITIMER_PROF, seconds)
                pickle.dump(function(), result)
                result.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        result.seek(0)
        data = result.read()
    return pickle.loads(data) if data else None


def convert(source, target, *options, seconds=300):
    """Whether the ONNX file could be converted."""
    files = ["--modelFile", str(source), "--MNNModel", str(target)]
    isolated(lambda: tools.mnnconvert(["mnnconvert", "-f", "ONNX", *files, *options]), seconds)
    return target.exists()


def edit(source, target, change):
    """Has `change` alter the file's tables as JSON, which keeps six decimals of each number."""
    text = target.with_suffix(".json")

    def call(kind, *options):
        isolated(lambda: tools.mnnconvert(["mnnconvert", "-f", kind, *map(str, options)]))

    call("MNN", "--modelFile", source, "--JsonFile", text)
    net = json.loads(text.read_text("utf-8"))
    change(net)
    text.write_text(json.dumps(net), "utf-8")
    call("JSON", "--modelFile", text, "--MNNModel", target)


def input_names(path):
    return MNN.nn.load_module_from_file(str(path), [], []).get_info()["inputNames"]


def run(path, feed, outputs, layouts=None, *, inner=False, seconds=300):
    """The outputs, or None if the wheel fails. With `inner`, the feed may be any tensors."""
    expr = MNN.expr
    types = {"float32": expr.float, "int32": expr.int, "int8": expr.int8, "uint8": expr.uint8}

    def variable(name, array):
        layout = expr.NHWC if (layouts or {}).get(name) == NHWC else expr.NCHW
        result = expr.placeholder(list(array.shape), layout, types[array.dtype.name])
        if array.size:
            result.write(array.copy())
        return result

    def read(value):
        if value.data_format == expr.NC4HW4:
            value = expr.convert(value, expr.NCHW)
        return np.array(value.read() if value.size else []).reshape(value.shape)

    def forward():
        precision = expr.PrecisionMode.High
        names = list(feed if inner else input_names(path))
        module = MNN.nn.load_module_from_file(
            str(path), names, list(outputs), precision_mode=precision
        )
        results = module.forward([variable(name, feed[name]) for name in names])
        assert len(results) == len(outputs)
        return [read(value) for value in results]

    return isolated(forward, seconds)


def narrowed(arrays):
    """In the types that MNN has: float32, int32 and bytes."""

    def narrow(array):
        if array.dtype.kind == "f":
            return array.astype(np.float32)
        if array.dtype in (np.int8, np.uint8):
            return array
        return np.asarray(np.clip(array.astype(np.int64), -(2**31), 2**31 - 1), np.int32)

    return {name: narrow(np.asarray(array)) for name, array in arrays.items()}


def feed_for(session, arrays):
    """The arrays that the converted model still takes, in the types that it declares."""
    types = {"tensor(float)": "float32"}
    return {
        value.name: arrays[value.name].astype(
            types.get(value.type, value.type[len("tensor(") : -1])
        )
        for value in session.get_inputs()
    }


def agree(net, device, tolerance=1e-4):
    """Checks a net from mnn_writer against the wheel."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mnn")
        path.write_bytes(net.file)
        expected = run(path, net.feed, net.outputs, net.layouts)
    assert expected, "the wheel cannot run this net"
    got = pumice.InferenceSession(net.file, device=device).run(None, net.feed)
    assert_close(got, expected, tolerance)
