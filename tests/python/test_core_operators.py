"""1x1 convolution, Softmax, OneHot, Dilation2D and RasterDiff, from .mnn files and from ONNX.

Each has its worked examples, and a case for each way in which MNN's own kernels go wrong.
"""

import re

import numpy as np
import pumice
import pytest
from harness import TOLERANCE, assert_close, floats
from mnn_writer import NC4HW4, NCHW, NHWC, Net, as_tensor, convolution, single, table
from pumice import diagnostics
from single_node import Node, Weight

SAME = 2
LOWEST = np.finfo(np.float32).min


class Onnx:
    """One node. Arrays are inputs, and anything else is a weight."""

    def __init__(self, op_type, operands, outputs=1, domain="", **attributes):
        inputs = [
            as_tensor(x) if isinstance(x, np.ndarray) else Weight(as_tensor(x)) for x in operands
        ]
        node = Node(op_type, inputs, outputs, domain, **attributes)
        self.file, self.feed = node.model, node.feed


@pytest.fixture(params=["fp32", "fp16"])
def precision(request, device):
    if (device, request.param) == ("cpu", "fp16"):
        pytest.skip("the CPU always computes in FP32")
    return request.param


@pytest.fixture(params=["mnn", "onnx"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def opened(device):
    """One device for the whole module, which so compiles each shader once."""
    return pumice.Device(device)


@pytest.fixture
def check(opened, precision):
    """Runs a model against the expected outputs, and gives what it dispatched."""

    def run(model, *expected):
        session = pumice.InferenceSession(model.file, device=opened, precision=precision)
        got = session.run(None, model.feed)
        assert_close(got, [as_tensor(x) for x in expected], TOLERANCE[precision] / 10)
        return diagnostics.profile(session, model.feed)

    return run


def image(rows):
    return np.array(rows, np.float32)[None, None]


# ---- 1x1 convolution ----


def pointwise(x, weights, bias, **activation):
    parameter = convolution(np.asarray(weights)[..., None, None], bias, **activation)
    return single("Convolution", [x], parameter, layout=NC4HW4)


def mix(x, weights, bias):
    return np.einsum("nihw,oi->nohw", x.astype(np.float64), weights) + bias[:, None, None]


@pytest.mark.parametrize(
    ("activation", "expected"), [({}, [-0.5, 7]), ({"relu": 1}, [0, 7]), ({"relu6": 1}, [0, 6])]
)
def test_pointwise_example(check, activation, expected):
    x = np.array([1.0, 2.0]).reshape(1, 2, 1, 1)
    net = pointwise(x, [[1, -1], [3, 2]], [0.5, 0], **activation)
    assert len(check(net, np.reshape(expected, (1, 2, 1, 1)).astype(np.float32))) == 1


def test_pointwise_with_channels_that_fill_no_texel(check, kind):
    x, weights, bias = floats(2, 7, 5, 3), floats(5, 7), floats(5)
    twin = Onnx("Conv", [x, weights[..., None, None].tolist(), bias.tolist()])
    check(pointwise(x, weights, bias) if kind == "mnn" else twin, mix(x, weights, bias))


def test_pointwise_sums_past_where_halves_stall(check):
    net = pointwise(np.ones((3, 4096, 1, 1)), np.ones((2, 4096)), [0, 0])
    check(net, np.full((3, 2, 1, 1), 4096.0))


def test_pointwise_after_its_input_has_grown(opened, precision):
    """As in MNN, the shape that a file states does not bind."""
    weights, bias = floats(6, 8), floats(6)
    net = Net()
    x = net.op("Input", [], table("Input", dims=[1, 8, 3, 3]))
    net.finish(net.op("Convolution", [x], convolution(weights[..., None, None], bias)))
    session = pumice.InferenceSession(net.file, device=opened, precision=precision)
    for array in (floats(1, 8, 3, 3), floats(2, 8, 20, 31), floats(1, 8, 3, 3)):
        expected = as_tensor(mix(array, weights, bias))
        assert_close(session.run(None, {x: array}), [expected], TOLERANCE[precision] / 10)


def test_a_linear_layer_is_tiled_like_an_image(check):
    weights, bias = floats(16, 32), floats(16)
    row, square = (
        check(pointwise(x, weights, bias), mix(x, weights, bias))[-1]
        for x in (floats(64, 32, 1, 1), floats(1, 32, 8, 8))
    )
    assert row.sizes == square.sizes == "M=64 N=16 K=32"


@pytest.mark.slow
@pytest.mark.gpu
def test_tuning_results_are_kept_by_the_input_channels_too(vulkan, tmp_path):
    def counters_after(channels):
        started = pumice.Device(vulkan, cache=tmp_path)
        net = pointwise(floats(4, channels, 1, 1), floats(4, channels), floats(4))
        options = {"device": started, "tuning": "quick", "storage": "buffer"}
        pumice.InferenceSession(net.file, **options).prepare(net.feed)
        return diagnostics.counters(started)

    first, again, deeper = map(counters_after, (8, 8, 32))
    assert (first.kernels_tuned, deeper.kernels_tuned) == (1, 1)
    assert (again.kernels_tuned, again.shaders_compiled) == (0, 0)


# ---- Softmax ----


def softmax(kind, x, axis, layout=NCHW):
    if kind == "onnx":
        return Onnx("Softmax", [x], axis=axis)
    return single("Softmax", [x], table("Axis", axis=axis), layout=layout)


def test_softmax_examples(check, kind):
    x = np.array([[1, 2, 3], [1001, 1002, 1003], [0, -np.inf, 0], [-np.inf] * 3])
    shares = [0.090031, 0.244728, 0.665241]
    check(softmax(kind, x, -1), [shares, shares, [0.5, 0, 0.5], [np.nan] * 3])


@pytest.mark.parametrize(("layout", "axis"), [(NC4HW4, 1), (NC4HW4, 2), (NHWC, -1), (NCHW, 0)])
def test_softmax_on_any_axis_and_layout_needs_no_copy(check, layout, axis):
    x = floats(3, 6, 5, 7)
    expected = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    assert len(check(softmax("mnn", x, axis, layout), expected)) == 1


def test_softmax_sums_past_where_halves_stall(check):
    check(softmax("mnn", np.zeros((1, 5000)), 1), np.full((1, 5000), 1 / 5000))


def test_softmax_of_a_classifier_shares_its_one_row_among_lanes(vulkan):
    net = softmax("mnn", floats(1, 1000), 1)
    [dispatch] = diagnostics.profile(pumice.InferenceSession(net.file, device=vulkan), net.feed)
    assert int(re.search(r"(\d+) lanes", dispatch.variant)[1]) >= 32


# ---- OneHot ----


def one_hot(kind, indices, depth, on, off, **axis):
    indices = np.asarray(indices, np.int32)
    if kind == "onnx":
        return Onnx("OneHot", [indices, depth, np.array([off, on])], **axis)
    operands = [indices, depth, np.array(on), np.array(off)]
    return single("OneHot", operands, table("OneHotParam", **axis))


def test_one_hot_examples(check, kind):
    wrapped = 5 * (kind == "onnx")
    check(one_hot(kind, [0, 2, -1], 3, 5.0, 0.0), [[5.0, 0, 0], [0, 0, 5], [0, 0, wrapped]])
    check(one_hot(kind, [0, 2, -1], 3, 5.0, 0.0, axis=0), [[5.0, 0, 0], [0, 0, 0], [0, 5, wrapped]])


def test_one_hot_keeps_large_classes_and_integers_exact(check, kind):
    indices, large = np.array([2049, 4097, 5000]), 2**24 + 1
    expected = np.where(indices[:, None] == np.arange(4100), large, -large)
    check(one_hot(kind, indices, 4100, large, -large), expected)


@pytest.mark.slow
def test_one_hot_past_the_guaranteed_workgroups(device):
    indices = np.arange(4200)
    net = one_hot("mnn", indices, 4100, 1.0, 0.0)
    limited = diagnostics.DeviceInModes(device, guaranteed_limits=True)
    [got] = pumice.InferenceSession(net.file, device=limited).run(None, net.feed)
    np.testing.assert_array_equal(got, indices[:, None] == np.arange(4100))


# ---- Dilation2D ----


def dilation(kind, x, weights, same=False, stride=1, spacing=1, pad=0):
    weights = np.asarray(weights, np.float32)
    if kind == "onnx":
        padding = {"auto_pad": "SAME_UPPER"} if same else {"pads": [pad] * 4}
        steps = {"strides": [stride] * 2, "dilations": [spacing] * 2}
        return Onnx("Dilation2D", [x, weights.tolist()], domain="pumice", **steps, **padding)
    steps = {"strideX": stride, "strideY": stride, "dilateX": spacing, "dilateY": spacing}
    parameter = convolution(weights, padMode=SAME * same, padX=pad, padY=pad, **steps)
    return single("Dilation2D", [x], parameter, layout=NC4HW4)


CORNERS = [[[0, 1], [2, -3]]]


def test_dilation_examples(check, kind):
    x = image([[1, 2, 3], [4, 5, 6], [7, 8, 9]])
    check(dilation(kind, x, CORNERS), image([[6, 7], [9, 10]]))
    check(dilation(kind, x, CORNERS, same=True), image([[6, 7, 8], [9, 10, 11], [9, 10, 9]]))


def test_dilation_ignores_taps_that_are_always_outside(check):
    check(dilation("mnn", image([[-5]]), np.zeros((1, 3, 3)), same=True), image([[-5]]))


def test_dilation_padding_never_wins(opened, kind):
    def run(model):
        return pumice.InferenceSession(model.file, device=opened).run(None, model.feed)[0]

    assert run(dilation(kind, np.full((1, 1, 3, 3), -1e5), CORNERS, same=True))[0, 0, 2, 2] == -1e5
    lone = run(dilation(kind, image([[4]]), [[[1]]], pad=1))
    np.testing.assert_array_equal(
        lone, np.pad(image([[5]]), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=LOWEST)
    )


def test_dilation_pads_every_item_of_a_batch_in_one_kernel(check, kind):
    x, weights = floats(3, 5, 9, 12) - 10, floats(5, 3, 2)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 3), (2, 3))
    expected = (windows[:, :, ::2, ::2, ::2, ::2] + weights[:, None, None]).max((4, 5))
    assert len(check(dilation(kind, x, weights, stride=2, spacing=2, pad=1), expected)) == 1


