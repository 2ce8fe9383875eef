"""Frames in front of a model. Pillow, ONNX Runtime and the standards' formulas give the answers."""

import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from PIL import Image
from pumice import diagnostics

RGB = np.random.default_rng(0).integers(0, 256, (22, 30, 3), np.uint8)


def seen(device, frame, *, shape="1, ?, ?, 3", kind="float", matrix=None, **options):
    """What a model with such an input gets."""
    data = model(f"g ({kind}[{shape}] x) => ({kind}[{shape}] y) {{ y = Identity(x) }}")
    session = pumice.InferenceSession(pumice.with_frames(data, **options), device=device)
    feed = {"x": frame} if matrix is None else {"x": frame, "matrix": np.float32(matrix)}
    return session.run(["y"], feed)[0]


def bilinear(pixels, height, width):
    data = model(
        'g (float[?, ?, ?] x) => (float[?, ?, ?] y) { y = Resize <mode = "linear"> (x, , , to) }',
        to=[height, width, pixels.shape[2]],
    )
    return onnxruntime_session(data).run(None, {"x": np.float32(pixels)})[0]


def padded(rows, padding):
    return np.pad(rows.reshape(len(rows), -1), [(0, 0), (0, padding)], constant_values=77)


@pytest.mark.parametrize(
    ("name", "frame", "rgb"),
    [
        ("rgb", RGB, RGB),
        ("bgr", RGB[..., ::-1], RGB),
        ("rgba", RGB[..., [0, 1, 2, 0]], RGB),
        ("bgra", RGB[..., [2, 1, 0, 1]], RGB),
        ("grey", RGB[..., :1], RGB[..., [0, 0, 0]]),
    ],
)
def test_each_packed_format_with_a_stride(device, name, frame, rgb):
    got = seen(device, padded(frame, 5), format=name, region=(0, 0, 30, 0), shape="1, 9, 41, 3")
    assert_close([got[0]], [bilinear(rgb, 9, 41)])
    grey = seen("cpu", frame, format=name, shape="1, 1, 22, 30")
    np.testing.assert_allclose(grey[0, 0], Image.fromarray(rgb).convert("F"), atol=1e-4)


def planes_of(yuv, name):
    chroma = yuv[::2, ::2, 1:] if name == "nv12" else yuv[::2, ::2, :0:-1]
    return np.concatenate([yuv[..., 0], chroma.reshape(len(chroma), -1)])


@pytest.mark.parametrize("name", ["nv12", "nv21"])
@pytest.mark.parametrize("rows", [22, 21])
def test_yuv_as_jpeg_has_it(device, name, rows):
    yuv = np.dstack([RGB[..., 0], RGB[::2, ::2, 1:].repeat(2, 0).repeat(2, 1)])[:rows]
    rgb = np.asarray(Image.frombytes("YCbCr", (30, rows), yuv.tobytes()).convert("RGB"))
    got = seen(device, padded(planes_of(yuv, name), 2), format=name, region=(3, 1, 27, 0))
    np.testing.assert_allclose(got[0], rgb[1:, 3:], atol=1.6)  # Pillow truncates its tables


@pytest.mark.parametrize(
    ("yuv", "red", "blue"),  # the colour bars of BT.601 and BT.709, at full strength
    [
        ("bt601", (76, 85, 255), (29, 255, 107)),
        ("bt601_limited", (81, 90, 240), (41, 240, 110)),
        ("bt709", (54, 99, 255), (18, 255, 116)),
        ("bt709_limited", (63, 102, 240), (32, 240, 118)),
    ],
)
@pytest.mark.parametrize("how", ["bilinear", "antialias"])
def test_each_yuv_standard(yuv, red, blue, how):
    frame = planes_of(np.uint8([[red] * 8 + [blue] * 8] * 4), "nv12")
    got = seen(
        "cpu",
        frame[None, ..., None],
        format="nv12",
        yuv=yuv,
        channels="bgr",
        filter=how,
        width=4,
        height=1,
    )
    np.testing.assert_allclose(got[0, 0, ::3], [(0, 0, 255), (255, 0, 0)], atol=1.5)


@pytest.mark.parametrize("size", [(7, 5), (15, 11), (64, 22), (1, 1)])
def test_the_filters_of_pillow(device, size):
    picture = Image.fromarray(RGB)
    options = {"kind": "uint8", "width": size[0], "height": size[1]}
    got = seen(device, RGB, filter="nearest", **options)
    np.testing.assert_array_equal(got[0], picture.resize(size, Image.Resampling.NEAREST))
    got = seen(device, RGB, filter="antialias", region=(2, 3, 24, 16), **options)
    expected = picture.crop((2, 3, 26, 19)).resize(size, Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got[0].astype(int), expected, atol=1)
    assert np.mean(got[0] != np.asarray(expected)) < 0.03  # only ties may round the other way


