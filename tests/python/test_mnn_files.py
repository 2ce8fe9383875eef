"""The parts of an .mnn file: weights in each encoding, regions, subgraphs, and what is refused."""

from pathlib import Path

import numpy as np
import pumice
import pytest
from harness import assert_close, floats
from mnn_wheel import agree
from mnn_writer import NC4HW4, Net, convolution, operation, single, table

ADD, SUB, MUL, LESS = 0, 1, 2, 12
SAMPLE = Path(__file__).parent.parent / "formats" / "sample.mnn"


def run(net, device="cpu"):
    return pumice.InferenceSession(net.file, device=device).run(None, net.feed)


def refuses(net, message):
    with pytest.raises(pumice.Error, match=message):
        run(net)


def binary(net, code, a, b):
    return net.op("BinaryOp", [a, b], table("BinaryOp", opType=code))


# ---- Weights ----


def filters(outputs, **quantised):
    common = table("Common", outputCount=outputs)
    encoded = table("Quantised", **quantised)
    return table("Convolution2D", common=common, bias=np.zeros(outputs), quanParameter=encoded)


def revealing(parameter, inputs):
    """A 1x1 convolution of the identity, whose output is the weights."""
    identity = np.eye(inputs, dtype=np.float32)[None, :, None]
    return single("Convolution", [identity], parameter, layout=NC4HW4)


def stream(text):
    return list(bytes.fromhex(text))


