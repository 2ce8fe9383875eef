"""ONNX Runtime's fused and attention operators, against ONNX Runtime."""

import numpy as np
import pytest
from single_node import Draw, Node, Weight, cases, microsoft, slow_on_vulkan

draw = Draw()
normal = draw.normal
PADDING = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])


def attention(rest=(), outputs=1, width=24, **attributes):
    inputs = [normal(2, 5, 6), Weight(normal(6, width) / 2), Weight(normal(width)), *rest]
    return microsoft("Attention", inputs, outputs, num_heads=2, **attributes)


def multi_head(inputs, outputs=1, **attributes):
    return microsoft("MultiHeadAttention", inputs, outputs, num_heads=2, **attributes)


def tables(pairs):
    angles = normal(20, pairs)
    return [Weight(np.cos(angles)), Weight(np.sin(angles))]


def group_query(count, past, last, rest=(), packed=False, **attributes):
    """4 query heads share 2, of size 16. `last` is each item's last position."""
    batch, total = len(last), max(last) + 1
    parts = [normal(batch, count, width) for width in (64, 32, 32)]
    if packed:
        parts = [np.concatenate(parts, 2), None, None]
    cache = [normal(batch, 2, past, 16) for _ in range(2)]
    inputs = [*parts, *cache, np.int32(last), np.int32(total), *rest]
    for part in cache:  # what a cache holds past an item's end is not specified
        for item, position in enumerate(last):
            part[item, :, position + 1 :] = 0
    return microsoft("GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=2, **attributes)


def embedding(rest):
    inputs = [draw.below(9, 2, 5), draw.below(2, 2, 5)]
    inputs += [Weight(normal(*shape)) for shape in [(9, 8), (7, 8), (2, 8), (8,), (8,)]]
    return microsoft("EmbedLayerNormalization", [*inputs, *rest], 3)


def fused_conv(rest=(), **attributes):
    inputs = [normal(1, 3, 6, 6), Weight(normal(4, 3, 3, 3)), Weight(normal(4)), *rest]
    return microsoft("FusedConv", inputs, pads=[1, 1, 1, 1], **attributes)


NODES = {
    "gelu": microsoft("Gelu", [normal(3, 8) * 3]),
    "bias-gelu": microsoft("BiasGelu", [normal(3, 8) * 3, normal(8)]),
    "fast-gelu": microsoft("FastGelu", [normal(3, 8) * 3, normal(8)]),
    "quick-gelu": microsoft("QuickGelu", [normal(3, 8) * 3]),
    "simplified-norm": Node(
        "SimplifiedLayerNormalization", [normal(2, 3, 8), normal(3, 8)], 2, axis=1
    ),
    "skip-norm": microsoft(
        "SkipLayerNormalization",
        [normal(2, 3, 8), normal(3, 8), normal(8), normal(8), normal(8)],
        (0, 3),
    ),
    "skip-simplified-norm": microsoft(
        "SkipSimplifiedLayerNormalization",
        [normal(2, 3, 8), normal(2, 3, 8), normal(8), normal(8)],
        (0, 3),
        epsilon=0.1,
    ),
    "embedding": embedding([PADDING]),
    "embedding-positions": embedding([None, draw.below(7, 1, 5)]),
    "conv-clip": fused_conv(activation="Clip", activation_params=[0.0, 6.0]),
    "conv-sum": fused_conv(
        [normal(1, 4, 6, 6)], activation="HardSigmoid", activation_params=[0.1, 0.4]
    ),
    "gemm": microsoft(
        "FusedGemm",
        [normal(3, 5), normal(4, 5), normal(4)],
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
    ),
    "matmul": microsoft(
        "FusedMatMul", [normal(2, 5, 3), normal(4, 5)], transA=1, transB=1, alpha=0.3
    ),
    "matmul-batches": microsoft(
        "FusedMatMul",
        [normal(4, 2, 3, 5), normal(6, 2, 3, 5)],
        transBatchA=1,
        transBatchB=1,
        transB=1,
    ),
    "rotary": microsoft(
        "RotaryEmbedding", [normal(2, 3, 16), draw.below(20, 2, 3, dtype=np.int64), *tables(4)]
    ),
    "rotary-offset": microsoft(
        "RotaryEmbedding",
        [normal(2, 2, 3, 8), np.int64([7]), *tables(2)],
        interleaved=1,
        rotary_embedding_dim=4,
        num_heads=2,
    ),
    "attention-flags": attention([PADDING]),
    "attention-ends": attention([np.int32([3, 4])], scale=0.2, mask_filter_value=-2.0),
    "attention-starts": attention([np.int32([4, 5, 1, 2])]),
    "attention-per-query": attention(
        [draw.below(2, 2, 5, 5) | np.eye(5, dtype=np.int32), None, normal(1, 2, 5, 5)]
    ),
    "attention-widths": attention(width=20, qkv_hidden_sizes=[8, 8, 4]),
    "attention-past": attention([None, normal(2, 2, 2, 3, 4)], 2, unidirectional=1),
    "multi-head": multi_head(
        [
            normal(2, 3, 8),
            normal(2, 5, 8),
            normal(2, 5, 12),
            normal(28),
            PADDING,
            normal(2, 1, 3, 5),
        ]
    ),
    "multi-head-cross": multi_head(
        [normal(2, 3, 8), normal(2, 2, 5, 4), normal(2, 2, 5, 4), normal(24)]
    ),
    "multi-head-past": multi_head(
        [*normal(3, 2, 2, 8), normal(24), None, None, *normal(2, 2, 2, 3, 4)], 3, unidirectional=1
    ),
    "group-prompt": group_query(5, 0, [4, 4]),
    "group-token": group_query(1, 6, [6], tables(8), do_rotary=1, softcap=2.0),
    "group-more-prompt": group_query(3, 4, [6], tables(8), True, do_rotary=1, rotary_interleaved=1),
    "group-ragged": group_query(1, 6, [6, 2], tables(8), do_rotary=1),
    "group-spare-room": group_query(1, 12, [5]),
    "group-window": group_query(7, 0, [6], local_window_size=3, smooth_softmax=1),
    "group-sink": group_query(
        2, 3, [4], [*tables(8), np.int64([[9, 11]]), normal(1, 4, 2, 5), normal(4)], do_rotary=1
    ),
}


@slow_on_vulkan
@cases(NODES)
def test_matches_onnx_runtime(node, device):
    node.check(device)


@slow_on_vulkan
def test_packed_heads_are_the_separate_ones(device):
    packed = normal(2, 3, 2, 3, 4)
    query, key, value = (packed[:, :, :, k].reshape(2, 3, 8) for k in range(3))
    expected = multi_head([query, key, value]).reference()
    multi_head([packed]).check(device, expected)
    multi_head([query, packed[:, :, :, 1:]]).check(device, expected)


@slow_on_vulkan
def test_grouped_heads_are_normalised_before_they_attend(device):
    parts, gains = normal(3, 1, 3, 2, 8), normal(2, 8)

    def node(parts, rest):
        inputs = [*parts.reshape(3, 1, 3, 16), None, None, np.int32([2]), np.int32(3), *rest]
        return microsoft("GroupQueryAttention", inputs, 3, num_heads=2, kv_num_heads=2)

    scaled = parts.copy()
    for k in range(2):
        scaled[k] *= gains[k] / np.sqrt(np.mean(parts[k] ** 2, -1, keepdims=True) + 1e-6)
    node(parts, [*[None] * 7, *gains]).check(device, node(scaled, []).reference())


@slow_on_vulkan
def test_the_biased_operators_of_diffusion_models(device):
    x, bias, skip = normal(2, 3, 8), normal(8), normal(2, 3, 8)
    microsoft("BiasAdd", [x, bias, skip]).check(device, [x + bias + skip])
    first, second = np.split(x + bias, 2, -1)
    (gate,) = microsoft("Gelu", [second]).reference()
    microsoft("BiasSplitGelu", [x, bias]).check(device, [first * gate])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (attention(width=25), "does not split"),
        (attention([np.int32([1, 2, 3])]), "mask of shape"),
        (attention(do_rotary=1), "do_rotary"),
        (multi_head([normal(1, 2, 8)]), "input 1 is missing"),
        (multi_head([normal(1, 2, 7)] * 3), "2 heads do not divide a width of 7"),
        (group_query(3, 0, [1]), "does not fit 3 queries"),
        (group_query(1, 2, [2], do_rotary=1), "needs cos_cache"),
        (fused_conv(activation="Mish"), "Mish"),
    ],
)
def test_refusals(node, message):
    node.refuses(message)
