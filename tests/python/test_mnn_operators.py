"""MNN's own rules, on files that its ONNX converter does not write, against MNN's CPU runtime."""

import numpy as np
import pumice
import pytest
from harness import assert_close, floats
from mnn_wheel import agree
from mnn_writer import NC4HW4, NCHW, NHWC, Net, convolution, single, table
from single_node import slow_on_vulkan

IMAGE = floats(2, 6, 7, 9)
LEFT = np.array([-7, 7, -7, 7, 0, 6, 5, -1], np.int32)
RIGHT = np.array([2, -2, -3, 3, 4, 3, 5, -1], np.int32)
CAFFE, TENSORFLOW, TORCH = 0, 1, 4
VALID, SAME = 1, 2


def packed(kind, parameter, *others, x=IMAGE):
    return single(kind, [x, *others], parameter, layout=NC4HW4)


def pool(**fields):
    window = {"kernelX": 3, "kernelY": 2, "strideX": 2, "strideY": 3, **fields}
    return packed("Pooling", table("Pool", **window))


def unary(code, x):
    return single("UnaryOp", [np.asarray(x, np.float32)], table("UnaryOp", opType=code))


def binary(code, a, b, **fields):
    return single("BinaryOp", [a, b], table("BinaryOp", opType=code, **fields))


def strided(begin, end, steps, *assigned, **masks):
    parameter = table("StridedSliceParam", **masks)
    return single("StridedSlice", [IMAGE, begin, end, steps, *assigned], parameter)


def split(outputs, points, source):
    parameter = table("Slice", axis=1, slicePoints=points, sourceType=source)
    return single("Slice", [IMAGE], parameter, outputs)


def from_tensorflow():
    """Channels last outside, packed inside, and a reshape that takes them in the outer order."""
    net = Net()
    x = net.convert(net.input(IMAGE, NHWC), NC4HW4)
    y = net.op("Convolution", [x], convolution(floats(4, 9, 2, 2), padMode=SAME))
    shape = net.op("Shape", [y])
    listed = net.op("Reshape", [y], table("Reshape", dims=[2, 8, 3, 7], dimType=NHWC))
    given = net.op("Reshape", [y, [2, 7, 12, 2]], table("Reshape", dimType=NHWC))
    return net.finish(shape, net.convert(listed, NHWC), net.convert(given, NHWC))


def quantised(common, symmetric, steps=None, bias=None, zero=0):
    net = Net()
    x = net.input(IMAGE, NC4HW4)
    x = net.op("FloatToInt8", [x], table("Int8", tensorScale=[20.0] * 6, zeroPoint=zero))
    parameter = table(
        "Convolution2D",
        common=table("Common", outputCount=4, inputCount=6, kernelX=3, kernelY=3, **common),
        symmetricQuan=table("Int8", zeroPoint=zero, **symmetric),
        quanParameter=steps,
        bias=bias,
    )
    y = net.op("ConvInt8", [x], parameter)
    return net.finish(net.op("Int8ToFloat", [y], table("Int8", tensorScale=[0.5, 1, 2, 3])))


LEVELS = (floats(216) * 12).astype(np.int8)
STEPS = table(
    "Quantised",
    buffer=LEVELS.view(np.uint8),
    alpha=[0.01, 0.02, 0.03, 0.04],
    type=4,
    quantScale=1,
    scaleIn=0.05,
    scaleOut=0.11,
)

