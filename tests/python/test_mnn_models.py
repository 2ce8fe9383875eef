"""Published .mnn files, and what MNN's converter makes of ONNX models, against MNN's runtime."""

import warnings

import mnn_wheel
import numpy as np
import onnx
import pumice
import pytest
from harness import TOLERANCE, assert_close, floats, model, onnxruntime_session
from pumice import diagnostics
from single_node import slow_on_vulkan
from test_models import MODELS, tensors

WEIGHTS = {
    "plain": [],
    "fp16": ["--fp16"],
    "8 bits": ["--weightQuantBits", "8"],
    "4 bits": ["--weightQuantBits", "4"],
}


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


@slow_on_vulkan
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("storage", ["buffer", "image"])
@pytest.mark.parametrize("name", ["plate-colour", "ultraface-rfb-320"])
def test_published_files_match_their_stored_outputs(shared, name, storage, precision, device):
    if device == "cpu" and (storage, precision) != ("buffer", "fp32"):
        pytest.skip("the CPU has one storage and one precision")
    folder = shared / "models" / name
    options = {"device": device, "precision": precision, "storage": storage}
    session = pumice.InferenceSession(folder / "model.mnn", **options)
    for data_set in folder.glob("test_data_set_*"):
        expected = tensors(data_set, "output")
        got = session.run(list(expected), tensors(data_set, "input"))
        assert_close(got, list(expected.values()), TOLERANCE[precision])


@slow_on_vulkan
def test_the_published_int8_file_finds_the_same_face(shared, device):
    """MNN 3.6.1 has dropped one of its operators, so the float model is the reference."""
    data_set = shared / "models" / "ultraface-rfb-320" / "test_data_set_0"
    path = shared / "models" / "ultraface-rfb-320-int8" / "model.mnn"
    session = pumice.InferenceSession(path, device=device)
    scores, boxes = session.run(["scores", "boxes"], tensors(data_set, "input"))
    expected = tensors(data_set, "output")
    faces = expected["scores"][..., 1] > 0.7
    assert faces.any()
    np.testing.assert_array_equal(scores[..., 1] > 0.7, faces)
    # The centres agree to a tenth of their anchors, which is the unit of these offsets.
    np.testing.assert_allclose(boxes[faces][:, :2], expected["boxes"][faces][:, :2], atol=1)


def test_a_converted_file_dispatches_what_its_source_does(shared, tmp_path):
    folder = shared / "models" / "ultraface-rfb-320"
    feed = tensors(folder / "test_data_set_0", "input")
    converted = compare_converted(folder / "model.onnx", feed, "cpu", tmp_path)
    source = pumice.InferenceSession(folder / "model.onnx", device="cpu")
    assert len(diagnostics.profile(converted, feed)) == len(diagnostics.profile(source, feed))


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


@pytest.mark.slow
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", [name for name in MODELS if name != "magika"])
def test_converted_models(shared, name, weights, device, tmp_path):
    folder = shared / "models" / name
    feed = tensors(folder / "test_data_set_0", "input")
    if not compare_converted(folder / "model.onnx", feed, device, tmp_path, WEIGHTS[weights]):
        pytest.skip("MNN cannot convert or run it")


@pytest.mark.slow
def test_converted_magika(shared, device, tmp_path):
    """MNN's own result is 0.14 from the stored one, so it is no reference here."""
    folder = shared / "models" / "magika"
    assert mnn_wheel.convert(folder / "model.onnx", tmp_path / "model.mnn")
    feed, expected = (tensors(folder / "test_data_set_0", kind) for kind in ("input", "output"))
    got = pumice.InferenceSession(tmp_path / "model.mnn", device=device).run(list(expected), feed)
    assert_close(got, list(expected.values()), TOLERANCE["fp32"])


def right_answer(got, expected):
    return got is not None and all(
        ours.shape == np.shape(right) and np.allclose(ours, right, 1e-2, 1e-3, equal_nan=True)
        for ours, right in zip(got, expected, strict=True)
    )


def is_plain(value):
    return (
        isinstance(value, np.ndarray | np.generic)
        and value.dtype.isbuiltin == 1
        and value.dtype.kind in "fiub"
    )


@pytest.mark.slow
def test_each_onnx_case_that_mnn_gets_right(device, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    opened, tried, wrong = pumice.Device(device), 0, []
    for case in cases:
        inputs, expected = case.data_sets[0]
        if not all(map(is_plain, [*inputs, *expected])):
            continue
        source, target = tmp_path / "case.onnx", tmp_path / f"{case.name}.mnn"
        onnx.save(case.model, source)
        graph = case.model.graph
        feed = mnn_wheel.narrowed({v.name: x for v, x in zip(graph.input, inputs, strict=True)})
        outputs = [value.name for value in graph.output]
        if mnn_wheel.convert(source, target) and right_answer(
            mnn_wheel.run(target, feed, outputs), expected
        ):
            tried += 1
            try:
                session = pumice.InferenceSession(target, device=opened)
                assert right_answer(
                    session.run(outputs, mnn_wheel.feed_for(session, feed)), expected
                )
            except (pumice.Error, AssertionError) as failure:
                wrong.append(f"{case.name}: {failure}")
    print(f"{tried - len(wrong)} of the {tried} cases that MNN gets right")
    assert tried > 1000
    assert not wrong
