"""Files as other programs really save them. test_cli_arrays.py and test_cli_images.py have more."""

import struct
import zlib

import numpy as np
import onnx
import pytest
from cli_support import message_of, run_for_output, save_convolutions, save_identity
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
PAGE = b"<!DOCTYPE html>\n<html><title>404</title></html>"
# Adam7's passes: the first row and column, and the steps between rows and between columns.
PASSES = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def pixels_read(command, file):
    model = save_identity(file.parent, (1, None, None, 3), np.uint8)
    return run_for_output(command, model, "-i", file)[0]


def png_of(samples, interlaced):
    """Pillow writes neither interlacing nor 16-bit colour."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    height, width, channels = samples.shape
    kind = {2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBxxB", width, height, samples.itemsize * 8, kind, interlaced)
    parts = [samples[y::dy, x::dx] for y, x, dy, dx in PASSES] if interlaced else [samples]
    rows = b"".join(b"\0" + row.tobytes() for part in parts for row in part)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("channels", ["LA", "RGB", "RGBA"])
def test_a_png_of_any_depth(command, tmp_path, channels, depth, interlaced):
    colours = PIXELS[..., :1] if channels == "LA" else PIXELS
    samples = np.dstack([colours, PIXELS[::-1, :, 0] // 2]) if "A" in channels else colours
    stored = (samples * np.uint16(257)).astype(">u2") if depth == 16 else samples
    (tmp_path / "p.png").write_bytes(png_of(stored, interlaced))
    expected = np.broadcast_to(colours, PIXELS.shape)
    np.testing.assert_array_equal(pixels_read(command, tmp_path / "p.png"), expected)


def test_a_small_palette_with_a_transparent_colour(command, tmp_path):
    picture = PICTURE.quantize(16)
    picture.save(tmp_path / "p.png", transparency=3, bits=4)
    np.testing.assert_array_equal(pixels_read(command, tmp_path / "p.png"), picture.convert("RGB"))


@pytest.mark.parametrize("gamma", [1, 1 / 1.8, 1 / 2.2])
def test_a_png_gives_its_stored_values_whatever_its_gamma(command, tmp_path, gamma):
    """As Pillow and OpenCV do, through which models are trained."""
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", round(gamma * 100000)))
    PICTURE.save(tmp_path / "p.png", pnginfo=chunks)
    np.testing.assert_array_equal(pixels_read(command, tmp_path / "p.png"), PIXELS)


def test_a_png_is_turned_upright(command, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    PICTURE.save(tmp_path / "p.png", exif=exif)
    with Image.open(tmp_path / "p.png") as saved:
        expected = ImageOps.exif_transpose(saved)
    assert expected.size == (20, 30)
    np.testing.assert_array_equal(pixels_read(command, tmp_path / "p.png"), expected)


def test_a_jpeg_with_more_after_its_end(command, tmp_path):
    """Phones append depth maps and videos."""
    PICTURE.save(file := tmp_path / "p.jpg")
    clean = pixels_read(command, file)
    file.write_bytes(file.read_bytes() + b"\0\0\0\x18ftypmp42" * 9)
    np.testing.assert_array_equal(pixels_read(command, file), clean)


def test_a_cmyk_jpeg_is_named(command, tmp_path):
    PICTURE.convert("CMYK").save(tmp_path / "p.jpg")
    model = save_identity(tmp_path, [1, 3, 8, 8])
    assert "CMYK" in message_of(command, "run", model, "-i", tmp_path / "p.jpg")


def test_int32_for_an_int64_input(command, tmp_path):
    values = np.int32([-(2**31), 0, 2**31 - 1])
    np.save(tmp_path / "x.npy", values)
    got = run_for_output(command, save_identity(tmp_path, [3], np.int64), "-i", tmp_path / "x.npy")
    np.testing.assert_array_equal(got, values.astype(np.int64), strict=True)


def test_a_model_and_its_weights_under_names_with_spaces_and_accents(command, tmp_path):
    np.save(x := tmp_path / "x.npy", np.ones((1, 8, 12, 12), np.float32))
    clean, odd = save_convolutions(tmp_path), tmp_path / "mes modèles/größe 1.onnx"
    odd.parent.mkdir()
    onnx.save(onnx.load(clean), odd, save_as_external_data=True, location="poids é.bin")
    assert (odd.parent / "poids é.bin").stat().st_size > 0
    got, expected = (run_for_output(command, model, "-i", x) for model in (odd, clean))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(("content", "cause"), [(POINTER, "Git LFS"), (PAGE, "web page")])
@pytest.mark.parametrize("name", ["model.onnx", "x.npy"])
def test_a_download_that_went_wrong_is_named(command, tmp_path, name, content, cause):
    model = save_identity(tmp_path, [1])
    np.save(tmp_path / "x.npy", np.float32([1]))
    (tmp_path / name).write_bytes(content)
    message = message_of(command, "run", model, "-i", tmp_path / "x.npy")
    assert cause in message and name in message
