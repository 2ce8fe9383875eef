"""Indices and coordinates from data never reach outside a tensor.

Given wild ones, most nodes must give what ONNX Runtime gives for the nearest valid ones.
"""

import numpy as np
import pytest
from single_node import Draw, Node, Weight, microsoft

draw = Draw()
SIZE = 5
WILD = np.int64([SIZE, 2**31 - 1, 2**20, -SIZE - 1, -(2**31), -(2**20)])
TAME = np.clip(WILD, 0, SIZE - 1)
COUNT = len(WILD)

TABLE, ROWS, IMAGES = draw.normal(SIZE, 4), draw.normal(COUNT, 4), draw.normal(SIZE, 2, 3, 3)
SCORES, SEQUENCES = draw.normal(COUNT, SIZE), draw.normal(COUNT, SIZE, 2)
BOXES = np.float32([[0, 0, 2, 2]] * COUNT)
CODES, SCALES = Weight(draw.codes(np.uint8, 2, SIZE, 8)), Weight(draw.scales(2, SIZE))


def columns(indices, count):
    return np.repeat(indices[:, None], count, 1)


def embedding(indices):
    tables = [TABLE, TABLE, TABLE, ROWS[0], ROWS[1]]
    ids = np.int32(indices)[None]
    return microsoft("EmbedLayerNormalization", [ids, ids, *tables, None, ids], 2)


def grouped_weights(indices):
    groups = np.resize(np.int32(indices), 16 * SIZE)
    inputs = [np.resize(ROWS, (1, 16 * SIZE)), CODES, SCALES, None, groups]
    return microsoft("MatMulNBits", inputs, K=16 * SIZE, N=2, bits=4, block_size=16)


def attention(indices):
    heads, tables = np.resize(ROWS, (COUNT, 1, 16)), [np.resize(SCORES, (SIZE, 8))] * 2
    lengths = [np.ones(COUNT, np.int32), np.int32(2)]
    inputs = [heads, heads, heads, *[heads[:, None]] * 2, *lengths, *tables, indices[:, None]]
    return microsoft("GroupQueryAttention", inputs, 3, num_heads=1, kv_num_heads=1, do_rotary=1)


NODES = {
    "Gather": lambda at: Node("Gather", [TABLE, at]),
    "GatherElements": lambda at: Node("GatherElements", [TABLE, columns(at, 4)]),
    "GatherND": lambda at: Node("GatherND", [np.resize(ROWS, [SIZE] * 2), columns(at, 2)]),
    "ScatterElements": lambda at: Node(
        "ScatterElements", [TABLE, columns(at, 4), ROWS], reduction="add"
    ),
    "ScatterND": lambda at: Node("ScatterND", [TABLE, columns(at, 1), ROWS], reduction="max"),
    "MaxUnpool": lambda at: Node(
        "MaxUnpool",
        [ROWS[None, None, 0, :2], at[None, None, 1::3]],
        version=11,
        kernel_shape=[3],
        strides=[2],
    ),
    "SoftmaxCrossEntropyLoss": lambda at: Node(
        "SoftmaxCrossEntropyLoss", [SCORES, at, TABLE[:, 0]], version=13, reduction="none"
    ),
    "RotaryEmbedding": lambda at: Node(
        "RotaryEmbedding",
        [ROWS[:, None, None], TABLE[:, :2], TABLE[:, 2:], at[:, None]],
        version=23,
    ),
    "TensorScatter": lambda at: Node(
        "TensorScatter", [SEQUENCES, ROWS[:, None, :2], at], version=24
    ),
    "RoiAlign": lambda at: Node("RoiAlign", [IMAGES, BOXES, at], version=16, sampling_ratio=1),
    "MaxRoiPool": lambda at: Node(
        "MaxRoiPool",
        [IMAGES, np.hstack([np.float32(at[:, None]), BOXES])],
        version=21,
        pooled_shape=[1, 1],
    ),
    "EmbedLayerNormalization": embedding,
    "GroupQueryAttention": attention,
    "MatMulNBits": grouped_weights,
}


