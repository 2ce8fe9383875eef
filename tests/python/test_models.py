"""Published, trained models against their stored outputs."""

import numpy as np
import onnx
import pumice
import pytest
from harness import TOLERANCE, assert_close, onnxruntime_session
from pumice import diagnostics

MODELS = [
    "gtcrn",
    "magika",
    "mnist",
    "mobilenet-v2-int8",
    "plate-colour",
    "selfie-segmentation",
    "silero-vad",
    "squeezenet-fp16",
    "ultraface-rfb-320",
    "yunet",
]
# Compiling the others for a software driver takes too long for every run.
QUICK_ON_VULKAN = {"mnist", "silero-vad"}


def tensors(folder, kind):
    protos = [onnx.load_tensor(path) for path in folder.glob(f"{kind}_*.pb")]
    return {proto.name: onnx.numpy_helper.to_array(proto) for proto in protos}


def assert_computes_on_its_device(session, feed):
    """Only the few numbers that settle a shape or a branch may be worked out on the host."""
    moved = [d for d in diagnostics.profile(session, feed) if d.fallback_reason]
    assert all("few numbers" in d.fallback_reason and d.bytes <= 64 for d in moved), moved


def assert_matches(folder, device, precision):
    session = pumice.InferenceSession(folder / "model.onnx", device=device, precision=precision)
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data_set in data_sets:
        feed, expected = tensors(data_set, "input"), tensors(data_set, "output")
        got = session.run(list(expected), feed)
        if folder.name.endswith("int8"):
            [ours], [right] = got, expected.values()
            np.testing.assert_allclose(ours, right, rtol=0, atol=8 / 256)
            assert right.flat[ours.argmax()] == right.max()
        else:
            assert_close(got, list(expected.values()), TOLERANCE[precision])
        assert_close(session.run(list(expected), feed), got, tolerance=0)
    assert_computes_on_its_device(session, feed)


def test_every_model_is_listed(shared):
    assert sorted(path.parent.name for path in shared.glob("models/*/model.onnx")) == MODELS


@pytest.mark.parametrize("name", MODELS)
def test_on_the_cpu(shared, name):
    assert_matches(shared / "models" / name, "cpu", "fp32")


@pytest.mark.parametrize("mode", ["fp32", "fp16", "fp32-clamped", "fp16-clamped"])
@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK_ON_VULKAN else pytest.mark.slow) for n in MODELS],
)
def test_on_vulkan(shared, vulkan, name, mode, request):
    precision, _, clamped = mode.partition("-")
    if (name, precision) == ("selfie-segmentation", "fp16"):
        reason = "it cannot bear even its input in halves: see the tests below"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    device = diagnostics.DeviceInModes(vulkan, validation=True, guaranteed_limits=bool(clamped))
    assert_matches(shared / "models" / name, device, precision)


@pytest.fixture
def selfie(shared):
    folder = shared / "models" / "selfie-segmentation"
    data = [tensors(folder / "test_data_set_0", kind) for kind in ("input", "output")]
    return folder / "model.onnx", data[0], list(data[1].values())


def test_halves_move_the_selfie_model_in_onnx_runtime_too(selfie):
    """With only the picture rounded to halves, and every layer in FP32, it is past the bound."""
    path, feed, [expected] = selfie
    rounded = {name: array.astype(np.float16).astype(np.float32) for name, array in feed.items()}
    [got] = onnxruntime_session(path).run(None, rounded)
    assert np.abs(got - expected).max() > TOLERANCE["fp16"] * expected.max()


@pytest.mark.slow
@pytest.mark.gpu
def test_the_selfie_model_matches_with_its_first_layers_in_fp32(selfie, vulkan):
    path, feed, expected = selfie
    convolutions = [node for node in onnx.load(path).graph.node if node.op_type == "Conv"]
    kept = [node.name or node.output[0] for node in convolutions[:8]]
    session = pumice.InferenceSession(path, device=vulkan, precision="fp16", fp32_nodes=kept)
    assert_close(session.run(None, feed), expected, TOLERANCE["fp16"])
