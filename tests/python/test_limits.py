"""Input past a limit is refused in a process that has a second of CPU time and 1 GB of addresses.

The size of the weights has no limit.
"""

import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

import mnn_writer
import numpy as np
import onnx
import pumice
import pytest
from harness import floats, model
from onnx import TensorProto, helper, numpy_helper

MOST_NODES, MOST_VALUES = 1 << 22, 1 << 24
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def field(number, content):
    """In the wire format, since ONNX's own classes take long over millions of items."""
    length = [len(content) >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)]
    return bytes([number << 3 | 2, *length, len(content) >> 28]) + content


def with_graph(content):
    header = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 21)])
    return header.SerializeToString() + field(7, content)


def filled(*shape):
    return model("g () => (y) { y = ConstantOfShape(shape) }", shape=np.int64(shape))


def calls(levels, body):
    functions = [f"{FUNCTION} F{i} (a) => (b) {{ {body.format(i + 1)} }}" for i in range(levels)]
    last = f"{FUNCTION} F{levels} (a) => (b) {{ b = Neg(a) }}"
    return model(f"g () => (y) {{ y = local.F0(w) }} {' '.join(functions)} {last}", w=floats(1))


def nested_graphs(levels):
    graph = b""
    for _ in range(levels):
        branch = field(1, b"then_branch") + b"\xa0\x01\x05" + field(6, graph)
        graph = field(1, field(4, b"If") + field(5, branch))
    return with_graph(graph)


def spread_nodes():
    """Two branches, each with half of the nodes that a model may have."""
    graph = field(6, field(1, field(4, b"Neg")) * (MOST_NODES // 2))
    branches = [field(5, field(1, name) + graph) for name in (b"then_branch", b"else_branch")]
    return with_graph(field(1, field(4, b"If") + b"".join(branches)))


def many_values():
    """One node, whose outputs have names of four letters."""
    numbers = np.arange(MOST_VALUES + 1, dtype=np.uint32)
    outputs = np.empty((len(numbers), 6), np.uint8)
    outputs[:, :2] = 2 << 3 | 2, 4
    for place in range(4):
        outputs[:, 2 + place] = numbers // 90**place % 90 + ord("!")
    return with_graph(field(1, field(4, b"Split") + outputs.tobytes()))


def sparse_weight(count):
    proto = onnx.load_from_string(model("g () => (y) { y = Neg(w) }"))
    parts = numpy_helper.from_array(floats(1), "w"), numpy_helper.from_array(np.int64([0]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [count]))
    return proto.SerializeToString()


def many_mnn_operators():
    """They are never looked at, so they may be zeros."""
    operators = np.zeros(MOST_NODES + 1)
    return mnn_writer.serialise(mnn_writer.table("Net", ops=operators, tensorName=["x"]))


def repeated_mnn_names():
    """Each of the tensors' names points to one long string."""
    names = ["n" * 1_000_000] + ["n"] * 2000
    net = mnn_writer.Net()
    net.input(floats(1))
    file = bytearray(mnn_writer.serialise(mnn_writer.table("Net", ops=net.ops, tensorName=names)))
    first = file.index(struct.pack("<I", len(names))) + 4
    (target,) = struct.unpack_from("<I", file, first)
    struct.pack_into(f"<{len(names)}I", file, first, *range(target, target - 4 * len(names), -4))
    return file


# By name: what makes the file, and what the message says.
CASES = {
    "dimensions": (lambda: model("g () => (y) { y = Neg(w) }", w=floats(*[1] * 13)), "13 dimen"),
    "computed dimensions": (lambda: filled(*[1] * 13), "12"),
    "elements": (lambda: filled(1 << 20, 1 << 20, 1 << 17), "too large"),
    "elements along an axis": (lambda: filled(1 << 31), "too large"),
    "nested graphs": (lambda: nested_graphs(5000), "levels"),
    "nested calls": (lambda: calls(33, "b = local.F{0}(a)"), "levels"),
    "nodes": (lambda: with_graph(field(1, field(4, b"Neg")) * (MOST_NODES + 1)), "nodes"),
    "nodes of subgraphs": (spread_nodes, "nodes"),
    "nodes of an MNN file": (many_mnn_operators, "nodes"),
    "nodes of calls": (lambda: calls(30, "c = local.F{0}(a)  b = local.F{0}(c)"), "nodes"),
    "inputs": (lambda: with_graph(b"\x5a\0" * (MOST_VALUES + 1)), str(MOST_VALUES)),
    "values": (many_values, str(MOST_VALUES)),
    "sparse weights": (lambda: sparse_weight((1 << 28) + 1), "sparse"),
    "repeats in an MNN file": (repeated_mnn_names, "64 times"),
}
LARGE = {"nodes", "nodes of subgraphs", "inputs", "values"}  # files of 40 to 100 MB


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.slow if case in LARGE else ()) for case in CASES]
)
def test_a_file_past_a_limit_is_refused_at_once(command, tmp_path, case):
    make, message = CASES[case]
    (path := tmp_path / "model").write_bytes(make())
    done = command("run", path, "--device=cpu", "--threads=1", status=1, preexec_fn=confine)
    path.unlink()
    assert message in done.stderr.replace(str(path), "")