@pytest.mark.parametrize("name", NODES)
def test_an_index_out_of_range_is_clamped(device, name):
    NODES[name](WILD).check(device, NODES[name](TAME).reference())


@pytest.mark.parametrize("count", [9, 5000])
@pytest.mark.parametrize("kind", [np.asarray, Weight])
def test_the_last_update_of_an_element_wins(device, count, kind):
    updates, places = draw.normal(count, 4), draw.below(SIZE, count, 4, dtype=np.int64)
    elements, rows = TABLE.copy(), TABLE.copy()
    for update, place in zip(updates, places, strict=True):
        elements[place, range(4)] = rows[place[0]] = update
    Node("ScatterElements", [TABLE, kind(places), updates]).check(device, [elements])
    Node("ScatterND", [TABLE, kind(places[:, :1]), updates]).check(device, [rows])


def test_an_index_past_32_bits_stays_within_its_axis(device):
    (rows,) = Node("Gather", [TABLE, np.int64([2**32 + 1, 2**63 - 1, -(2**63)])]).run(device)
    assert (rows[:, None] == TABLE).all(2).any(1).all()


def test_a_group_out_of_range_is_clamped(device):
    weights = draw.normal(SIZE, 4, 3)
    node = Node("GroupedMatMul", [ROWS, weights, WILD[:, None]], version=29)
    node.check(device, [ROWS[:, None] @ weights[TAME]])


def test_quantised_rows_out_of_range_are_zero(device):
    inputs = [Weight(draw.codes(np.uint8, SIZE, 8)), np.int32(WILD), Weight(draw.scales(SIZE, 1))]
    node = microsoft("GatherBlockQuantized", inputs, block_size=16)
    node.check(device, [np.zeros((COUNT, 16), np.float32)])


def test_wild_lengths_reverse_only_their_own_sequences(device):
    (got,) = Node("ReverseSequence", [SCORES, WILD], batch_axis=0, time_axis=1).run(device)
    assert (got[..., None] == SCORES[:, None]).any(2).all()


FAR = np.float32([3e9, -3e9, 1e30, -1e30, 100, -100])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_grid_far_outside_reads_only_the_image(device, padding):
    grid = np.stack([FAR, FAR[::-1]], -1)[None, None]
    (got,) = Node("GridSample", [np.ones((1, 1, 3, 3), "f"), grid], padding_mode=padding).run(
        device
    )
    np.testing.assert_allclose(got, int(padding != "zeros"), atol=1e-6)


def test_taps_that_are_moved_far_outside_read_zeros(device):
    inputs = [IMAGES[:1], draw.normal(1, 2, 1, 1), np.resize(FAR, (1, 2, 3, 3))]
    Node("DeformConv", inputs).check(device, [np.zeros((1, 1, 3, 3), np.float32)])


def framed_by(value):
    """Ones, but for the last row and column."""
    return np.pad(np.ones((1, 1, 4, 4), "f"), [(0, 0)] * 2 + [(0, 1)] * 2, constant_values=value)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_an_edge_that_is_not_finite_stays_out_of_samples_beyond_it(device, value):
    image, grid = framed_by(value), np.float32([[[[3, 3], [-0.4, 2], [-0.4, -0.4]]]])
    for mode in ("linear", "nearest"):
        Node("GridSample", [image, grid], mode=mode).check(device, [np.float32([[[[0, 0, 1]]]])])
    inputs = [image, np.ones((1, 1, 1, 1), "f"), np.full((1, 2, 5, 5), 7.5, "f")]
    Node("DeformConv", inputs).check(device, [np.zeros((1, 1, 5, 5), "f")])
    boxes = np.float32([[0.5, 0.5, 2.5, 2.5], [9, 9, 12, 12]])
    node = Node("RoiAlign", [image, boxes, np.int64([0, 0])], version=16)
    node.check(device, [np.float32([1, 0]).reshape(2, 1, 1, 1)])
