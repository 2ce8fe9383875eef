"""Quantised operators against ONNX Runtime, beyond what ONNX's own cases cover."""

import ml_dtypes
import numpy as np
import onnx
import pumice
import pytest
from onnx.reference import ReferenceEvaluator
from single_node import MICROSOFT, Draw, Node, Weight, cases, microsoft, slow_on_vulkan

draw = Draw()
U8, I8 = np.uint8, np.int8


def quantised(dtype, *shape):
    """Codes with their scale and zero point."""
    return [draw.codes(dtype, *shape), draw.scales(), draw.codes(dtype)]


def weights(*shape, channels=()):
    """Likewise, stored. The codes have 7 bits: ONNX Runtime saturates wider ones on some CPUs."""
    parts = [draw.codes(I8, *shape) // 2, draw.scales(*channels), np.zeros(channels, I8)]
    return [Weight(part) for part in parts]


def result(scale, dtype=U8):
    return [np.float32(scale), dtype(100)]


def nibbles(dtype, *shape):
    return Weight((draw.below(16, *shape) - 8 * (dtype is ml_dtypes.int4)).astype(dtype))


def matmul_nbits(depth, bits=4, zeros=None, rest=(), stored=Weight):
    columns, block = 6, 16
    blocks = -(-depth // block)
    zero_points = {
        None: None,
        "packed": Weight(draw.codes(U8, columns, -(-blocks * bits // 8))),
        "float": Weight(draw.normal(columns, blocks) + 8),
    }[zeros]
    codes = stored(draw.codes(U8, columns, blocks, block * bits // 8))
    scales = Weight(draw.scales(columns, blocks))
    inputs = [draw.normal(2, 3, depth), codes, scales, zero_points, *rest]
    return microsoft("MatMulNBits", inputs, K=depth, N=columns, bits=bits, block_size=block)


def gather_blocks(codes, scales, zeros=None, **attributes):
    indices = np.array([[3, -1, 0], [17, 3, 2]])
    inputs = [codes, indices, Weight(draw.scales(*scales)), zeros]
    return microsoft("GatherBlockQuantized", inputs, block_size=16, **attributes)


def qlinear_conv(x_shape, **attributes):
    bias = Weight(draw.below(999, 6))
    inputs = [*quantised(U8, *x_shape), *weights(6, 2, 3, 3, channels=(6,)), *result(0.3), bias]
    return Node("QLinearConv", inputs, group=2, pads=[1, 0, 2, 1], strides=[2, 1], **attributes)


def to_float():
    x, w = quantised(U8, 2, 3, 9), weights(9, 5, channels=(5,))
    return microsoft("MatMulIntegerToFloat", [x[0], w[0], x[1], w[1], x[2], w[2], draw.normal(5)])


def quantised_lstm():
    w, r = weights(2, 5, 12, channels=(2, 12)), weights(2, 3, 12, channels=(2,))
    inputs = [draw.normal(4, 2, 5), w[0], r[0], Weight(draw.normal(2, 24)), *[None] * 4]
    inputs += w[1:] + r[1:]
    return microsoft("DynamicQuantizeLSTM", inputs, 3, hidden_size=3, direction="bidirectional")


def quantised_attention():
    x, w = quantised(U8, 2, 3, 8), weights(8, 24, channels=(24,))
    inputs = [x[0], w[0], Weight(draw.normal(24)), x[1] / 4, w[1], np.int32([3, 2]), x[2], w[2]]
    return microsoft("QAttention", inputs, num_heads=2)


NODES = {
    "quantise-axis": Node(
        "QuantizeLinear", [draw.normal(3, 4, 5) * 3, draw.scales(5), draw.codes(I8, 5)], axis=-1
    ),
    "quantise-ragged-blocks": Node(
        "QuantizeLinear",
        [draw.normal(3, 7, 2), draw.scales(3, 3, 2), draw.codes(U8, 3, 3, 2)],
        axis=1,
        block_size=3,
    ),
    "quantise-16-bits": microsoft(
        "QuantizeLinear", [np.float32([-1e9, -2.5, 3.5, 1e9]), np.float32(1), np.int16(3)]
    ),
    "dequantise-int4-blocks": Node(
        "DequantizeLinear",
        [nibbles(ml_dtypes.int4, 37, 9), draw.scales(3, 9), nibbles(ml_dtypes.int4, 3, 9)],
        axis=0,
        block_size=16,
    ),
    "dequantise-bias": Node("DequantizeLinear", [draw.codes(np.int32, 5), draw.scales(5)], axis=0),
    "dequantise-scale-of-one": Node(
        "DequantizeLinear", [draw.codes(U8, 5), draw.scales(1), draw.codes(U8, 1)]
    ),
    "dynamic": Node("DynamicQuantizeLinear", [draw.normal(7, 33)], 3),
    "dynamic-zeros": Node("DynamicQuantizeLinear", [np.zeros(4, np.float32)], 3),
    "integer-product-per-column": Node(
        "MatMulInteger",
        [draw.codes(U8, 2, 3, 700), Weight(draw.codes(U8, 700, 5)), U8(3), draw.codes(U8, 5)],
    ),
    "integer-convolution": Node(
        "ConvInteger",
        [draw.codes(U8, 2, 4, 6), draw.codes(U8, 6, 2, 3), U8(9), U8(70)],
        group=2,
        pads=[2, 1],
        dilations=[2],
    ),
    "qlinear-product": Node(
        "QLinearMatMul", [*quantised(U8, 2, 3, 9), *weights(9, 5, channels=(5,)), *result(0.3)]
    ),
    "qlinear-convolution": qlinear_conv((2, 4, 7, 6)),
    "qlinear-convolution-channels-last": qlinear_conv(
        (2, 7, 6, 4), domain=MICROSOFT, channels_last=1
    ),
    "integer-to-float": to_float(),
    "dynamic-product": microsoft(
        "DynamicQuantizeMatMul",
        [draw.normal(2, 3, 9), *weights(9, 5, channels=(5,)), draw.normal(5)],
    ),
    "gemm": microsoft(
        "QGemm",
        [*quantised(U8, 3, 9), *weights(5, 9, channels=(5,)), draw.below(999, 5), *result(0.3)],
        transB=1,
        alpha=0.5,
    ),
    "gemm-to-float": microsoft("QGemm", [*quantised(U8, 9, 3), *weights(9, 5)], transA=1),
    "lstm": quantised_lstm(),
    "attention": quantised_attention(),
    "add": microsoft("QLinearAdd", [*quantised(U8, 3, 40), *quantised(U8, 40), *result(0.07)]),
    "mul": microsoft("QLinearMul", [*quantised(I8, 3, 40), *quantised(I8, 3, 1), *result(0.2, I8)]),
    "sigmoid": microsoft("QLinearSigmoid", [*quantised(U8, 99), np.float32(1 / 256), U8(0)]),
    "leaky-relu": microsoft("QLinearLeakyRelu", [*quantised(U8, 99), *result(0.03)], alpha=0.3),
    "global-pool": microsoft(
        "QLinearGlobalAveragePool", [*quantised(U8, 2, 3, 4, 5), *result(0.03)], channels_last=1
    ),
    "pool": microsoft(
        "QLinearAveragePool",
        [*quantised(U8, 1, 2, 5, 6), *result(0.03)],
        kernel_shape=[3, 2],
        pads=[1, 0, 1, 1],
    ),
    "where": microsoft(
        "QLinearWhere",
        [draw.normal(4, 9) > 0, *quantised(U8, 4, 9), *quantised(U8, 9), *result(0.04)],
    ),
    "concat": microsoft(
        "QLinearConcat", [*result(0.04), *quantised(U8, 2, 9), *quantised(U8, 2, 5)], axis=1
    ),
    "4-bits": matmul_nbits(64),
    "4-bits-ragged": matmul_nbits(40, zeros="packed", rest=[None, Weight(draw.normal(6))]),
    "4-bits-float-zeros": matmul_nbits(32, zeros="float"),
    "4-bits-at-run-time": matmul_nbits(48, stored=np.asarray),
    "4-bits-reordered": matmul_nbits(64, rest=[Weight(draw.below(4, 64))]),
    "2-bits": matmul_nbits(80, bits=2, zeros="packed"),
    "8-bits": matmul_nbits(48, bits=8, zeros="packed"),
    "gather-bytes": gather_blocks(
        Weight(draw.codes(U8, 20, 24)), (20, 3), Weight(draw.codes(U8, 20, 2))
    ),
    "gather-whole-bytes": gather_blocks(Weight(draw.codes(U8, 20, 32)), (20, 2), bits=8),
    "gather-int4": gather_blocks(nibbles(ml_dtypes.int4, 20, 40), (20, 3)),
    "gather-along-blocks": gather_blocks(
        nibbles(ml_dtypes.uint4, 20, 4), (2, 4), nibbles(ml_dtypes.uint4, 2, 4), quantize_axis=0
    ),
}


@slow_on_vulkan
@cases(NODES)
def test_matches_onnx_runtime(node, device):
    node.check(device)


@slow_on_vulkan
@pytest.mark.parametrize(("opset", "axes"), [(12, (1, 2)), (13, (1,))])
def test_qlinear_softmax_follows_its_opset(opset, axes, device):
    codes, scale, zero = quantised(U8, 2, 3, 4)
    powers = np.exp(codes * np.float64(scale))
    expected = np.rint(256 * powers / powers.sum(axes, keepdims=True)).clip(0, 255).astype(U8)
    inputs = [codes, scale, zero, np.float32(1 / 256), U8(0)]
    Node("QLinearSoftmax", inputs, 1, MICROSOFT, axis=1, opset=opset).check(device, [expected])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("DequantizeLinear", [draw.codes(U8, 2, 3), draw.scales(4)]), "does not fit axis 1"),
        (
            Node("DequantizeLinear", [draw.codes(U8, 2, 9), draw.scales(2, 2)], block_size=3),
            "scale",
        ),
        (Node("QuantizeLinear", [draw.normal(2), draw.scales(), U8(0)], output_dtype=3), "int8"),
        (Node("MatMulInteger", [draw.normal(2, 2), draw.normal(2, 2)]), "must be integers"),
        (matmul_nbits(16, bits=3), "3 bits"),
        (microsoft("QLinearAdd", [*quantised(U8, 2), *quantised(U8, 2)]), "scale is missing"),
    ],
)
def test_refusals(node, message):
    node.refuses(message)


@pytest.mark.parametrize(
    "node",
    [
        Node("DequantizeLinear", [draw.below(1 << 30, 40), Weight(draw.scales(40) * 1e-6)], axis=0),
        Node("QuantizeLinear", [draw.normal(40) * 1e-6, Weight(draw.scales(40) * 1e-6)], axis=0),
        microsoft(
            "DynamicQuantizeMatMul", [draw.normal(3, 900) * 1e-4, *weights(900, 40, channels=(40,))]
        ),
        NODES["4-bits-ragged"],
    ],
    ids=["large-codes", "tiny-scales", "large-sums", "4-bits"],
)
def test_fp16_mode_narrows_neither_scales_nor_sums(node, device):
    session = pumice.InferenceSession(node.model, device=device, precision="fp16")
    got, (expected,) = session.run(None, node.feed)[0], node.reference()
    np.testing.assert_allclose(got, expected, atol=3e-2 * np.abs(expected).max())


GGUF_BYTES_FOR_256 = {
    "q4_0": 144, "q4_1": 160, "q5_0": 176, "q5_1": 192, "q8_0": 272, "q8_1": 288, "iq4_nl": 144,
    "mxfp4": 136, "q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292,
}  # fmt: skip


@pytest.mark.skipif(not onnx.defs.has("DequantizePacked"), reason="this onnx lacks the operator")
@slow_on_vulkan
@pytest.mark.parametrize("name", GGUF_BYTES_FOR_256)
def test_gguf_blocks_match_the_reference_of_onnx(name, device):
    blocks = Draw().codes(U8, 24 * GGUF_BYTES_FOR_256[name])
    node = Node("DequantizePacked", [blocks], version=29, format=f"gguf:{name}", shape=[12, 512])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(node.model).run(None, node.feed)
    # Random scales take every size. A GPU may flush the very smallest, or fuse a product and a sum.
    finite = np.isfinite(expected)
    np.testing.assert_allclose(node.run(device)[0][finite], expected[finite], rtol=1e-4, atol=1e-36)