HUGE = 1 << 30
POOL = f"AveragePool <kernel_shape = [{1 << 27}], pads = [{(1 << 27) - 1}, {(1 << 27) - 1}]> (x)"
SUM = "wide = Expand(x, sizes)  y = ReduceSum(wide)"

# By name: nodes over x of shape [1, 1, 2], their `sizes`, the option, and what the message says.
RUNS = {
    "bytes": ("y = Expand(x, sizes)", [1, HUGE, 2], "max_tensor_bytes=2**24", "16777216 bytes"),
    "rank": ("y = Expand(x, sizes)", [1] * 7, "max_rank=6", "7 dimensions"),
    "operations": (SUM, [HUGE, 1 << 20, 2], "max_operations=10**9", "max_operations"),
    "nearest": ("y = Resize(x, , , sizes)", [1, 1, HUGE], "max_tensor_bytes=2**24", "table"),
    "linear": (
        'y = Resize <mode = "linear"> (x, , , sizes)',
        [1, 1, HUGE],
        "max_tensor_bytes=2**24",
        "table",
    ),
    "averages": (f"y = {POOL}", [0], "max_tensor_bytes=2**24", "table"),
}

CONFINED_RUN = """
import resource, sys, time, numpy as np, pumice
resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 2,) * 2)
try:
    session = pumice.InferenceSession(sys.stdin.buffer.read(), device="cpu", threads=1, {})
    session.run(None, dict(x=np.ones((1, 1, 2), np.float32)))
except pumice.LimitExceededError as error:
    print(error)
"""


@pytest.mark.parametrize("case", RUNS)
def test_a_run_past_a_limit_is_refused_at_once(case):
    nodes, sizes, option, message = RUNS[case]
    data = model(f"g (float[1, 1, 2] x) => (y) {{ {nodes} }}", sizes=np.int64(sizes))
    package = str(Path(pumice.__file__).parents[1])
    environment = {**os.environ, "PYTHONPATH": package, "OMP_NUM_THREADS": "1"}
    line = [sys.executable, "-c", CONFINED_RUN.format(option)]
    assert message in subprocess.check_output(line, input=data, env=environment).decode()


@pytest.mark.slow
@pytest.mark.gpu
def test_a_model_with_over_2_gb_of_weights_runs(tmp_path, device):
    """Each layer moves the elements by its own distance. The file is holes but for those ones."""
    size, layers = 4096, 36
    layer_bytes = 4 * size * size
    data = np.memmap(tmp_path / "weights", np.float32, "w+", shape=(layers, size, size))
    nodes, weights, rows = [], [], np.arange(size)
    for k in range(layers):
        data[k, rows, (rows + k) % size] = 1
        weight = TensorProto(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[size, size])
        weight.data_location = TensorProto.EXTERNAL
        place = {"location": "weights", "offset": k * layer_bytes, "length": layer_bytes}
        for key, value in place.items():
            weight.external_data.add(key=key, value=str(value))
        weights.append(weight)
        nodes.append(helper.make_node("MatMul", [f"v{k}", f"w{k}"], [f"v{k + 1}"]))
    assert data.nbytes > 1 << 31
    del data
    x, y = (
        helper.make_tensor_value_info(f"v{k}", TensorProto.FLOAT, [1, size]) for k in (0, layers)
    )
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())

    feed = {"v0": floats(1, size)}
    [got] = pumice.InferenceSession(path, device=device).run(None, feed)
    (tmp_path / "weights").unlink()
    np.testing.assert_array_equal(got, np.roll(feed["v0"], sum(range(layers))))
