"""MNN's tensor arrays: ONNX's sequences as it converts them, and TensorFlow's own forms."""

import numpy as np
import pytest
from harness import assert_close, floats, model
from mnn_writer import Net, table
from single_node import slow_on_vulkan
from test_mnn_converter import compare_with_source
from test_mnn_files import ADD, LESS, MUL, aliases, binary, refuses, run

SEQUENCES = {
    "unbind": "s = SplitToSequence <axis = 1, keepdims = 0> (x) y = SequenceAt(s, last)",
    "chunks": "s = SplitToSequence <axis = 1> (x, three) y = SequenceAt(s, last)",
    "erase": """s = SplitToSequence <axis = 1> (x, parts) t = SequenceErase(s)
        y = ConcatFromSequence <axis = 1> (t)""",
    "insert": """n = Neg(x) s = SequenceConstruct(x, n) t = SequenceInsert(s, x)
        u = SequenceInsert(t, n, zero) y = ConcatFromSequence <axis = 1, new_axis = 1> (u)""",
    "length": "s = SplitToSequence(x) n = SequenceLength(s) f = Cast <to = 1> (n) y = Mul(x, f)",
    "appended in a loop": """e = SequenceEmpty()
        s = Loop(three, "", e) <body = b (int64 i, bool c, seq(float[]) a)
                => (bool d, seq(float[]) o) {
            d = Identity(c) f = Cast <to = 1> (i) v = Add(x, f) o = SequenceInsert(a, v)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (s)""",
}
FLOATS = table("TensorArray", dynamic=1, identical=1, T=1)


@pytest.mark.parametrize("name", SEQUENCES)
def test_converted_sequences(name, tmp_path):
    text = f"g (float[3, 4] x) => (float[] y) {{ {SEQUENCES[name]} }}"
    source = model(text, 17, last=-1, three=3, zero=0, parts=[1, 2, 1])
    compare_with_source(source, {"x": floats(3, 4)}, tmp_path)


@slow_on_vulkan
def test_scattered_rows_are_gathered_and_the_rest_are_zeros(device):
    net, x = Net(), floats(2, 3)
    handle, flow = net.op("TensorArray", [4], FLOATS, outputs=2)
    flow = net.op("TensorArrayScatter", [handle, [2, 0], net.input(x), flow], FLOATS)
    net.finish(net.op("TensorArrayGather", [handle, [0, 3, 2], flow], FLOATS))
    assert_close(run(net, device), [np.stack([x[1], 0 * x[0], x[0]])])


@slow_on_vulkan
def test_tensorflows_map_over_rows(device):
    net, test, body, x = Net(), Net("test"), Net("body"), floats(3, 2)
    tested, i, source, done = test.input(0), body.input(0), body.input(0.0), body.input(0.0)
    row = body.op("TensorArrayRead", [source, i, source], FLOATS)
    written = body.op("TensorArrayWrite", [done, i, binary(body, MUL, row, row), done], FLOATS)
    later = binary(body, ADD, i, 1)
    net.subgraphs += [
        test.as_subgraph([tested], [binary(test, LESS, tested, 3)]),
        body.as_subgraph([i, source, done], [later, written]),
    ]
    loop = table(
        "WhileParam",
        cond="test",
        body="body",
        inputAliases=aliases([tested, i], [source], [done]),
        outputAliases=[written],
        updateAliases=aliases([later, i], [later, tested], [written, done]),
    )
    (handle, rows), (_, results) = (net.op("TensorArray", [3], FLOATS, outputs=2) for _ in "ab")
    rows = net.op("TensorArrayScatter", [handle, [0, 1, 2], net.input(x), rows], FLOATS)
    results = net.op("While", [0, rows, results], loop)
    net.finish(net.op("TensorArrayGather", [results, [0, 1, 2], results], FLOATS))
    assert_close(run(net, device), [x * x])


@pytest.mark.parametrize(
    ("size", "position", "message"),
    [(-1, 0, "cannot have -1 items"), (2, -1, "out of range"), (2, 2**31 - 2, "the limit is")],
)
def test_an_impossible_array_is_refused(size, position, message):
    net = Net()
    handle, flow = net.op("TensorArray", [size], FLOATS, outputs=2)
    flow = net.op("TensorArrayWrite", [handle, position, net.input(floats(2)), flow], FLOATS)
    refuses(net.finish(net.op("TensorArrayRead", [handle, 0, flow], FLOATS)), message)
