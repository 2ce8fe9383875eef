"""The standard operators beyond ONNX's own cases: against ONNX Runtime, and NumPy in double."""

import functools
import resource

import numpy as np
import onnx.parser
import pumice
import pytest
from harness import agree, assert_close, model
from random_nodes import MAKERS, Dice, integers, ngrams
from single_node import Draw, Node, Weight, cases, slow_on_vulkan

draw = Draw()


@slow_on_vulkan
@pytest.mark.parametrize("family", MAKERS)
def test_random_nodes_match_onnx_runtime(device, family):
    if family == "reduce":  # 1.30 gives an empty reduction the wrong shape
        pytest.importorskip("onnxruntime", minversion="1.32")
    for seed in range(25):
        print("seed", seed)
        MAKERS[family](Dice(seed)).check(device)


@slow_on_vulkan
def test_random_ngrams_match_onnx_runtime(device):
    for seed in range(25):
        ngrams(Dice(seed)).check(device)


def test_the_angle_of_the_origin_is_zero(device):
    data = model("g (float[5] y, float[5] x) => (float[5] z) { q = Div(y, x) z = Atan(q) }")
    y, x = np.float32([[0, 0, 1, -3, 0], [0, 2, 0, 4, np.nan]])
    got = pumice.InferenceSession(data, device=device).run(None, {"y": y, "x": x})
    assert_close(got, [np.arctan2(y, x)])


MAGNITUDES = np.float32(10.0 ** np.linspace(-12, 12, 97))
EVERYWHERE = np.concatenate([-MAGNITUDES, [0], MAGNITUDES], dtype=np.float32)
FRACTIONS = np.concatenate([EVERYWHERE[np.abs(EVERYWHERE) <= 1], [-0.9999, 0.9999]], dtype="f")
FINITE_POWERS = np.concatenate([EVERYWHERE[np.abs(EVERYWHERE) < 80], [-89.2, 89.2]], dtype="f")