PAIRS = {"readType": 1, "quantScale": 1}
ENCODINGS = {
    "two bits": (
        filters(
            1,
            type=1,
            buffer=stream("02 0100 0400 04 FEFF0001 1B"),
            aMin=-2,
            alpha=[-1, 0.5],
            **PAIRS,
        ),
        [[-1, -0.5, 0, 0.5]],
    ),
    "an unsorted table of the levels in use, and wide sizes": (
        filters(
            2,
            type=1,
            buffer=stream("01 04000000 03 64 9C 07 86"),
            shapeInt32=1,
            alpha=[1, 2],
            quantScale=0.5,
        ),
        [[50, -50], [7, 100]],
    ),
    "sparse": (
        filters(
            1,
            type=2,
            buffer=stream("02 0100 0600 02000000 03 2C 02 FD05 80"),
            alpha=[2],
            quantScale=1,
        ),
        [[0, 10, 0, 0, -6, 0]],
    ),
    "sparse, with a level for zero": (
        filters(
            1,
            type=2,
            buffer=stream("02 0100 0300 01000000 01 80 04 FEFF0001 C0"),
            aMin=-2,
            alpha=[-1, 1],
            **PAIRS,
        ),
        [[0, 2, 0]],
    ),
    "bytes of an old converter": (
        filters(1, type=4, buffer=stream("80 00 7F"), alpha=[-1, 0.25]),
        [[-1, 31, 62.75]],
    ),
    "sparse floats": (filters(1, index=[3, 1], alpha=[1.5, -2], weightSize=4), [[0, -2, 0, 1.5]]),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_weights_are_decoded(name):
    parameter, weights = ENCODINGS[name]
    [got] = run(revealing(parameter, len(weights[0])))
    np.testing.assert_array_equal(got[0, :, 0], weights)


@pytest.mark.parametrize(
    ("buffer", "alpha", "message"),
    [
        ("02 0100 0400 04 FEFF0001", [1], "cut short"),
        ("02 0100 0400 03 FEFF00 1B", [1], "index 3 among 3 levels"),
        ("02 0100 0400 04 FEFF0001 1B", [1, 1, 1], "3 scales do not fit 4 quantised weights"),
        ("07", [1], "7 dimensions"),
    ],
)
def test_a_bad_stream_is_refused(buffer, alpha, message):
    refuses(revealing(filters(1, type=1, buffer=stream(buffer), alpha=alpha), 4), message)


def test_a_file_without_weights_says_so():
    bare = table("Convolution2D", common=table("Common", outputCount=8, inputCount=4))
    refuses(revealing(bare, 4), r"\(Convolution\): it has no weights.*benchmarks")


@pytest.mark.parametrize(
    ("kind", "parameter", "message"),
    [
        ("Scale", table("Scale", channels=4), None),
        ("Deconvolution", {"outputCount": 6, "inputCount": 4, "group": 2, "kernelX": 2}, None),
        ("ConvolutionDepthwise", {"outputCount": 4, "group": 4}, None),
        ("Convolution", {"outputCount": 8}, "does not say how many"),
        ("Convolution", {"outputCount": 2**20, "inputCount": 2**20}, "past the limit"),
    ],
)
def test_weights_are_made_up_on_request(command, tmp_path, kind, parameter, message):
    if isinstance(parameter, dict):
        parameter = table("Convolution2D", common=table("Common", **parameter))
    path = tmp_path / "model.mnn"
    path.write_bytes(single(kind, [floats(1, 4, 3, 3)], parameter, layout=NC4HW4).file)
    options = ["--make-up-weights", "--device=cpu", "--runs=1", "--warmup=0"]
    done = command("bench", path, *options, status=int(bool(message)))
    assert (message or "median") in done.stdout + done.stderr


def test_external_weights_are_found_by_the_files_name(tmp_path):
    net = Net()
    net.finish(net.op("Const", [], table("Blob", dims=[2], external=[3, 8])))
    path = tmp_path / "any name.bin"
    path.write_bytes(net.file)
    with pytest.raises(pumice.Error, match=r"any name\.bin\.weight"):
        pumice.InferenceSession(path, device="cpu")
    Path(f"{path}.weight").write_bytes(b"abc" + floats(2).tobytes())
    assert_close(pumice.InferenceSession(path, device="cpu").run(None, {}), [floats(2)], 0)
    refuses(net, "load it by its path")


# ---- The graph ----


def test_unnamed_outputs_are_the_results_that_nothing_reads():
    net = Net()
    x = net.input(floats(3))
    net.constant(1.0)
    doubled = binary(net, ADD, x, x)
    ends = [binary(net, MUL, doubled, x), binary(net, SUB, doubled, x)]
    session = pumice.InferenceSession(net.finish().file, device="cpu")
    assert [output.name for output in session.get_outputs()] == ends


def test_unsupported_operators_are_listed_together():
    net = Net()
    x = net.op("PriorBox", [net.input(floats(3))])
    x = net.op("Extra", [net.op("DetectionOutput", [x])], table("Extra", type="MyLayer"))
    refuses(net.finish(x), "(?s)(?=.*PriorBox)(?=.*DetectionOutput)(?=.*MyLayer)")


def test_a_saved_model_keeps_the_names_of_its_outputs(tmp_path):
    net = single("ReLU6", [floats(9) * 8])
    pumice.save_model(net.file, tmp_path / "model.onnx")
    saved = pumice.InferenceSession(tmp_path / "model.onnx", device="cpu")
    assert_close(saved.run(net.outputs, net.feed), [(floats(9) * 8).clip(0, 6)])


def test_a_truncated_file_says_so():
    net = single("Convolution", [floats(1, 8, 2, 2)], convolution(floats(8, 8, 1, 1)))
    net.file = net.file[:-200]
    refuses(net, "truncated")


# ---- Regions ----


def raster(net, shape, *regions):
    """A region is (source, its offset and strides, the result's offset and strides, sizes)."""
    numbers = [number for _, *lists in regions for part in lists for number in part]
    attributes = [
        table("Attribute", key=key, list=table("ListValue", i=values))
        for key, values in {"shape": shape, "region": numbers}.items()
    ]
    return net.op("Raster", [region[0] for region in regions], table("Extra", attr=attributes))


def test_a_region_transposes(device):
    net = Net()
    x = net.input([[1.0, 2, 3], [4, 5, 6]])
    net.finish(raster(net, [3, 2], (x, [0, 0, 1, 3], [0, 0, 2, 1], [1, 3, 2])))
    assert run(net, device)[0].ravel().tolist() == [1, 4, 2, 5, 3, 6]


def test_regions_reverse_broadcast_interleave_and_leave_zeros(device):
    net = Net()
    x = net.input([1.0, 2, 3])
    backward, repeated = ([2, 0, 0, -1], [1, 1, 3]), ([1, 0, 0, 0], [1, 1, 2])
    results = [
        raster(
            net, [7], (x, backward[0], first, backward[1]), (x, repeated[0], second, repeated[1])
        )
        for first, second in [([0, 0, 0, 1], [4, 0, 0, 1]), ([0, 0, 0, 2], [1, 0, 0, 2])]
    ]
    joined, woven = run(net.finish(*results), device)
    assert (joined.tolist(), woven.tolist()) == ([3, 2, 1, 0, 2, 2, 0], [3, 2, 2, 2, 1, 0, 0])


@pytest.mark.parametrize(
    ("source", "result"), [([1, 0, 0, -1], [0, 0, 0, 1]), ([0, 0, 0, 1], [0, 0, 0, 2])]
)
def test_a_region_that_leaves_its_tensor_is_refused(source, result):
    net = Net()
    net.finish(raster(net, [3], (net.input(floats(3)), source, result, [1, 1, 3])))
    refuses(net, "leaves its tensor")


def command(op, slots, steps, width, offsets=(0, 0, 0), **fields):
    views = [table("View", offset=offset, stride=[0, 0, 1]) for offset in offsets[: len(slots)]]
    fields.setdefault("iterIndexes", [-1] * len(slots))
    return table(
        "Command", op=op, indexes=slots, steps=steps, size=[1, 1, width], view=views, **fields
    )


def region_loop(net, operands, shape, count, *commands, **fields):
    """The result is in slot 0, and the operands follow."""
    slots = list(range(1, 1 + len(operands)))
    described = [table("Describe", blob=table("Blob", dims=shape))]
    fields.update(tensorNumber=1 + len(operands), inputs=slots, outputs=[0], describe=described)
    parameter = table("LoopParam", loopNumber=count, commands=list(commands), **fields)
    return net.op("While", operands, parameter)


COPY = operation("UnaryOp")


def test_a_loop_gathers_and_scatters_by_indices_from_data(device):
    net, rows = Net(), floats(4, 2)
    operands = [net.input(rows), net.input([2, 9, 0, 2])]
    gather = command(COPY, [0, 1], [2, 2], 2, iterIndexes=[-1, 2])
    scatter = command(COPY, [0, 1], [2, 2], 2, iterIndexes=[2, -1], fuse=ADD)
    net.finish(
        region_loop(net, operands, [4, 2], 4, gather),
        region_loop(net, operands, [3, 2], 4, scatter),
    )
    zero = np.zeros(2, np.float32)
    expected = [
        np.stack([rows[2], zero, rows[0], rows[2]]),
        np.stack([rows[2], zero, rows[0] + rows[3]]),
    ]
    assert_close(run(net, device), expected)


def running_sum(net, x):
    add = command(operation("BinaryOp", table("BinaryOp")), [0, 0, 1], [3, 3, 3], 3, (3, 0, 3))
    return region_loop(
        net, [x], [4, 3], 3, add, first=[command(COPY, [0, 1], [0, 0], 3)], parallel=0
    )


def test_a_loop_that_reads_its_result_keeps_its_order():
    net = Net()
    net.finish(running_sum(net, net.input(floats(4, 3))))
    assert_close(run(net), [floats(4, 3).cumsum(0)])


def test_an_endless_loop_of_regions_is_refused_at_once():
    net = Net()
    step = command(COPY, [0, 0], [0, 0], 1)
    refuses(net.finish(region_loop(net, [], [1], 2**31 - 1, step)), "iterations are past the limit")


# ---- Subgraphs ----


def aliases(*lists):
    return [table("StringVec", data=list(names) or None) for names in lists]


def counting_loop(net, x):
    """TensorFlow's form of: while i < 3: i, x = i + 1, x * x - 1."""
    test, body = Net("test"), Net("body")
    tested = test.input(0)
    i, value = body.input(0), body.input(floats(2))
    later_i = binary(body, ADD, i, 1)
    later_value = binary(body, SUB, binary(body, MUL, value, value), 1.0)
    net.subgraphs += [
        test.as_subgraph([tested], [binary(test, LESS, tested, 3)]),
        body.as_subgraph([i, value], [later_i, later_value]),
    ]
    parameter = table(
        "WhileParam",
        cond="test",
        body="body",
        inputAliases=aliases([tested, i], [value]),
        outputAliases=[later_value],
        updateAliases=aliases([later_i, i], [later_i, tested], [later_value, value]),
    )
    return net.op("While", [0, x], parameter)


def choice(net, condition, x):
    branches = Net("then"), Net("else")
    inputs = [branch.input(floats(2)) for branch in branches]
    results = [
        binary(b, MUL, name, factor)
        for b, name, factor in zip(branches, inputs, (2.0, -3.0), strict=True)
    ]
    for branch, name, result in zip(branches, inputs, results, strict=True):
        net.subgraphs.append(branch.as_subgraph([name], [result]))
    names = {"inputAliases": aliases([], inputs), "outputAliases": aliases(results)}
    return net.op("If", [condition, x], table("IfParam", then="then", otherwise="else", **names))


def test_a_tensorflow_loop(device):
    net, x = Net(), floats(2)
    net.finish(counting_loop(net, net.input(x)))
    assert_close(run(net, device), [((x * x - 1) ** 2 - 1) ** 2 - 1])


@pytest.mark.parametrize("condition", [1, 0, -1])
def test_only_a_positive_condition_is_true(condition):
    net = Net()
    agree(net.finish(choice(net, net.input(condition), net.input(floats(2)))), "cpu")


def test_a_subgraph_that_reaches_itself_is_refused():
    net, inner = Net(), Net("inner")
    again = table("IfParam", then="inner", otherwise="inner")
    net.subgraphs.append(inner.as_subgraph([], [inner.op("If", [1], again)]))
    refuses(net.finish(net.op("If", [1], again)), "nested graphs")


def sample():
    """A little of everything, for the C tests to damage. Running this file writes it."""
    net = Net()
    x = net.input(floats(1, 6, 2, 2), NC4HW4)
    x = net.op("Convolution", [x], ENCODINGS["sparse"][0])
    x = net.op("Convolution", [x], convolution(np.ones((4, 1, 1, 1)), relu6=1))
    x = net.op("Convolution", [x], ENCODINGS["two bits"][0])
    x = net.op("Pooling", [x], table("Pool", kernelX=2, kernelY=1, strideX=1, strideY=1))
    x = raster(net, [4, 3], (x, [0, 0, 0, 1], [0, 0, 0, 5], [1, 1, 2]))
    return net.finish(choice(net, 1, counting_loop(net, running_sum(net, x))))


def test_the_sample_is_up_to_date_and_runs():
    assert SAMPLE.read_bytes() == sample().file
    assert run(sample())[0].shape == (4, 3)


if __name__ == "__main__":
    SAMPLE.write_bytes(sample().file)