NETS = {
    "channels last": from_tensorflow(),
    "same padding": packed(
        "Convolution", convolution(floats(5, 6, 3, 2), floats(5), padMode=SAME, strideX=2, relu6=1)
    ),
    "uneven pads": packed(
        "Convolution", convolution(floats(5, 6, 3, 2), pads=[2, 0, 1, 3], dilateY=2, relu=1)
    ),
    "groups": packed("Convolution", convolution(floats(4, 3, 3, 3), group=2, inputCount=6, padX=1)),
    "depthwise": packed(
        "ConvolutionDepthwise", convolution(floats(6, 3, 3), group=6, padMode=VALID, strideY=2)
    ),
    "transposed": packed(
        "Deconvolution",
        convolution(floats(6, 4, 3, 3), floats(4), 4, strideX=2, padX=1, outPads=[0, 1]),
    ),
    "transposed, same": packed(
        "DeconvolutionDepthwise",
        convolution(floats(6, 4, 3), group=6, strideX=2, strideY=2, padMode=SAME),
    ),
    "transposed, to a size": packed(
        "Deconvolution",
        convolution(floats(6, 4, 3, 3), None, 4, strideX=2, padMode=SAME, hasOutputShape=1),
        [2, 7, 17, 4],
    ),
    "int8, integer biases": quantised(
        {"padX": 1, "relu": 1},
        {"weight": LEVELS, "bias": [90, -700, 3, 0], "scale": [0.0113, 0.0217, 0.0071, 0.1003]},
    ),
    "max pool rounds up": pool(),
    "max pool past the edge": pool(padY=1, padX=1, kernelX=2),
    "max pool, same": pool(padType=SAME),
    "max pool larger than the image": pool(kernelX=20),
    "average counts padding": pool(type=1, padX=1, padY=1, strideY=2, kernelY=4),
    "average with listed pads": pool(type=1, pads=[1, 1, 1, 1], padX=1, padY=1, ceilModel=0),
    "max pool with two pads": pool(pads=[1, 1], padX=1),
    "average with two pads": pool(type=1, pads=[0, 2], padY=1),
    "average, same": pool(type=1, padType=SAME),
    "average, valid": pool(type=1, padType=VALID),
    "global pool": pool(type=1, isGlobal=1),
    "pool in 3-D": packed(
        "Pooling3D",
        table("Pool3D", strides=[1, 2, 2], kernels=[2, 2, 3], pads=[0, 0, 0], type=1),
        x=floats(1, 4, 3, 6, 7),
    ),
    "nearest by scale": packed(
        "Interp", table("Interp", widthScale=2, heightScale=1.5, resizeType=1)
    ),
    "bilinear by corners": packed(
        "Interp", table("Interp", width=4, height=11, resizeType=2, corners=1)
    ),
    "bicubic to a size": packed("Interp", table("Interp", resizeType=3, corners=1), [10, 13]),
    "old resize": packed("Resize", table("Resize", xScale=2, yScale=3)),
    "scale": packed(
        "Scale", table("Scale", channels=6, scaleData=floats(6), biasData=IMAGE[0, :, 0, 0])
    ),
    "slopes": packed("PReLU", table("PRelu", slopeCount=6, slope=floats(6))),
    "clamp without a parameter": single("ReLU6", [IMAGE * 5]),
    "eltwise": single("Eltwise", [IMAGE, IMAGE**2, -IMAGE], table("Eltwise", type=3)),
    "add with relu": binary(0, IMAGE, floats(9), activationType=1),
    **{
        f"float binary {code}": binary(code, floats(4, 9), floats(9))
        for code in (7, 8, 11, 13, 14, 17, 19, 20, 22)
    },
    **{
        f"integer binary {code}": binary(code, LEFT, RIGHT)
        for code in (7, 13, 17, 19, 21, 23, 24, 25)
    },
    **{f"shift {code}": binary(code, LEFT, abs(RIGHT)) for code in (27, 28)},
    **{f"unary {code}": unary(code, abs(floats(20)) + 0.1) for code in (4, 6, 16, 17, 26, 28, 31)},
    "round": unary(23, [-2.5, -0.5, 0.3, 0.5, 1.5, 2.5, 7]),
    "inverse erf": unary(27, [-0.999, -0.5, 0, 1e-4, 0.3, 0.9]),
    "cast to bool": single("Cast", [LEFT], table("CastParam", dstT=10)),
    **{
        f"reduction {code}": single(
            "Reduction", [IMAGE], table("ReductionParam", operation=code, dim=[1, -1])
        )
        for code in (0, 3, 5)
    },
    "any": single(
        "Reduction", [LEFT.reshape(4, 2).clip(0, 1), [1]], table("ReductionParam", operation=7)
    ),
    "product with bias": single(
        "MatMul",
        [floats(5, 3), floats(4, 5), floats(4)],
        table("MatMul", transposeA=1, transposeB=1),
    ),
    "batched product": single(
        "BatchMatMul", [floats(2, 3, 5), floats(1, 4, 5)], table("BatchMatMulParam", adjY=1)
    ),
    "rms norm": single(
        "LayerNorm",
        [IMAGE],
        table("LayerNorm", axis=[2, 3], gamma=floats(63), beta=floats(63), useRMSNorm=1),
    ),
    "norm of packed rows": packed(
        "LayerNorm", table("LayerNorm", axis=[-1], epsilon=0.1), x=floats(5, 6, 1, 1)
    ),
    "group norm": single("LayerNorm", [IMAGE], table("LayerNorm", axis=[-1], group=3, epsilon=0.1)),
    "unique": single("Unique", [LEFT], outputs=2),
    "masks": strided([1, 0, -2], [2, 4, 1], [1, 2, -1], shrinkAxisMask=1, endMask=2),
    "ellipsis": strided([0, 1], [0, 5], [1, 2], ellipsisMask=1),
    "new axis": strided([0, 1], [1, 5], [1, 2], newAxisMask=2),
    "assignment": strided([0, 1, 0, 2], [2, 3, 7, 4], [1, 1, 1, 1], floats(2, 2, 7, 2)),
    "cuts": split(3, [1, 4], CAFFE),
    "lengths": split(3, [1, -1, 2], TENSORFLOW),
    "part count": split(3, [3], TENSORFLOW),
    "part length": split(3, [2], TORCH),
    "unpack": single("Unpack", [IMAGE], table("Axis", axis=0), 2),
    "pack": single("Pack", [IMAGE, -IMAGE], table("PackParam", axis=-2)),
    "flatten some": single("Flatten", [IMAGE], table("Flatten", axis=2, endAxis=3)),
    "expand": single("ExpandDims", [IMAGE, -2], table("ExpandDims")),
    "reverse": single("Reverse", [IMAGE, 1]),
    "broadcast at the front": single("BroadcastTo", [floats(3), [3, 2]], table("Axis", axis=1)),
    "gather along an axis": single("GatherV2", [IMAGE, [4, 0]], table("Axis", axis=2)),
    "top k": single("TopKV2", [IMAGE, 3], outputs=2),
    "gather outside": single("GatherV2", [floats(3, 2), np.array([2, -1, 5, 0], np.int32)]),
    "scatter adds": single(
        "ScatterNd", [np.array([[1], [3], [1]]), floats(3, 2), [4, 2]], table("BinaryOp", opType=0)
    ),
    "depth to space, channels last": single(
        "DepthToSpace", [floats(1, 2, 3, 8)], table("DepthSpaceParam", blockSize=2), layout=NHWC
    ),
    **{
        f"padding {mode}": single(
            "Padding", [IMAGE, [0, 0, 1, 0, 2, 3, 0, 1]], table("PadParam", mode=mode), layout=NCHW
        )
        for mode in range(4)
    },
}


