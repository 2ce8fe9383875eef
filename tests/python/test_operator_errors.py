"""Bad attributes and shapes get a message that names the cause, and never a crash."""

import contextlib

import numpy as np
import onnx
import pumice
import pytest
from random_nodes import MAKERS, Dice, integers
from single_node import Node, Weight


def zeros(*shape):
    return np.zeros(shape, np.float32)


def pairs(tokens, **attributes):
    pool = {"ngram_counts": [0, 0], "pool_int64s": [1, 2]}
    lengths = {"min_gram_length": 2, "max_gram_length": 2}
    return Node("TfIdfVectorizer", [tokens], mode="TF", **pool, **lengths, **attributes)


IMAGE, WEIGHTS, MATRIX = zeros(1, 4, 5, 5), zeros(6, 4, 3, 3), zeros(2, 3)

REFUSALS = {
    "takes 1 input, got 2": Node("HardSigmoid", [MATRIX, MATRIX]),
    "takes at least 2 inputs, got 1": Node("Conv", [IMAGE]),
    "input 1 is required": Node("Sum", [MATRIX, None, MATRIX]),
    "gives 1 output, not 2": Node("Relu", [MATRIX], 2),
    "attribute axis is required": Node("Concat", [MATRIX]),
    "attribute alpha must be a float, not an integer": Node("Elu", [MATRIX], alpha=1),
    'mode must be one of constant|reflect|edge|wrap, not "mirror"': Node(
        "Pad", [MATRIX, integers([0] * 4)], mode="mirror"
    ),
    "element type 8 in attribute to is not supported": Node("Cast", [MATRIX], to=8),
    "axis 2 is out of range for rank 2": Node("Softmax", [MATRIX], axis=2),
    "axis 0 is listed twice": Node("Transpose", [MATRIX], perm=[0, 0]),
    "shapes [2, 3] and [2] do not broadcast": Node("Add", [MATRIX, zeros(2)]),
    "needs operands of one type, got float32 and int64": Node("Mul", [MATRIX, integers(1)]),
    "exp is not defined for int64": Node("Exp", [np.int64(1)]),
    "cannot reshape [2, 3] to [4, -1]": Node("Reshape", [MATRIX, integers([4, -1])]),
    "cannot squeeze axis 1 of shape [2, 3]": Node("Squeeze", [MATRIX, integers([1])]),
    "needs more than 12 axes": Node("Unsqueeze", [MATRIX, integers(range(11))]),
    "shape [4294967296, 1, 1] is too large": Node("Expand", [MATRIX, integers([2**32, 1, 1])]),
    "cannot concatenate shapes [2, 3] and [3, 2] along axis 0": Node(
        "Concat", [MATRIX, MATRIX.T], axis=0
    ),
    "the parts do not add up to the 2 elements": Node("Split", [MATRIX, integers([1, 2])], 2),
    "the step of axis 0 is 0": Node("Slice", [MATRIX, *map(integers, ([0], [1], [0], [0]))]),
    "pads must have 4 elements, not 2": Node("Pad", [MATRIX, integers([1, 1])]),
    "index 2 is out of range for 2 elements": Node("Gather", [MATRIX, integers(2)]),
    "indices must be integers, not float32": Node("Gather", [MATRIX, zeros(1)]),
    "updates must have shape [1, 3], not [1, 2]": Node(
        "ScatterND", [MATRIX, integers([[0]]), zeros(1, 2)]
    ),
    "indices of shape [1, 1] do not fit shape [2, 3] with batch_dims 1": Node(
        "GatherND", [MATRIX, integers([[0]])], batch_dims=1
    ),
    "it makes 2147483647 parts; the limit is": Node("SplitToSequence", [zeros(2**31 - 1, 0)]),
    "ngram_indexes holds -1": pairs(np.int64([1, 2]), ngram_indexes=[-1]),
    "max_skip_count must be below": pairs(
        np.zeros((0, 2**31 - 1), np.int64), ngram_indexes=[0], max_skip_count=2**62
    ),
    "the colours may have up to 65536 channels": Node(
        "DrawSplats",
        [zeros(1, 1, 3), zeros(1, 1, 3), zeros(1), zeros(1, 65537)],
        domain="pumice",
        width=1,
        height=1,
    ),
    "k is 4, but axis 1 has 3 elements": Node("TopK", [MATRIX, integers([4])], 2),
    "cannot multiply matrices of shapes [2, 3] and [2, 3]": Node("MatMul", [MATRIX, MATRIX]),
    "group 3 does not divide the 4 input channels": Node("Conv", [IMAGE, WEIGHTS], group=3),
    "an input of shape [1, 4, 5, 5] needs [6, 2, 3, 3]": Node("Conv", [IMAGE, WEIGHTS], group=2),
    "the bias must have shape [6], not [4]": Node("Conv", [IMAGE, WEIGHTS, zeros(4)]),
    "strides must be from 1 to 2147483647, not 0": Node("Conv", [IMAGE, WEIGHTS], strides=[1, 0]),
    "a window of 7 exceeds the padded size 5 of axis 2": Node(
        "MaxPool", [IMAGE], kernel_shape=[7, 1]
    ),
    "needs either scales or sizes": Node("Resize", [IMAGE]),
    "each scale must be positive": Node("Resize", [MATRIX, None, Weight(np.float32([1, np.nan]))]),
    "delta is 0": Node("Range", [integers(0), integers(1), integers(0)]),
    "attribute perm must be a list of integers, not a string": Node(
        "Transpose", [MATRIX], perm="ab"
    ),
    "3 elements do not split evenly in 2": Node("Split", [MATRIX], 2, version=13, axis=1),
    "num_outputs differs from the 2 outputs": Node("Split", [MATRIX], 2, num_outputs=3),
    "the square of blocksize 3 does not divide": Node("DepthToSpace", [IMAGE], blocksize=3),
    "blocksize 2 does not divide the height": Node("SpaceToDepth", [IMAGE], blocksize=2),
    "num_groups 3 does not divide": Node(
        "GroupNormalization", [IMAGE, zeros(4), zeros(4)], num_groups=3
    ),
    "the pads exceed the 7 outputs": Node(
        "ConvTranspose", [IMAGE, zeros(4, 1, 3, 3)], pads=[4] * 4
    ),
    "the range has too many elements": Node("Range", [*map(integers, (0, 2**40, 1))]),
    "float32 and int8 differ in width": Node("BitCast", [MATRIX], version=26, to=3),
    "only numeric constants": Node("Constant", [], value_string="text"),
    "past_key and past_value go together": Node(
        "Attention", [IMAGE] * 3 + [None, IMAGE], version=23
    ),
    "qk_matmul_output_mode is 4": Node(
        "Attention", [IMAGE] * 3, version=23, qk_matmul_output_mode=4
    ),
    "are not whole blocks of 32": Node(
        "DequantizePacked", [np.zeros(18, np.uint8)], version=29, format="gguf:q4_0", shape=[31]
    ),
    "a group of 8 codes does not fit 63 bits": Node(
        "Pack", [np.zeros(8, np.uint8)], version=29, radix=256, group_size=8
    ),
    "input 0 must be a sequence": Node("SequenceLength", [MATRIX]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_the_message_names_the_node_and_the_cause(message):
    node = REFUSALS[message]
    with pytest.raises(pumice.Error) as raised:
        node.run()
    assert message in str(raised.value)
    assert f"({node.op_type})" in str(raised.value)


# Small, or past the limits: what lies between is valid, and merely takes all the memory.
WRONG_NUMBERS = (-(2**63), -(2**40), -3, -1, 0, 1, 2, 7, 2**40, 2**63 - 1)


def damage_attribute(d, attribute):
    if attribute.type == onnx.AttributeProto.INT:
        attribute.i = d.pick(*WRONG_NUMBERS)
    elif attribute.ints and d.number(0, 3):
        attribute.ints[d.number(0, len(attribute.ints) - 1)] = d.pick(*WRONG_NUMBERS)
    elif attribute.ints:
        attribute.ints.pop()


def damaged_array(d, array):
    if array.dtype == np.int64 and array.size and d.number(0, 1):
        array = array.copy()
        array.flat[d.number(0, array.size - 1)] = d.pick(*WRONG_NUMBERS)
        return array
    if not d.number(0, 3):
        return np.ones(array.shape, d.pick(np.bool_, np.uint8, np.int64, np.float16, np.float64))
    shape = list(array.shape)
    at = d.number(0, len(shape))
    shape[at : at + d.number(0, 1)] = d.pick([], [0], [1], [2], [1] * 8)
    return np.resize(array, shape) if array.size else np.ones(shape, array.dtype)


def damage(d, model, feed):
    """Changes one attribute, weight or input."""
    graph = model.graph
    part = d.pick(*graph.node[0].attribute, *graph.initializer, *graph.input)
    if isinstance(part, onnx.AttributeProto):
        damage_attribute(d, part)
    elif isinstance(part, onnx.TensorProto):
        array = damaged_array(d, onnx.numpy_helper.to_array(part))
        part.CopyFrom(onnx.numpy_helper.from_array(array, part.name))
    else:
        array = feed[part.name] = damaged_array(d, feed[part.name])
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        part.CopyFrom(onnx.helper.make_tensor_value_info(part.name, element, array.shape))


def outcome(model, feed, device):
    with contextlib.suppress(pumice.Error):
        return pumice.InferenceSession(model.SerializeToString(), device=device).run(None, feed)
    return None


@pytest.mark.parametrize("family", MAKERS)
def test_a_damaged_node_runs_or_is_refused(family):
    refused = 0
    for seed in range(40):
        d = Dice(seed)
        node = MAKERS[family](d)
        model = onnx.load_from_string(node.model)
        damage(d, model, node.feed)
        refused += outcome(model, node.feed, "cpu") is None
    assert refused > 0
