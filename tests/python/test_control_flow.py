"""Branches, loops, functions and sequences inside graphs."""

import numpy as np
import pumice
import pytest
from harness import agree, assert_close, floats, model
from pumice import diagnostics


@pytest.fixture
def target(device):
    return pumice.device.as_device(device)


def plans_made(device):
    return diagnostics.counters(device).plans_made


BRANCHES = """g (float[N, 100] x) => (float[A, B] y) {
    e = Exp(x)
    total = ReduceSum<keepdims = 0>(x)
    zero = Constant<value_float = 0.0>()
    positive = Greater(total, zero)
    y = If(positive) <
        then_branch = yes () => (float[A, B] a) { a = Add(e, x) },
        else_branch = no () => (float[A, B] b) { t = Transpose(e) b = MatMul(t, x) }
    >
}"""


def test_a_computed_condition_picks_the_branch(target):
    x = np.abs(floats(3, 100))
    before = plans_made(target)
    agree(model(BRANCHES), target, {"x": x}, {"x": -x}, {"x": x / 2}, {"x": -x / 2})
    assert plans_made(target) - before == 2


def test_nested_branches_capture_from_every_level(device):
    text = """g (bool p, bool q, float[4] x) => (float[4] y, float[4] z) {
        n = Neg(x)
        y, z = If(p) <
            then_branch = outer () => (float[4] a, float[4] b) {
                m = Mul(n, w)
                a = If(q) <
                    then_branch = i () => (float[4] c) { c = Add(m, x) },
                    else_branch = j () => (float[4] d) { d = Sub(w, n) }
                >
                b = Identity(m)
            },
            else_branch = other () => (float[4] e, float[4] f) { e = Identity(x) f = Identity(w) }
        >
    }"""
    feeds = [{"p": p, "q": q, "x": floats(4)} for p in (True, False) for q in (True, False)]
    agree(model(text, w=floats(4, seed=1)), device, *feeds)


def test_a_branch_that_is_not_taken_may_not_fit_the_shapes(device):
    text = """g (bool p, float[N] x) => (float[A] y) {
        y = If(p) <
            then_branch = yes () => (float[A] a) { a = Add(x, w) },
            else_branch = no () => (float[A] b) { b = Neg(x) }
        >
    }"""
    session = agree(model(text, w=floats(3)), device, {"p": False, "x": floats(5)})
    with pytest.raises(pumice.Error, match=r"^node 0 \(If\): node 0 \(Add\): .*\[5\].*\[3\]"):
        session.run(None, {"p": True, "x": floats(5)})


COUNTED = """g (int64 n, bool go, float[2, 80] x) => (float[2, 80] y, float[N, 2] sums) {
    y, sums = Loop(n, go, x) <
        body = step (int64 i, bool c, float[2, 80] v) => (bool d, float[2, 80] u, float[2] s) {
            d = Identity(c)
            f = Cast<to = 1>(i)
            p = MatMul(v, w)
            q = Add(p, x)
            u = Tanh(q)
            m = ReduceMax<keepdims = 0>(u, axes)
            s = Add(m, f)
        }
    >
}"""


def counted_loop():
    return model(COUNTED, w=floats(80, 80) / 40, axes=[1])


def test_a_known_trip_count_is_written_out(target):
    before = plans_made(target)
    agree(counted_loop(), target, {"n": 3, "go": True, "x": floats(2, 80)})
    assert plans_made(target) - before == 1


def test_a_long_loop_plans_its_body_once_or_twice(target):
    before = plans_made(target)
    agree(counted_loop(), target, {"n": 600, "go": True, "x": floats(2, 80)})
    assert plans_made(target) - before <= 3


@pytest.mark.parametrize(("n", "go"), [(0, True), (-1, True), (5, False)])
def test_a_loop_that_never_runs(device, n, go):
    agree(counted_loop(), device, {"n": n, "go": go, "x": floats(2, 80)})


UNTIL = """g (float[N] x, float limit) => (float[M] y, int64[K] numbers) {
    go = Constant<value = bool {1}>()
    y, numbers = Loop("", go, x) <
        body = step (int64 i, bool c, float[M] v) => (bool d, float[L] u, int64 s) {
            u = STEP
            total = ReduceSum<keepdims = 0>(u)
            d = Less(total, limit)
            s = Identity(i)
        }
    >
}"""