def in_parts(cuts, *changes):
    """A convolution of each part of the channels, as the converter spells groups."""
    net = Net()
    parameter = table("Slice", axis=1, slicePoints=cuts)
    parts = net.op("Slice", [net.input(IMAGE, NC4HW4)], parameter, outputs=len(changes))
    widths = np.diff([0, *cuts, IMAGE.shape[1]])
    results = []
    for k, (part, width, change) in enumerate(zip(parts, widths, changes, strict=True)):
        parameter = convolution(floats(4, width, 3, 3, seed=k), floats(4, seed=k), **change)
        results.append(net.op("Convolution", [part], parameter))
    return net.finish(net.op("Concat", results, table("Axis", axis=1)))


BOXES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6], [0, 9, 1, 10]])
SCORES = np.float32([0.5, 0.9, 0.3, 0.7])
NETS |= {
    "groups in parts": in_parts([2, 4], *[{"relu6": 1, "padX": 1}] * 3),
    "parts of other widths": in_parts([2], {}, {}),
    "parts with other activations": in_parts([3], {"relu": 1}, {}),
    "parts with other padding": in_parts([3], {"pads": [0, 1, 0, 0]}, {"pads": [0, 0, 0, 1]}),
    "suppression in one list": single("NonMaxSuppressionV2", [BOXES, SCORES, [9], [0.5], [0.4]]),
    "suppression by image and class": single(
        "NonMaxSuppressionV2",
        [np.stack([BOXES] * 2), np.stack([[SCORES, SCORES[::-1]]] * 2), [3], [0.5]],
    ),
}


@slow_on_vulkan
@pytest.mark.parametrize("name", NETS)
def test_agrees_with_mnn(name, device):
    agree(NETS[name], device)


