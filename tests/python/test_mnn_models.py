"""Published .mnn files, and whole models and ONNX's node cases as MNN converts them."""

import copy
import platform
import warnings

import mnn_wheel
import numpy as np
import onnx
import pumice
import pytest
from harness import TOLERANCE, assert_close
from pumice import diagnostics
from single_node import slow_on_vulkan
from test_models import MODELS, assert_computes_on_its_device, tensors

PUBLISHED = ["plate-colour", "ultraface-rfb-320", "ultraface-rfb-320-int8"]
WEIGHTS = {
    "plain": [],
    "fp16": ["--fp16"],
    "8 bits": ["--weightQuantBits", "8"],
    "4 bits": ["--weightQuantBits", "4"],
}


@pytest.fixture(params=[f"{s}-{p}" for s in ("buffer", "image") for p in TOLERANCE])
def run_published(request, shared, device):
    """Gives a published file's outputs, and the bound for them, in each storage and precision."""
    storage, precision = request.param.split("-")
    if device == "cpu" and (storage, precision) != ("buffer", "fp32"):
        pytest.skip("the CPU has one storage and one precision")
    opened = diagnostics.DeviceInModes(device, validation=True)

    def run(name, outputs, feed):
        path = shared / "models" / name / "model.mnn"
        session = pumice.InferenceSession(path, device=opened, precision=precision, storage=storage)
        got = session.run(outputs, feed)
        assert_computes_on_its_device(session, feed)
        used = {dispatch.storage for dispatch in diagnostics.profile(session, feed)}
        assert ("image" in used) == (storage == "image")
        return got, TOLERANCE[precision]

    return run


def test_every_published_file_is_listed(shared):
    assert sorted(path.parent.name for path in shared.glob("models/*/model.mnn")) == PUBLISHED


@slow_on_vulkan
@pytest.mark.parametrize("name", PUBLISHED[:2])
def test_published_files_match_their_stored_outputs(shared, name, run_published):
    for data_set in (shared / "models" / name).glob("test_data_set_*"):
        expected = tensors(data_set, "output")
        got, tolerance = run_published(name, list(expected), tensors(data_set, "input"))
        assert_close(got, list(expected.values()), tolerance)


def int8_face_by_the_wheel(path, feed):
    """MNN 3.6.1 has dropped EltwiseInt8, so it runs the parts before and after the only one.

    MNN 3.0.0 runs the whole file, and gives exactly the same boxes.
    """
    terms = mnn_wheel.run(path, feed, ["309", "311"], inner=True)
    if platform.machine() == "x86_64":  # where it holds bytes with 128 added
        terms = [term ^ np.int8(-128) for term in terms]
    total = terms[0] * np.float32(0.040479198) + terms[1] * np.float32(0.0286861)
    levels = np.trunc(total * np.float32(22.957516)).clip(-127, 127)
    rest = {"___Int8ToFloat___For_3140": levels * np.float32(0.04355872)}
    return mnn_wheel.run(path, rest, ["scores", "boxes"], inner=True)


@slow_on_vulkan
def test_the_published_int8_file(shared, run_published):
    name, data_set = PUBLISHED[2], shared / "models" / PUBLISHED[1] / "test_data_set_0"
    feed, in_floats = tensors(data_set, "input"), tensors(data_set, "output")
    (scores, boxes), _ = run_published(name, ["scores", "boxes"], feed)
    expected = int8_face_by_the_wheel(shared / "models" / name / "model.mnn", feed)

    # Each of four heads has its own steps. The scores are a softmax of two quantised numbers.
    anchors = [3600, 600, 160, 60]
    box_steps = np.repeat([0.061029, 0.049385, 0.051109, 0.039453], anchors)[:, None]
    score_steps = np.repeat([0.021565, 0.038288, 0.074512, 0.061426], anchors)[:, None]
    assert np.abs(np.round((boxes - expected[1]) / box_steps)).max() <= 8
    assert np.abs(np.round(np.diff(np.log(scores / expected[0])) / score_steps)).max() <= 2 * 8
    faces = in_floats["scores"][..., 1] > 0.7
    assert faces.any()
    for found in (scores, expected[0]):
        np.testing.assert_array_equal(found[..., 1] > 0.7, faces)


