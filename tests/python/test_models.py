"""Published, trained models against their stored outputs."""

import numpy as np
import onnx
import pumice
import pytest
from harness import TOLERANCE, assert_close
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

    moved = [d for d in diagnostics.profile(session, feed) if d.fallback_reason]
    assert all("few numbers" in dispatch.fallback_reason for dispatch in moved), moved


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
        reason = "off by 0.04 in ONNX Runtime too, once each convolution's input is rounded to half"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    device = diagnostics.DeviceInModes(vulkan, validation=True, guaranteed_limits=bool(clamped))
    assert_matches(shared / "models" / name, device, precision)
