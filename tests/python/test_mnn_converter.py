"""What MNN's converter makes of small ONNX models under each of its options."""

import json

import mnn_wheel
import numpy as np
import onnx
import pumice
import pytest
from harness import TOLERANCE, assert_close, floats, model, onnxruntime_session
from pumice import diagnostics
from test_models import tensors


def compare_converted(source, arrays, device, folder, options=()):
    """Gives the session, or None if the wheel cannot convert or run the model."""
    target = folder / "model.mnn"
    if not mnn_wheel.convert(source, target, *options):
        return None
    outputs = [output.name for output in onnx.load(source, load_external_data=False).graph.output]
    feed = mnn_wheel.narrowed(arrays)
    expected = mnn_wheel.run(target, feed, outputs)
    if expected is None:
        return None
    session = pumice.InferenceSession(target, device=device)
    got = session.run(outputs, mnn_wheel.feed_for(session, feed))
    assert_close(got, expected, TOLERANCE["fp32"])
    return session


def test_a_converted_file_dispatches_what_its_source_does(shared, tmp_path):
    folder = shared / "models" / "ultraface-rfb-320"
    feed = tensors(folder / "test_data_set_0", "input")
    converted = compare_converted(folder / "model.onnx", feed, "cpu", tmp_path)
    source = pumice.InferenceSession(folder / "model.onnx", device="cpu")
    assert len(diagnostics.profile(converted, feed)) == len(diagnostics.profile(source, feed))


@pytest.mark.parametrize("name", ["ultraface-rfb-320", "plate-colour"])
def test_bench_makes_up_the_weights_of_a_benchmark_file(shared, command, name, tmp_path):
    def strip(net):
        for op in net["oplists"]:
            op.pop("name")
            if op["type"].startswith("Convolution"):
                op["main"] = {"common": op["main"]["common"]}

    whole, bare = shared / "models" / name / "model.mnn", tmp_path / "model.mnn"
    mnn_wheel.edit(whole, bare, strip)
    assert bare.stat().st_size < 30_000
    options = ["--device=cpu", "--runs=1", "--warmup=0", "--json"]
    assert "--make-up-weights" in command("bench", bare, *options, status=1).stderr
    reports = [
        json.loads(command("bench", file, "--make-up-weights", *options).stdout)
        for file in (whole, bare)
    ]
    assert reports[0]["dispatches"] == reports[1]["dispatches"]


@pytest.mark.parametrize("options", ["", "--weightQuantBits 4"])
def test_a_grouped_convolution_is_one_kernel_again(options, tmp_path):
    text = """g (float[1, 64, 6, 5] x) => (float[] y) {
        c = Conv <group = 8, pads = [1, 1, 1, 1]> (x, w, bias) y = Relu(c)
    }"""
    source, feed = tmp_path / "model.onnx", {"x": floats(1, 64, 6, 5)}
    source.write_bytes(model(text, 17, w=floats(32, 8, 3, 3), bias=floats(32)))
    converted = compare_converted(source, feed, "cpu", tmp_path, options.split())
    twin = pumice.InferenceSession(source, device="cpu")
    assert len(diagnostics.profile(converted, feed)) == len(diagnostics.profile(twin, feed))