@pytest.mark.parametrize(
    ("op_type", "function", "x"),
    [
        ("Asin", np.arcsin, FRACTIONS),
        ("Acos", np.arccos, FRACTIONS),
        ("Atanh", np.arctanh, FRACTIONS),
        ("Log1p", np.log1p, EVERYWHERE[EVERYWHERE >= -1]),
        ("Expm1", np.expm1, FINITE_POWERS[:-1]),
        ("Sinh", np.sinh, FINITE_POWERS),
        ("Cosh", np.cosh, FINITE_POWERS),
        ("Asinh", np.arcsinh, np.append(EVERYWHERE, np.float32([-3e38, 3e38]))),
        ("Acosh", np.arccosh, np.float32([1, 1.5, 10, 1e20, 3e38])),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(0, x)), FINITE_POWERS[:-2]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_functions_keep_their_precision_over_the_whole_range(device, op_type, function, x):
    with np.errstate(divide="ignore"):
        expected = function(np.float64(x))
    (y,) = Node(op_type, [x], version=29).run(device)
    np.testing.assert_allclose(y, expected, rtol=2e-5)


@cases(
    {
        "integer powers": Node("Pow", [np.int64([-1, 0, 3, 7]), np.int64([1001, 64, 30, 2])]),
        "negative bases": Node("Pow", [draw.normal(9), Weight(np.float32(-3))]),
        "a base that is broadcast": Node("Pow", [draw.normal(1), Weight(np.full((1, 1), 2, "f"))]),
        "hot beyond int32": Node(
            "OneHot", [np.int64([2**32, -1]), integers(3), np.float32([0, 1])]
        ),
        "a step beyond the size": Node(
            "Slice", [draw.normal(4), *map(integers, ([-1], [-(2**63)], [0], [-(2**62)]))]
        ),
        "a falling range": Node("Range", [np.int64(2**40), np.int64(2**40 - 7), np.int64(-3)]),
        "a mean whose sum overflows": Node("ReduceMean", [np.int32([2**30] * 4)]),
        "a bound that is left out": Node("Clip", [np.float32([-np.inf, np.inf]), np.float32(0)]),
        "no score threshold": Node(
            "NonMaxSuppression",
            [np.float32([[[0, 0, 1, 1]]]), np.float32([[[-np.inf]]]), np.int64([1])],
        ),
        "an empty product": Node("MatMul", [draw.normal(2, 0), draw.normal(0, 3)]),
        "an empty batch": Node("Conv", [draw.normal(0, 2, 4), draw.normal(3, 2, 3)]),
        "no regions": Node(
            "RoiAlign", [draw.normal(1, 2, 4, 4), draw.normal(0, 4), np.int64([])], version=16
        ),
        "the most axes": Node(
            "ConvTranspose",
            [draw.normal(2, 4, 2, 2, 2), draw.normal(4, 2, 3, 3, 3)],
            group=2,
            strides=[2, 2, 2],
        ),
        "padding nothing": Node("Pad", [draw.normal(0, 2), integers([1, 0, 1, 0]), np.float32(7)]),
        "a scalar's nonzero": Node("NonZero", [np.float32(2)]),
        "a larger unpooling": Node(
            "MaxUnpool",
            [draw.normal(1, 1, 2, 2), np.int64([[[[0, 3], [11, 13]]]]), integers([1, 1, 5, 5])],
            version=11,
            kernel_shape=[2, 2],
            strides=[2, 2],
        ),
        "integer pixels": Node(
            "Resize", [np.int32([[0, 9, -5]]), None, Weight(np.float32([1, 2]))], mode="linear"
        ),
        "float16 weights": Node(
            "Resize", [np.float16([[0, 3, 6]]), None, Weight(np.float32([1, 2]))], mode="linear"
        ),
        "float16 counts": Node(
            "AveragePool", [np.ones((1, 1, 4), "e")], kernel_shape=[3], pads=[1, 1]
        ),
        "an epsilon too small for float16": Node(
            "InstanceNormalization",
            [np.ones((1, 1, 4), "e"), np.float16([1]), np.float16([2])],
            epsilon=1e-12,
        ),
        "a count too large for float16": Node(
            "GlobalAveragePool", [np.ones((1, 1, 300, 300), "e")]
        ),
    }
)
def test_edge_cases_match_onnx_runtime(device, node):
    node.check(device)


IMAGE, GAINS = draw.normal(2, 4, 3, 3), draw.normal(4)
DOUBLED = [1.0, 1.0, 2.0, 2.0]


@slow_on_vulkan
@cases(
    {
        "scales as an attribute": Node("Upsample", [IMAGE], version=7, scales=DOUBLED),
        "TensorFlow's half pixel": Node(
            "Resize",
            [IMAGE, Weight(np.float32([])), Weight(np.float32([1, 1, 0.7, 1.7]))],
            version=11,
            coordinate_transformation_mode="tf_half_pixel_for_nn",
        ),
        "statistics for each element": Node(
            "BatchNormalization", [IMAGE, *draw.scales(4, 4, 3, 3)], version=7, spatial=0
        ),
        "no kind of infinity": Node(
            "IsInf", [np.float32([np.inf, -np.inf])], detect_negative=0, detect_positive=0
        ),
    }
)
def test_rare_attributes_match_onnx_runtime(device, node):
    node.check(device)


def test_an_output_shape_may_list_the_batch_and_channels():
    inputs = [IMAGE, IMAGE.swapaxes(0, 1)]
    expected = Node("ConvTranspose", inputs, output_shape=[4, 4]).reference()
    Node("ConvTranspose", inputs, output_shape=[2, 2, 4, 4]).check("cpu", expected)


def test_group_norm_has_a_scale_for_each_group_before_opset_21():
    scale, bias = GAINS[:2], GAINS[2:]
    newer = Node("GroupNormalization", [IMAGE, scale.repeat(2), bias.repeat(2)], num_groups=2)
    older = Node("GroupNormalization", [IMAGE, scale, bias], version=18, num_groups=2)
    older.check("cpu", newer.reference())


def test_a_product_of_integers_is_scaled_by_a_fraction():
    node = Node("Gemm", [np.int32([[3, 4]]), np.int32([[2], [1]])], alpha=0.5)
    node.check("cpu", [np.int32([[5]])])


def test_unique_puts_nan_last_and_once_as_numpy_does():
    x = np.float32([np.nan, 2, np.nan, -1, 2])
    assert_close(Node("Unique", [x]).run(), [np.unique(x)])


@pytest.mark.parametrize("split", [2, [1, 0, 4]])
def test_a_sequence_is_split_by_a_size_or_by_a_list(split):
    text = """g (float[5] x) => (float[N] y, int64 n) {
        parts = SplitToSequence(x, split)
        y = SequenceAt(parts, last)
        n = SequenceLength(parts)
    }"""
    agree(model(text, split=split, last=-1), "cpu", {"x": draw.normal(5)})


def test_a_region_that_is_nan_leaves_the_others_alone(device):
    x, regions = draw.normal(1, 2, 6, 6), np.float32([[0, 0, 5, 5], [np.nan] * 4])
    (got,) = Node("RoiAlign", [x, regions, np.int64([0, 0])], version=16).run(device)
    alone = Node("RoiAlign", [x, regions[:1], np.int64([0])], version=16)
    assert_close([got[:1]], alone.reference())


def test_a_flat_image_of_integers_stays_flat(device):
    white = np.full((1, 1, 7, 11), 255, np.uint8)
    node = Node("Resize", [white, None, None, integers([1, 1, 23, 31])], mode="linear")
    assert (node.run(device)[0] == 255).all()


def test_outputs_that_are_left_out_need_no_value():
    node = Node("BatchNormalization", [np.float32([[3]]), *np.float32([[2], [1], [1], [4]])])
    model = onnx.load_from_string(node.model)
    model.graph.node[0].output.extend(["", ""])
    node.model = model.SerializeToString()
    node.check("cpu", [np.float32([[3]])])


def test_sequences_are_built_and_taken_apart(device):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        rearrange (float[3, 2] x, int64 at) => (float[3, 2] y, float[2] last, int64 count) {
            rows = SplitToSequence <keepdims = 0> (x)
            moved = SequenceAt (rows, at)
            rest = SequenceErase (rows, at)
            maybe = Optional (rest)
            surely = OptionalGetElement (maybe)
            all = SequenceInsert (surely, moved)
            y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
            none = SequenceEmpty ()
            one = SequenceInsert (none, moved)
            count = SequenceLength (one)
            back = Neg (count)
            last = SequenceAt (rest, back)
        }""")
    session = pumice.InferenceSession(model.SerializeToString(), device=device)
    x = draw.normal(3, 2)
    for at, order in [(0, [1, 2, 0]), (-2, [0, 2, 1])]:
        y, last, count = session.run(None, {"x": x, "at": np.array(at)})
        np.testing.assert_array_equal(y, x[order])
        np.testing.assert_array_equal(last, x[2])
        assert count == 1
    with pytest.raises(pumice.Error, match="position 3 is out of range for a sequence of 3"):
        session.run(None, {"x": x, "at": np.array(3)})


def test_two_appends_to_one_sequence_stay_apart():
    data = model("""g (float[1] x, float[1] y) => (float[3] p, float[3] q, float[2] r) {
        one = SequenceConstruct(x)
        two = SequenceInsert(one, x)
        first = SequenceInsert(two, x)
        second = SequenceInsert(two, y)
        p = ConcatFromSequence<axis = 0>(first)
        q = ConcatFromSequence<axis = 0>(second)
        r = ConcatFromSequence<axis = 0>(two)
    }""")
    agree(data, "cpu", {"x": np.float32([1]), "y": np.float32([2])})


def test_a_chain_of_appends_takes_memory_in_line_with_its_length(command, tmp_path):
    """A copy of the sequence for each would take 1.6 GB."""
    appends = " ".join(f"s{k + 1} = SequenceInsert(s{k}, x)" for k in range(20_000))
    nodes = f"s0 = SequenceEmpty() {appends} y = ConcatFromSequence<axis = 0>(s20000)"
    (path := tmp_path / "m.onnx").write_bytes(model(f"g () => (y) {{ {nodes} }}", x=[1]))
    confine = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (10**9, 10**9))
    done = command("run", path, "--device=cpu", "--threads=1", preexec_fn=confine)
    assert "int64[20000]" in done.stdout


SAMPLES = 40_000
LOGITS = np.log(np.float32([[0.2, 0.5, 0.3]]))


@pytest.mark.parametrize(
    ("node", "mean", "variance"),
    [
        (Node("RandomUniform", [], shape=[SAMPLES], low=2.0, high=5.0), 3.5, 0.75),
        (Node("RandomNormalLike", [draw.normal(SAMPLES)], mean=1.0, scale=2.0), 1, 4),
        (Node("Bernoulli", [np.full(SAMPLES, 0.25, "f")]), 0.25, 0.1875),
        (Node("Multinomial", [LOGITS], sample_size=SAMPLES), 1.1, 0.49),
        (Node("Dropout", [np.ones(SAMPLES, "f"), np.float32(0.75), np.bool_(True)]), 1, 3),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_random_numbers_follow_their_distribution(device, node, mean, variance):
    y = node.run(device)[0].ravel()
    chance = 5 / np.sqrt(SAMPLES)  # five standard errors
    assert y.mean() == pytest.approx(mean, abs=chance * np.sqrt(variance))
    assert y.var() == pytest.approx(variance, rel=2 * chance)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < chance