@pytest.mark.parametrize(("warp", "padding"), [("black", "zeros"), ("edge", "border")])
def test_a_batch_of_warps_from_one_frame(device, warp, padding):
    matrices = np.float32([[[1.5, 0.4, -3], [-0.4, 1.5, 2]], [[0, -1, 29], [1, 0, 0.25]]])
    ys, xs = np.mgrid[:16, :20]
    places = np.einsum("nij,hwj->nhwi", matrices, np.dstack([xs, ys, np.ones_like(xs)]))
    peer = model(
        f"""g (float[2, 3, 22, 30] x) => (float[2, 3, 16, 20] y) {{
            y = GridSample <align_corners = 1, padding_mode = "{padding}"> (x, grid)
        }}""",
        grid=np.float32(places / [29, 21] * 2 - 1),
    )
    planes = np.float32([RGB.transpose(2, 0, 1)] * 2)
    expected = onnxruntime_session(peer).run(None, {"x": planes})
    frames = RGB[None] if warp == "black" else np.stack([RGB, RGB])
    for frame in (RGB, frames):
        got = seen(device, frame, shape="N, 3, 16, 20", warp=warp, matrix=matrices)
        assert_close([got], expected)


def test_outside_a_yuv_frame_is_black(device):
    frame = planes_of(np.full((4, 4, 3), (235, 128, 128), np.uint8), "nv21")
    options = {"format": "nv21", "yuv": "bt601_limited", "shape": "1, 1, 4, 3", "warp": "black"}
    got = seen(device, frame, matrix=[[0.5, 0, -1.5], [0, 1, 0]], **options)
    np.testing.assert_allclose(got[0, 0], [[0] * 3, [0] * 3, [127.5] * 3, [255] * 3], atol=1e-3)


def test_the_steps_go_in_front_of_a_model(device):
    data = model(
        """g (float[1] bias, float[N, 3, 8, 12] image) => (float[N, 4, 6, 10] y) {
            c = Conv(image, w)
            y = Add(c, bias)
        }""",
        w=floats(4, 3, 3, 3),
    )
    mean, scale = np.float32([100, 110, 120]), np.float32([0.01, 0.02, 0.03])
    fed = pumice.with_frames(data, input="image", channels="bgr", mean=mean, scale=scale)
    session = pumice.InferenceSession(fed, device=device)
    assert [(arg.name, arg.type) for arg in session.get_inputs()] == [
        ("bias", "tensor(float)"),
        ("image", "tensor(uint8)"),
    ]
    assert session.get_modelmeta().graph_name == "g"
    for frames in (RGB[None], np.stack([RGB[:9], RGB[9:18]])):
        image = np.stack([(bilinear(one[..., ::-1], 8, 12) - mean) * scale for one in frames])
        feed = {"bias": floats(1), "image": image.transpose(0, 3, 1, 2)}
        expected = onnxruntime_session(data).run(None, feed)
        assert_close(session.run(["y"], feed | {"image": frames}), expected, 1e-4)


@pytest.mark.unclamped
def test_the_steps_stay_on_the_device(device):
    data = model("g (float[N, 3, 8, 12] x) => (y) { y = Conv(x, w) }", w=floats(4, 3, 3, 3))
    fed = pumice.with_frames(data, channels="bgr", mean=floats(3), scale=floats(3))
    session = pumice.InferenceSession(fed, device=device)
    dispatches = diagnostics.profile(session, {"x": RGB})
    assert {one.device for one in dispatches} == {session.device_info.id}


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (RGB, {"format": "rgba"}, "has 4 bytes a pixel"),
        (RGB[0, 0], {}, "the frame"),
        (RGB[:0], {}, "region is empty"),
        (RGB[..., 0], {"format": "nv12"}, "22 rows are not"),
        (RGB, {"region": (10, 0, 21, 0)}, "outside the frame's 30 columns"),
        (RGB, {"input": "other"}, 'no input "other"'),
        (RGB, {"shape": "1, 5, 8, 8"}, "no picture with 1 or 3 channels"),
        (RGB, {"shape": "1, 3, 8, 8", "width": 9}, "the width cannot be 9"),
        (RGB, {"channels": "grey"}, "takes 3 channels"),
        (RGB, {"warp": "edge", "matrix": np.eye(3)}, "the matrices"),
        (RGB, {"warp": "edge", "matrix": np.eye(2, 3), "filter": "antialias"}, "antialiased"),
    ],
)
def test_what_does_not_fit_is_named(frame, options, message):
    with pytest.raises(pumice.Error, match=message):
        seen("cpu", frame, **options)