LAYERS = model(
    """layers (float[2, 64, 6, 5] x) => (float[] y) {
        a = Conv <pads = [1, 1, 1, 1]> (x, w, bias)
        b = Conv <group = 32> (a, depthwise)
        c = ConvTranspose <strides = [2, 2]> (b, up)
        d = Add (c, shift)
        e = LayerNormalization (d, gamma, gamma)
        y = MatMul (e, dense)
    }""",
    17,
    w=floats(32, 64, 3, 3),
    bias=floats(32),
    depthwise=floats(32, 1, 3, 3),
    up=floats(32, 48, 2, 2),
    shift=floats(48, 8, 6),
    gamma=floats(6),
    dense=floats(6, 40),
)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--fp16",
        *(f"--weightQuantBits {bits}" for bits in range(2, 9)),
        "--weightQuantBits 8 --weightQuantAsymmetric=0",
        "--weightQuantBits 4 --weightQuantBlock 32 --weightQuantScaleBit 16",
        "--saveExternalData",
        "--saveExternalData --fp16",
        "--saveExternalData --weightQuantBits 4 --weightQuantScaleBit 16",
    ],
)
def test_each_way_to_store_weights(options, tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(LAYERS)
    assert compare_converted(source, {"x": floats(2, 64, 6, 5)}, "cpu", tmp_path, options.split())


def compare_with_source(source, feed, folder, *options):
    """For files that the wheel writes but does not run rightly, ONNX Runtime is the reference."""
    (folder / "model.onnx").write_bytes(source)
    assert mnn_wheel.convert(folder / "model.onnx", folder / "model.mnn", *options)
    peer = onnxruntime_session(source)
    outputs = [output.name for output in peer.get_outputs()]
    got = pumice.InferenceSession(folder / "model.mnn", device="cpu").run(outputs, feed)
    assert_close(got, peer.run(outputs, feed), 1e-4)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions_in_three_dimensions(operator, tmp_path):
    window = "kernel_shape = [3, 2, 2], strides = [2, 1, 2], pads = [1, 0, 1, 1, 0, 1]"
    text = f"cube (float[2, 4, 5, 5, 6] x) => (float[] y) {{ y = {operator} <{window}> (x, w) }}"
    source = model(text, 17, w=floats(4, 4, 3, 2, 2))
    compare_with_source(source, {"x": floats(2, 4, 5, 5, 6)}, tmp_path)


OPERATORS = {
    "leaky": "y = LeakyRelu <alpha = 0.3> (x)",
    "lrn": "y = LRN <size = 3, alpha = 0.5, beta = 0.6, bias = 2.0> (x)",
    "global pools": "a = GlobalMaxPool(x) b = GlobalAveragePool(x) y = Sub(a, b)",
    "padded average in 3-D": """v = Unsqueeze(x, one)
        y = AveragePool <kernel_shape = [2, 2, 3], pads = [1, 1, 1, 1, 1, 1]> (v)""",
    "slice": "y = Slice(x, one, three, three)",
    "part of a shape": """s = Shape <start = 1, end = 3> (x)
        y = ConstantOfShape <value = float[1] {2.5}> (s)""",
    "nonzero": "r = Relu(x) n = NonZero(r) y = Cast <to = 1> (n)",
    "grid": 'y = GridSample <padding_mode = "border", align_corners = 1> (x, grid)',
    "regions": """y = RoiAlign <output_height = 2, output_width = 3, sampling_ratio = 2>
        (x, boxes, one)""",
}


@pytest.mark.parametrize("name", OPERATORS)
def test_converted_operators(name, tmp_path):
    text = f"g (float[2, 4, 6, 5] x) => (float[] y) {{ {OPERATORS[name]} }}"
    constants = {"grid": floats(2, 3, 3, 2), "boxes": np.float32([[0.5, 1, 4, 4.5]])}
    source = model(text, 17, one=[1], three=[3], **constants)
    compare_with_source(source, {"x": floats(2, 4, 6, 5)}, tmp_path)


def test_dequantising_unsigned_bytes(tmp_path):
    text = "g (uint8[4] x) => (float[] y) { y = DequantizeLinear(x, step, zero) }"
    source = model(text, 17, step=np.float32(2), zero=np.uint8(100))
    compare_with_source(source, {"x": np.uint8([0, 3, 128, 255])}, tmp_path)


def test_a_static_model(tmp_path):
    source = model(
        """static (float[2, 4, 6, 5] x, float[2, 1, 12, 3] z, int32[3] i) => (float[] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w)
            b = MaxPool <kernel_shape = [2, 1], strides = [1, 1]> (a)
            c = Concat <axis = 3> (b, b)
            d = Pad (c, pads)
            e = MatMul (d, z)
            f = Softmax <axis = 1> (e)
            g = Gather <axis = 1> (f, i)
            h = ReduceSum <keepdims = 0> (g, axes)
            j = Mul (h, scales)
            y = Transpose (j)
        }""",
        17,
        w=floats(7, 4, 3, 3) / 20,
        pads=[0, 0, 0, 1, 0, 0, 0, 1],
        axes=[2],
        scales=floats(3, 1),
    )
    feed = {"x": floats(2, 4, 6, 5), "z": floats(2, 1, 12, 3), "i": np.array([6, 0, 3], np.int32)}
    compare_with_source(source, feed, tmp_path, "--saveStaticModel")


@pytest.mark.parametrize("options", ["", "--useOriginRNNImpl"])
@pytest.mark.parametrize(("cell", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_layers(cell, gates, options, tmp_path):
    linear = ", linear_before_reset = 1" * (cell == "GRU")
    state, more = (", first", ", kept") if cell == "LSTM" else ("", "")
    text = f"""cell (float[5, 2, 3] x, float[2, 2, 4] first) => (float[] y, float[] last) {{
        y, last{more} = {cell} <hidden_size = 4, direction = "bidirectional"{linear}>
            (x, w, r, bias, "", first{state})
    }}"""
    weights = {"w": floats(2, 4 * gates, 3), "r": floats(2, 4 * gates, 4)}
    source = model(text, 17, bias=floats(2, 8 * gates), **weights)
    feed = {"x": floats(5, 2, 3), "first": floats(2, 2, 4)}
    compare_with_source(source, feed, tmp_path, *options.split())
