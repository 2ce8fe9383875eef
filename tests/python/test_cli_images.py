"""`run` on PNG and JPEG files. Pillow gives the expected pixels."""

import numpy as np
import pytest
from cli_support import message_of, run_for_output, save_identity
from PIL import ExifTags, Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
BILINEAR = Image.Resampling.BILINEAR


@pytest.fixture
def png(tmp_path):
    PICTURE.save(tmp_path / "a picture.png")
    return tmp_path / "a picture.png"


def pixels_read(command, file, *arguments, shape=(1, None, None, 3)):
    model = save_identity(file.parent, shape, np.uint8)
    return run_for_output(command, model, "-i", file, *arguments)[0]


def assert_same_picture(got, expected):
    assert got.shape == (expected.height, expected.width, 3)
    np.testing.assert_allclose(got.astype(int), np.asarray(expected.convert("RGB")), atol=1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_each_kind_of_png(command, png, mode):
    picture = PICTURE.convert(mode)
    if "A" in mode:
        picture.putalpha(100)
    picture.save(png)
    np.testing.assert_array_equal(pixels_read(command, png), picture.convert("RGB"))


def test_a_16_bit_png(command, png):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(png)
    np.testing.assert_array_equal(pixels_read(command, png), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False)])
def test_each_kind_of_jpeg(command, png, mode, progressive):
    PICTURE.convert(mode).save(png, "JPEG", progressive=progressive)  # the name does not count
    with Image.open(png) as saved:
        assert_same_picture(pixels_read(command, png), saved)


@pytest.mark.parametrize("orientation", range(1, 10))
def test_a_jpeg_is_turned_upright(command, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PICTURE.save(tmp_path / "p.jpg", exif=exif)
    with Image.open(tmp_path / "p.jpg") as saved:
        assert_same_picture(
            pixels_read(command, tmp_path / "p.jpg"), ImageOps.exif_transpose(saved)
        )


@pytest.mark.parametrize(
    ("size", "arguments", "expected"),
    [
        ((8, 8), "", PICTURE.crop((5, 0, 25, 20)).resize((8, 8), BILINEAR)),
        ((60, 20), "", PICTURE.crop((0, 5, 30, 15)).resize((60, 20), BILINEAR)),
        ((None, 10), "", PICTURE.resize((15, 10), BILINEAR)),
        ((8, 8), "--resize 8x8", PICTURE.resize((8, 8), BILINEAR)),
        ((None, None), "--resize 40", PICTURE.resize((60, 40), BILINEAR)),
        ((None, None), "--crop 10x4", PICTURE.crop((10, 8, 20, 12))),
        ((7, 7), "--resize 10 --crop 7", PICTURE.resize((15, 10), BILINEAR).crop((4, 1, 11, 8))),
        ((None, None), "--shape x=1,4,6,3", PICTURE.resize((6, 4), BILINEAR)),
    ],
)
def test_resizing_and_cropping(command, png, size, arguments, expected):
    shape = (1, size[1], size[0], 3)
    assert_same_picture(pixels_read(command, png, *arguments.split(), shape=shape), expected)


PLANES = PIXELS.transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["batch", 3, 20, 30], PLANES[None]),
        ([2, 3, "height", "width"], np.stack([PLANES, PLANES])),
        ([3, 20, 30], PLANES),
        ([20, 30, 3], PIXELS),
        ([None] * 4, PLANES[None]),
        (None, PLANES[None]),
        ([1, 1, 20, 30], (PIXELS @ [0.299, 0.587, 0.114])[None, None]),
    ],
)
def test_the_model_gives_the_layout(command, png, shape, expected):
    got = run_for_output(command, save_identity(png.parent, shape), "-i", png)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_channels_then_mean_then_scale(command, png):
    model = save_identity(png.parent, [20, 30, 3])
    options = ["--channels", "bgr", "--mean", "1,2,3", "--scale", "1/255"]
    got = run_for_output(command, model, "-i", png, *options)
    np.testing.assert_allclose(got, (PIXELS[..., ::-1] - [1.0, 2.0, 3.0]) / 255, rtol=1e-6)


def test_metadata_gives_the_defaults(command, png):
    metadata = {"Image.BitmapPixelFormat": "Bgr8", "image.nominalpixelrange": "Normalized_1_1"}
    model = save_identity(png.parent, [20, 30, 3], metadata=metadata)
    got = run_for_output(command, model, "-i", png)
    np.testing.assert_allclose(got, PIXELS[..., ::-1] / 127.5 - 1, atol=1e-6)
    got = run_for_output(command, model, "-i", png, "--channels", "rgb", "--scale", 1)
    np.testing.assert_array_equal(got, PIXELS)


@pytest.mark.parametrize(
    ("shape", "dtype", "arguments", "cause"),
    [
        ([1, 600], np.float32, "", "1 or 3 channels"),
        ([1, 5, 20, 30], np.float32, "", "1 or 3 channels"),
        ([1, 3, 0, 0], np.float32, "", '"x"'),
        ([1, 3, 8, 8], np.int8, "", "give --mean"),
        ([1, 3, 8, 8], np.float32, "--crop 21", "cannot crop 21x21 from 30x20"),
        ([1, 3, 8, 8], np.float32, "--resize 2000000000", "a picture must have"),
    ],
)
def test_an_image_that_does_not_fit(command, png, shape, dtype, arguments, cause):
    model = save_identity(png.parent, shape, dtype)
    assert cause in message_of(command, "run", model, "-i", png, *arguments.split())


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("kept", [0.02, 0.8])
def test_an_image_that_is_cut_short(command, png, kind, kept):
    PICTURE.save(png, kind)
    png.write_bytes(png.read_bytes()[: int(png.stat().st_size * kept)])
    model = save_identity(png.parent, [1, 3, 8, 8])
    assert f"cannot decode the {kind}" in message_of(command, "run", model, "-i", png)