@pytest.mark.parametrize("step", ["Add(v, x)", "Concat<axis = 0>(v, x)"])
def test_a_loop_that_ends_by_its_data(device, step):
    feeds = [{"x": np.ones(70, np.float32), "limit": np.float32(70 * n)} for n in (5, 1, 3, 9)]
    agree(model(UNTIL.replace("STEP", step)), device, *feeds)


def test_a_loop_with_more_shapes_than_the_cache_holds():
    text = UNTIL.replace("STEP", "Concat<axis = 0>(v, x)")
    agree(model(text), "cpu", {"x": np.ones(1, np.float32), "limit": np.float32(400)})


def test_loops_within_loops_swap_what_they_carry(device):
    text = """g (float[70] x, float[70] y, float limit) => (float[70] p, float[70] q) {
        go = Constant<value = bool {1}>()
        p, q = Loop(six, go, x, y) <
            body = outer (int64 i, bool c, float[70] a, float[70] b)
                    => (bool d, float[70] b2, float[70] a2) {
                a2 = Loop(six, c, a) <
                    body = inner (int64 j, bool e, float[70] v) => (bool f, float[70] u) {
                        u = Add(v, b)
                        top = ReduceMax<keepdims = 0>(u)
                        f = Less(top, limit)
                    }
                >
                b2 = Identity(b)
                low = ReduceMin<keepdims = 0>(a2)
                d = Less(low, limit)
            }
        >
    }"""
    x, y = np.abs(floats(70)), np.abs(floats(70, seed=1))
    feeds = [{"x": x, "y": y, "limit": np.float32(limit)} for limit in (8, 100, 1e9)]
    agree(model(text, six=6), device, *feeds)


def test_a_loop_builds_a_sequence(device):
    text = """g (float[3] x, float limit) => (float[N] y, int64 length) {
        go = Constant<value = bool {1}>()
        none = SequenceEmpty<dtype = 1>()
        parts, last = Loop("", go, none, x) <
            body = step (int64 i, bool c, seq(float[3]) s, float[3] v)
                    => (bool d, seq(float[3]) t, float[3] u) {
                t = SequenceInsert(s, v)
                u = Add(v, v)
                top = ReduceMax<keepdims = 0>(u)
                d = Less(top, limit)
            }
        >
        y = ConcatFromSequence<axis = 0>(parts)
        length = SequenceLength(parts)
    }"""
    feeds = [{"x": np.float32([1, 2, 3]), "limit": np.float32(limit)} for limit in (40, 1, 200)]
    agree(model(text), device, *feeds)


def test_a_scan_output_may_not_change_its_shape():
    text = UNTIL.replace("STEP", "Concat<axis = 0>(v, x)").replace("Identity(i)", "Identity(u)")
    session = pumice.InferenceSession(model(text), device="cpu")
    with pytest.raises(pumice.InvalidModelError, match=r"iteration 2: a scan output changes"):
        session.run(None, {"x": [1], "limit": 9})


@pytest.mark.parametrize("length", [1, 5, 1500])
def test_scan_along_any_axis_in_either_direction(device, length):
    text = """g (float[3] h, float[3, T] x, float[T, 3] y)
            => (float[3] last, float[3, T] a, float[T, 3] b) {
        last, a, b = Scan(h, x, y) <
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [1, 0], scan_output_directions = [1, 0],
            body = step (float[3] s, float[3] p, float[3] q)
                    => (float[3] t, float[3] u, float[3] v) {
                t = Max(s, p)
                u = Add(t, q)
                v = Mul(s, w)
            }
        >
    }"""
    feed = {"h": floats(3), "x": floats(3, length), "y": floats(length, 3, seed=1)}
    agree(model(text, w=floats(3, seed=2)), device, feed)


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("scan_input_axes = [1]", "scan_input_axes has no entry 1"),
        ("scan_input_directions = [0, 2]", "scan_input_directions must be 0 or 1, not 2"),
        ("scan_output_directions = [-1]", "scan_output_directions must be 0 or 1, not -1"),
    ],
)
def test_scan_refuses_lists_that_do_not_fit(attribute, message):
    text = f"""g (float[3, 3] x) => (float[3, 3] y) {{
        y = Scan(x, x) <
            num_scan_inputs = 2, {attribute},
            body = step (float[3] p, float[3] q) => (float[3] t) {{ t = Sub(p, q) }}
        >
    }}"""
    with pytest.raises(pumice.InvalidModelError, match=message):
        pumice.InferenceSession(model(text), device="cpu").run(None, {"x": floats(3, 3)})