def source_of(name, request):
    """An ONNX file, and an input for it."""
    if name in MODELS:
        folder = request.getfixturevalue("shared") / "models" / name
        return folder / "model.onnx", tensors(folder / "test_data_set_0", "input")
    if name == "resnet50":
        pytest.importorskip("torchvision")
        from bench.export import export_network
        from bench.workload import Workload

        workload = Workload(request.getfixturevalue("build") / "bench" / "models" / name)
        export_network(name, workload)
        return workload.model, workload.inputs(1)

    from real_inputs import SENTENCES, download, ocr_model, printed, tokenise

    if name == "minilm":
        repository = "Xenova/all-MiniLM-L6-v2"
        return download(repository, "onnx/model.onnx"), tokenise(repository, SENTENCES)
    return ocr_model("rec"), printed("Pumice2024", (240, 48), (8, 4))


def magika_by_the_wheel(path, feed, outputs):
    """MNN scrambles one sum of 1 and a tanh, so it runs the parts before and after that."""
    layer = "jax2tf_get_logits_/pjit_get_logits_/MagikaV2/ApplyActivation_1/"
    tanh, scrambled = mnn_wheel.run(path, feed, [f"{layer}Tanh:0", f"{layer}AddV2_1:0"])
    assert np.abs(scrambled - (1 + tanh)).max() > 1
    return mnn_wheel.run(path, feed | {f"{layer}AddV2_1:0": 1 + tanh}, outputs, inner=True)


@pytest.mark.slow
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("name", [*MODELS, "resnet50", "minilm", "ocr-recogniser"])
def test_converted_models(name, weights, device, tmp_path, request):
    source, arrays = source_of(name, request)
    outputs = [output.name for output in onnx.load(source).graph.output]
    target, feed = tmp_path / "model.mnn", mnn_wheel.narrowed(arrays)
    assert mnn_wheel.convert(source, target, *WEIGHTS[weights])
    expected = (magika_by_the_wheel if name == "magika" else mnn_wheel.run)(target, feed, outputs)
    if name == "mobilenet-v2-int8":
        assert expected is None
        pytest.skip("the converted file lacks the model's output, and MNN cannot load it")
    session = pumice.InferenceSession(target, device=device)
    feed = mnn_wheel.feed_for(session, feed)
    assert_close(session.run(outputs, feed), expected, TOLERANCE["fp32"])
    assert_computes_on_its_device(session, feed)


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


def with_constants(model, inputs):
    """Every input but the first becomes a weight, as in real models. The converter then takes other
    routes."""
    model = copy.deepcopy(model)
    for value, array in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), value.name))
    del model.graph.input[1:]
    return model


@pytest.fixture(scope="session", params=["as they are", "with constants"])
def cases_that_mnn_gets_right(tmp_path_factory, request):
    """Each as its file, feed, output names and outputs. MNN never finishes a few of the others."""
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    folder, right = tmp_path_factory.mktemp("cases"), []
    for case in cases:
        inputs, expected = case.data_sets[0]
        constants = request.param == "with constants"
        if not all(map(is_plain, [*inputs, *expected])) or (constants and len(inputs) < 2):
            continue
        source, target = folder / "case.onnx", folder / f"{case.name}.mnn"
        onnx.save(with_constants(case.model, inputs) if constants else case.model, source)
        graph = case.model.graph
        feed = mnn_wheel.narrowed({v.name: x for v, x in zip(graph.input, inputs, strict=True)})
        outputs = [value.name for value in graph.output]
        if mnn_wheel.convert(source, target, seconds=3) and right_answer(
            mnn_wheel.run(target, feed, outputs, seconds=3), expected
        ):
            right.append((target, feed, outputs, expected))
    return right


@pytest.mark.slow
def test_each_onnx_case_that_mnn_gets_right(cases_that_mnn_gets_right, device):
    opened, tried, wrong = pumice.Device(device), len(cases_that_mnn_gets_right), []
    for path, feed, outputs, expected in cases_that_mnn_gets_right:
        try:
            session = pumice.InferenceSession(path, device=opened)
            assert right_answer(session.run(outputs, mnn_wheel.feed_for(session, feed)), expected)
        except (pumice.Error, AssertionError) as failure:
            wrong.append(f"{path.stem}: {failure}")
    print(f"{device}: {tried - len(wrong)} of the {tried} cases that MNN gets right")
    assert tried > 500
    assert not wrong