# ---- RasterDiff ----


def raster_diff(kind, v):
    if kind == "onnx":
        return Onnx("RasterDiff", [v], 2, "pumice")
    return single("RasterDiff", [v], outputs=2, layout=NHWC)


def raster_gradient(kind, gx, gy):
    if kind == "onnx":
        return Onnx("RasterDiffGrad", [gx, gy], domain="pumice")
    return single("RasterDiff", [gx, gy], table("Extra"))


def pixels(rows):
    return np.array(rows, np.float32)[None, ..., None]


def test_raster_diff_example(check, kind):
    v = pixels([[1, 2, 4], [7, 11, 16]])
    check(raster_diff(kind, v), pixels([[1, 2, 0], [4, 5, 0]]), pixels([[6, 9, 12], [0, 0, 0]]))


def test_raster_gradient_example(check, kind):
    gx = pixels([[1, 2, 3], [4, 5, 6]])
    check(raster_gradient(kind, gx, 10 * gx), pixels([[-11, -21, -28], [6, 19, 35]]))


def test_raster_gradient_ignores_the_last_column_and_row(check):
    gx, gy = pixels([[0, 0, np.nan]] * 2), pixels([[0, 0, 0], [np.inf] * 3])
    check(raster_gradient("mnn", gx, gy), np.zeros_like(gx))


@pytest.mark.parametrize("shape", [(2, 5, 9, 3), (1, 8, 3, 4), (1, 1, 6, 1)])
def test_raster_gradient_is_the_adjoint(opened, precision, shape):
    # Small whole numbers, which halves hold exactly.
    v, gx, gy = (np.round(4 * floats(*shape, seed=k)) for k in range(3))
    (dx, dy), (g,) = (
        pumice.InferenceSession(net.file, device=opened, precision=precision).run(None, net.feed)
        for net in (raster_diff("mnn", v), raster_gradient("mnn", gx, gy))
    )
    np.testing.assert_array_equal(dx, np.diff(v, axis=2, append=v[:, :, -1:]))
    assert np.vdot(dx, gx) + np.vdot(dy, gy) == np.vdot(v, g)
    assert g.sum() == 0