def branches(output):
    return f"<then_branch = a () => ({output}) {{}}, else_branch = b () => ({output}) {{}}>"


EACH = "body = each (float[3] p, float[3] q) => (float[3] p) {}"
STEP = "body = step (int64 i, bool c, float[3] v) => (bool c, float[3] v) {}"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"y = If(x) {branches('float x')}", r"must be one bool, not float32 \[3\]"),
        (f"y = If(yes, yes) {branches('float x')}", "takes 1 input, got 2"),
        (f"y, z = If(yes) {branches('float x')}", "needs 0 inputs and 2 outputs, but has 0 and 1"),
        (f"y = SequenceMap(x, x) <{EACH}>", "the first input must be a sequence"),
        (
            f"s = SplitToSequence(x) t = SplitToSequence(w) y = SequenceMap(s, t) <{EACH}>",
            "input 1 has 2 tensors, but the first has 3",
        ),
        (f'y = Loop("", yes, x, x) <{STEP}>', "carries 2 values, but has only 1 outputs"),
        (f"y = Scan(x, w) <num_scan_inputs = 2, {EACH}>", "has length 2, but the first has 3"),
        (f"y = Scan(x) <num_scan_inputs = 2, {EACH}>", "has too few inputs to scan 2"),
    ],
)
def test_control_flow_that_breaks_the_rules_is_refused(nodes, message):
    data = model(f"g (float[3] x) => (float y) {{ {nodes} }}", yes=True, w=floats(2))
    with pytest.raises(pumice.InvalidModelError, match=message):
        pumice.InferenceSession(data, device="cpu").run(None, {"x": floats(3)})


def test_the_body_of_a_long_loop_takes_weights_and_computed_constants(device):
    text = """g (float[5000] x) => (float[5000] y) {
        folded = Neg(w)
        y = Loop(many, "", x) <
            body = step (int64 i, bool c, float[5000] v) => (bool d, float[5000] u) {
                d = Less(i, two)
                t = Add(v, w)
                u = Mul(t, folded)
            }
        >
    }"""
    agree(model(text, w=floats(5000, seed=1), many=9000, two=2), device, {"x": floats(5000)})


def test_scan_of_opset_8_has_a_batch(device):
    text = """g (float[2, 3] h, float[2, 4, 3] x) => (float[2, 3] last, float[2, 4, 3] sums) {
        last, sums = Scan("", h, x) <
            num_scan_inputs = 1,
            body = step (float[3] s, float[3] p) => (float[3] t, float[3] u) {
                t = Add(s, p)
                u = Identity(t)
            }
        >
    }"""
    agree(model(text, opset=8), device, {"h": floats(2, 3), "x": floats(2, 4, 3)})


def test_sequence_map_repeats_a_tensor_for_each_item(device):
    text = """g (float[2] a, float[5] b, float[1] k) => (float[7] y) {
        s = SequenceConstruct(a, b)
        t = SequenceMap(s, k) <
            body = each (float[N] item, float[1] factor) => (float[N] out) {
                out = Mul(item, factor)
            }
        >
        y = ConcatFromSequence<axis = 0>(t)
    }"""
    agree(model(text), device, {"a": floats(2), "b": floats(5), "k": floats(1)})


def test_an_optional_comes_out_of_a_branch(device):
    text = """g (bool p, float[2] x) => (bool present) {
        maybe = If(p) <
            then_branch = yes () => (optional(float[2]) a) { a = Optional(x) },
            else_branch = no () => (optional(float[2]) b) { b = Optional<type = float[2]>() }
        >
        present = OptionalHasElement(maybe)
    }"""
    agree(model(text), device, {"p": True, "x": floats(2)}, {"p": False, "x": floats(2)})


FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def test_functions_pass_attributes_down_and_have_defaults(device):
    text = f"""g (float[6] x) => (float[6] y, float[6] z, float[6] w) {{
        y = local.Twice<slope = 0.5>(x)
        z = local.Twice(x)
        w = local.Leak(x)
    }}
    {FUNCTION} Twice <slope: float = 0.25> (a) => (c) {{
        b = local.Leak<amount: float = @slope>(a)
        c = local.Leak<amount: float = @slope>(b)
    }}
    {FUNCTION} Leak <amount> (a) => (b) {{ b = LeakyRelu<alpha: float = @amount>(a) }}"""
    x = floats(6)
    got = pumice.InferenceSession(model(text), device=device).run(None, {"x": x})
    assert_close(got, [np.where(x < 0, x * np.float32(k), x) for k in (0.5**2, 0.25**2, 0.01)])


def test_a_functions_attribute_reaches_a_loop_that_repeats_at_run_time(device):
    text = f"""g (float[1] x) => (float[1] y) {{ y = local.Sink<rate = 2.0>(x) }}
    {FUNCTION} Sink <rate> (a) => (b) {{
        go = Constant<value = bool {{1}}>()
        floor = Constant<value_float = -100.0>()
        b = Loop("", go, a) <
            body = step (int64 i, bool c, float[1] v) => (bool[1] d, float[1] u) {{
                u = LeakyRelu<alpha: float = @rate>(v)
                d = Greater(u, floor)
            }}
        >
    }}"""
    session = pumice.InferenceSession(model(text), device=device)
    assert [session.run(None, {"x": [x]})[0][0] for x in (-1, -3)] == [-128, -192]


def test_functions_may_not_nest_without_limit():
    functions = [f"{FUNCTION} F{i} (a) => (b) {{ b = local.F{i + 1}(a) }}" for i in range(70)]
    text = f"""g (float[1] x) => (float[1] y) {{ y = local.F0(x) }} {" ".join(functions)}
    {FUNCTION} F70 (a) => (b) {{ b = Neg(a) }}"""
    with pytest.raises(pumice.LimitExceededError, match="past the limit"):
        pumice.InferenceSession(model(text), device="cpu").run(None, {"x": [1]})


@pytest.mark.slow
def test_a_graph_counts_against_the_limit_even_if_none_of_its_nodes_is_needed():
    idle = " ".join(f"d{i} = Neg(item)" for i in range(10_000))
    text = f"""g (float[10000] x) => (int64 y) {{
        s = SplitToSequence(x)
        t = SequenceMap(s) <body = each (float[1] item) => (float[1] item) {{ {idle} }}>
        y = SequenceLength(t)
    }}"""
    session = pumice.InferenceSession(model(text), device="cpu")
    with pytest.raises(pumice.LimitExceededError, match="expands to more than"):
        session.run(None, {"x": floats(10_000)})


def test_all_missing_operators_are_listed_at_once():
    text = f"""g (bool p, float[1] x) => (float[1] y) {{
        a = Sparkle(x)
        b = Sparkle(a)
        c = local.Inner(b)
        y = If(p) <
            then_branch = yes () => (float[1] d) {{ d = local.Glow(c) }},
            else_branch = no () => (float[1] e) {{ e = Neg(c) }}
        >
    }}
    {FUNCTION} Inner (a) => (b) {{ b = Shimmer(a) }}
    {FUNCTION} Unused (a) => (b) {{ b = Fade(a) }}"""
    with pytest.raises(pumice.UnsupportedError) as raised:
        pumice.InferenceSession(model(text), device="cpu")
    assert str(raised.value) == "unsupported operators: Sparkle, Shimmer, local.Glow"


def test_the_reference_follows_control_flow_too():
    agree(model(BRANCHES), diagnostics.reference(), {"x": floats(3, 100)}, {"x": -floats(3, 100)})
    feed = {"x": np.ones(3, np.float32), "limit": np.float32(20)}
    agree(model(UNTIL.replace("STEP", "Add(v, x)")), diagnostics.reference(), feed)
