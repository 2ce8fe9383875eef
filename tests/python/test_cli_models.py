"""Published, trained models against their stored outputs, through the command."""

import pytest

MODELS = ["squeezenet-fp16", "ultraface-rfb-320", "mnist", "plate-colour"]
PRECISIONS = ["fp32", "fp16"]


def assert_match(command, shared, *options):
    done = command("test", *(shared / "models" / name for name in MODELS), *options)
    assert done.stdout.splitlines()[-1] == "5 passed, 0 failed"


@pytest.mark.parametrize("precision", PRECISIONS)
def test_on_the_cpu(command, shared, precision):
    assert_match(command, shared, "--device", "cpu", "--precision", precision)


@pytest.mark.parametrize("limits", [[], ["--clamp-limits"]], ids=["own limits", "clamped"])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_on_vulkan(command, shared, vulkan, precision, limits):
    assert_match(
        command, shared, "--device", vulkan, "--precision", precision, "--validate", *limits
    )


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize(
    "mode", ["--storage=image", "--matrices=off", "--matrices=khr", "--tune=quick"]
)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_on_vulkan_in_other_modes(command, shared, vulkan, tmp_path, precision, mode):
    options = ["--precision", precision, "--validate", "--cache", tmp_path, mode]
    assert_match(command, shared, "--device", vulkan, *options)


@pytest.mark.parametrize(("photo", "label"), [("coffee", "espresso"), ("chelsea", "cat")])
def test_a_photo_needs_no_options(command, shared, device, photo, label):
    model, photos = shared / "models" / "squeezenet-fp16" / "model.onnx", shared / "photos"
    inputs = ["-i", photos / f"{photo}.jpg", "--labels", photos / "imagenet-labels.txt"]
    assert label in command("run", model, *inputs, "--device", device).stdout.splitlines()[0]