# MNN's runtime refuses these or gets them wrong, so the expected values are worked out here.
def convolved_levels():
    x = np.round(IMAGE * 20 + 5).clip(-128, 127) - 5
    x = np.pad(x * 0.05, [(0, 0), (0, 0), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    weights = LEVELS.reshape(4, 6, 3, 3) * np.reshape([0.01, 0.02, 0.03, 0.04], (4, 1, 1, 1))
    y = np.einsum("nchwyx,ocyx->nohw", windows, weights) + floats(4).reshape(4, 1, 1)
    return np.round(y / 0.11 - 9).clip(-128, 127) * np.reshape([0.5, 1, 2, 3], (4, 1, 1))


ROWS, WILD = floats(3, 2), np.int32([[3], [2**31 - 1], [-4], [-(2**31)]])
WORKED = {
    "norm that lists no axis": (
        single("LayerNorm", [IMAGE], table("LayerNorm", epsilon=0.1)),
        (IMAGE - IMAGE.mean()) / np.sqrt(IMAGE.var() + 0.1),
    ),
    "pads beside a padding mode": (
        pool(pads=[1] * 4, padType=VALID, kernelX=1, kernelY=1),
        IMAGE[..., ::3, ::2],
    ),
    "elements out of range": (single("GatherElements", [ROWS, WILD]), ROWS[[2, 2, 0, 0], :1]),
    "tuples out of range": (single("GatherND", [ROWS, WILD]), ROWS[[2, 2, 0, 0]]),
    "tuples that count through the batch": (
        single("GatherND", [ROWS, np.int32([[1], [6], [4]])], table("Axis", axis=1)),
        np.float32([ROWS[0, 1], 0, ROWS[2, 0]]),
    ),
    "updates out of range": (
        single("ScatterElements", [ROWS, WILD, np.ones((4, 1))], table("BinaryOp", opType=0)),
        ROWS + np.float32([[2, 0], [0, 0], [2, 0]]),
    ),
    "int8 with zero points": (
        quantised({"padY": 1}, {"outputZeroPoint": -9}, STEPS, floats(4), zero=5),
        convolved_levels(),
    ),
    "times silu": (binary(29, IMAGE, -IMAGE), -(IMAGE**2) / (1 + np.exp(IMAGE))),
    "new axis before an ellipsis": (
        strided([0, 0, 1], [0, 0, 5], [1, 1, 2], newAxisMask=1, ellipsisMask=2),
        IMAGE[None, ..., 1:5:2],
    ),
    "gelu by tanh": (
        unary(32, IMAGE),
        IMAGE / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (IMAGE + 0.044715 * IMAGE**3))),
    ),
    "flatten inner axes": (
        single("Flatten", [IMAGE], table("Flatten", axis=1, endAxis=2)),
        IMAGE.reshape(2, 42, 9),
    ),
    "argmax of Caffe": (
        packed("ArgMax", table("ArgMax", topK=1, axis=1)),
        IMAGE.argmax(1, keepdims=True),
    ),
}


@slow_on_vulkan
@pytest.mark.parametrize("name", WORKED)
def test_follows_the_formula(name, device):
    net, expected = WORKED[name]
    got = pumice.InferenceSession(net.file, device=device).run(None, net.feed)
    assert_close(got, [expected.astype(np.float32)])


REFUSED = {
    "its type": single("Eltwise", [IMAGE, IMAGE], table("Eltwise", type=4)),
    "coefficients": single("Eltwise", [IMAGE, IMAGE], table("Eltwise", type=1, coeff=[1, -1])),
    "the function 99": unary(99, IMAGE),
    "2 pads": packed("Convolution", convolution(floats(5, 6, 3, 2), pads=[1, 2])),
    "6 pads": pool(pads=[1] * 6),
    "a packed input": packed("LayerNorm", table("LayerNorm", axis=[-1])),
    "Caffe's form": packed("ArgMax", table("ArgMax", topK=2, axis=1)),
    "layout 3": single("ConvertTensor", [IMAGE], table("TensorConvertInfo", dest=3)),
    "zero points": quantised({}, {"weight": LEVELS, "bias": [0] * 4, "scale": [1] * 4}, zero=5),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_setting_that_is_not_supported_is_named(cause):
    with pytest.raises(pumice.UnsupportedError, match=f"{cause}.* supported"):
        pumice.InferenceSession(REFUSED[cause].file, device="cpu").run(None, REFUSED[cause].feed)
