"""Changing shapes, sizes that depend on data, the plan cache, and falling back to the CPU."""

import numpy as np
import pumice
import pytest
from harness import agree, assert_close, floats, model, onnxruntime_session
from pumice import diagnostics
from pumice.diagnostics import counters

from bench import large_graphs, planning

LAYER = """g (float[N, 16] x) => (float[N, 16] y) { p = MatMul(x, w) y = Softmax(p) }"""


def op_types(dispatches):
    return [node.op_type for dispatch in dispatches for node in dispatch.nodes]


def test_an_input_that_the_planner_reads_keys_the_plan(device):
    text = """g (float[12] x, int64[2] shape) => (float[A, B] y) {
        r = Reshape(x, shape)
        y = Transpose(r)
    }"""
    own = pumice.Device(device)
    feeds = [{"x": floats(12, seed=seed), "shape": [n, -1]} for seed in (0, 1) for n in (2, 3, 4)]
    agree(model(text), own, *feeds)
    assert counters(own).plans_made == 3


SELECT_ROWS = """g (float[90, 16] x) => (float[K, 16] y, float[90, 16] z) {
    p = MatMul(x, w)
    t = Tanh(p)
    top = ReduceMax<keepdims = 0>(t, one)
    keep = Greater(top, limit)
    found = NonZero(keep)
    rows = Squeeze(found, zero)
    y = Gather(t, rows)
    z = Sigmoid(t)
}"""


def select_rows():
    return model(SELECT_ROWS, w=floats(16, 16) / 8, one=[1], zero=[0], limit=np.float32(0.7))


def test_sizes_that_depend_on_data(device):
    feeds = [{"x": floats(90, 16, seed=seed) * scale} for seed in (0, 1) for scale in (1, 0, 50)]
    agree(select_rows(), device, *feeds)


def test_no_work_is_done_twice_across_segments(device):
    session = pumice.InferenceSession(select_rows(), device=device)
    dispatches = diagnostics.profile(session, {"x": floats(90, 16)})
    assert op_types(dispatches).count("MatMul") == op_types(dispatches).count("Tanh") == 1
    on_host = [dispatch for dispatch in dispatches if dispatch.kind == "host"]
    assert [dispatch.nodes for dispatch in on_host] == [[("found", "NonZero")]]
    assert [d for d in dispatches if d.fallback_reason] == ([] if device == "cpu" else on_host)
    assert [d.stage for d in dispatches] == sorted(d.stage for d in dispatches)


def test_a_repeated_run_allocates_nothing_between_segments(device):
    own = pumice.Device(device)
    session = pumice.InferenceSession(select_rows(), device=own)
    feeds = [{"x": floats(90, 16, seed=seed)} for seed in range(3)]
    for feed in feeds:
        session.run(None, feed)
    before = counters(own)
    for feed in feeds:
        session.run(None, feed)
    assert counters(own) == before


def test_the_cache_is_bounded_but_keeps_what_was_prepared():
    own = pumice.Device("cpu")
    session = pumice.InferenceSession(model(LAYER, w=floats(16, 16)), device=own)
    session.prepare({"x": floats(1000, 16)})

    def bytes_after(lengths):
        for length in lengths:
            session.run(None, {"x": floats(length, 16)})
        return counters(own).host_bytes

    full = bytes_after(range(900, 700, -1))
    assert bytes_after(range(700, 300, -1)) <= full * 1.02
    before = counters(own).plans_made
    bytes_after([1000, 301, 400])
    assert counters(own).plans_made == before
    bytes_after([900])
    assert counters(own).plans_made == before + 1


def test_preparing_shapes_that_have_run_replaces_their_plan_once(device):
    own, feed = pumice.Device(device), {"x": floats(5, 16)}
    data = model(LAYER, w=floats(16, 16))
    session = agree(data, own, feed)
    for _ in range(2):
        session.prepare(feed)
        assert_close(session.run(None, feed), onnxruntime_session(data).run(None, feed))
        assert counters(own).plans_made == 2


def test_new_lengths_stop_compiling_shaders(vulkan):
    own = pumice.Device(vulkan, cache="")
    data = model(LAYER, w=floats(16, 16))
    session = agree(data, own, *({"x": floats(n, 16)} for n in (40, 41)))
    before = counters(own).shaders_compiled
    assert before > 0
    for length in range(42, 60):
        session.run(None, {"x": floats(length, 16)})
    assert counters(own).shaders_compiled == before


def test_a_long_recurrence_of_fixed_shape_shares_its_shaders(vulkan):
    text = """g (float[4] h, float[600, 4] x) => (float[4] last, float[600, 4] states) {
        last, states = Scan(h, x) <
            num_scan_inputs = 1,
            body = step (float[4] s, float[4] p) => (float[4] t, float[4] u) {
                t = Max(s, p)
                u = Identity(t)
            }
        >
    }"""
    own = pumice.Device(vulkan, cache="")
    agree(model(text), own, {"h": floats(4), "x": floats(600, 4)})
    assert counters(own).pipelines_created < 30


def test_a_failed_run_leaves_the_session_usable(device):
    text = "g (float[12] x, int64[2] shape) => (float[A, B] y) { [fold] y = Reshape(x, shape) }"
    session = pumice.InferenceSession(model(text), device=device)
    for _ in range(2):
        with pytest.raises(pumice.Error, match=r'^node 0 "fold" \(Reshape\): '):
            session.run(None, {"x": floats(12), "shape": [5, 5]})
        got = session.run(None, {"x": floats(12), "shape": [3, 4]})
        assert_close(got, [floats(12).reshape(3, 4)])


def test_outputs_may_be_inputs_weights_repeats_or_empty(device):
    text = """g (float[N] x) => (float[N] a, float[N] b, float[N] c, float[3] d, float[5000] e,
                                int64[1] f) {
        a = Identity(x) b = Neg(x) c = Identity(b) d = Identity(v) e = Neg(w) f = Shape(x)
    }"""
    data = model(text, v=floats(3), w=floats(5000))
    agree(data, device, {"x": floats(100)}, {"x": floats(0)}, {"x": floats(1)})


def test_a_growing_cache_stays_on_the_device(device):
    text = """g (float[N, 8] past, float[1, 8] x, float[70] same)
            => (float[M, 8] present, float[8] y, float[70] again) {
        present = Concat<axis = 0>(past, x)
        y = ReduceSum<keepdims = 0>(present, zero)
        again = Identity(same)
    }"""
    session = pumice.InferenceSession(model(text, zero=[0]), device=device)
    rows = floats(20, 8)
    past, present = pumice.Tensor(device, rows[:0]), pumice.Tensor(device)
    same, again = pumice.Tensor(device, floats(70)), pumice.Tensor(device)
    for step in range(len(rows)):
        feed = {"past": past, "x": rows[step : step + 1], "same": same}
        [y] = session.run(["y"], feed, into={"present": present, "again": again})
        assert_close([y], [rows[: step + 1].sum(axis=0)])
        past, present, same, again = present, past, again, same
    assert_close([past.numpy(), same.numpy()], [rows, floats(70)], tolerance=0)


def test_the_planner_can_read_a_tensor_on_the_device(device):
    text = "g (float[12] x, int64[2] shape) => (float[A, B] y) { y = Reshape(x, shape) }"
    session = pumice.InferenceSession(model(text), device=device)
    for shape in ([3, 4], [2, 6], [3, 4]):
        feed = {"x": pumice.Tensor(device, floats(12)), "shape": pumice.Tensor(device, shape)}
        assert_close(session.run(None, feed), [floats(12).reshape(shape)])


def test_random_values_are_new_in_each_run_and_iteration(device):
    text = """g (int64 n) => (float[N, 4] draws) {
        draws = Loop(n, "") <
            body = step (int64 i, bool c) => (bool d, float[4] r) {
                d = Identity(c)
                r = RandomUniform<shape = [4]>()
            }
        >
    }"""
    session = pumice.InferenceSession(model(text), device=device)
    rows = np.concatenate([session.run(None, {"n": n})[0] for n in (3, 3, 1400)])
    assert len(np.unique(rows, axis=0)) == len(rows)
    assert diagnostics.check(session, {"n": 3}).finding is None


DOUBLES = """g (float[9, 16] x) => (float[9, 16] y, double[9, 16] s, float[K, L] z) {
    [first] a = MatMul(x, w)
    wide = Cast<to = 11>(a)
    [exact] s = MatMul(wide, v)
    b = Cast<to = 1>(s)
    c = Add(b, a)
    [last] y = MatMul(c, w)
    t = Transpose(b)
    keep = Greater(y, a)
    found = NonZero(keep)
    count = Cast<to = 1>(found)
    total = ReduceSum(t)
    z = Mul(count, total)
}"""


def doubles():
    return model(DOUBLES, w=floats(16, 16), v=floats(16, 16).astype(np.float64))


def test_only_what_the_gpu_refuses_runs_on_the_cpu(vulkan):
    feeds = [{"x": floats(9, 16, seed=seed)} for seed in range(3)]
    session = agree(doubles(), vulkan, *feeds)
    places = {
        node.name: dispatch
        for dispatch in diagnostics.profile(session, feeds[0])
        for node in dispatch.nodes
    }
    assert places["exact"].device == "cpu"
    assert places["exact"].fallback_reason
    for name in ("first", "last"):
        assert places[name].device.startswith("vulkan:")
        assert places[name].fallback_reason is None


def test_the_cpu_can_fill_a_tensor_on_the_device(vulkan):
    session = pumice.InferenceSession(doubles(), device=vulkan)
    feed = {"x": floats(9, 16)}
    [tensor] = session.run(["s"], feed, into={"s": pumice.Tensor(vulkan)})
    assert_close([tensor.numpy()], session.run(["s"], feed), tolerance=0)


def test_auto_keeps_a_small_model_on_the_cpu_and_never_picks_a_software_driver():
    real_gpu = pumice.get_device() == "GPU"
    for size, on_gpu in ((16, False), (512, real_gpu)):
        text = "g (float[N, N] x) => (float[N, N] y) { y = MatMul(x, x) }"
        session = agree(model(text), "auto", {"x": floats(size, size)})
        assert (session.device_info.id != "cpu") == on_gpu


def test_a_long_chain_needs_no_deep_recursion():
    count = 20_000
    nodes = " ".join(f"v{i + 1} = Add(v{i}, one)" for i in range(count))
    text = f"g (int32[2] v0) => (int32[2] v{count}) {{ {nodes} }}"
    session = pumice.InferenceSession(model(text, one=np.int32(1)), device="cpu")
    assert session.run(None, {"v0": [0, 5]})[0].tolist() == [count, count + 5]


@pytest.mark.slow
def test_two_hundred_lengths_of_a_transformer_level_off(device):
    history = planning.sweep(device, "fp32")
    assert history[-1].shaders_compiled - history[planning.WARM_UP - 1].shaders_compiled <= 8
    assert history[-1].host_bytes <= history[149].host_bytes * 1.02
    assert history[-1].device_bytes <= history[149].device_bytes * 1.02


def test_the_plans_for_all_lengths_share_a_table_of_positions(vulkan):
    text = """g (float[1, N, 2048] x) => (float[1, N, 2048] y) {
        length = Shape<start = 1, end = 2>(x)
        places = Slice(counting, zero, length, one)
        rows = Gather(table, places)
        y = Add(x, rows)
    }"""
    data = model(text, table=floats(64, 2048), counting=[np.arange(64)], zero=[0], one=[1])
    own = pumice.Device(vulkan)
    session = agree(data, own, {"x": floats(1, 64, 2048)}, {"x": floats(1, 63, 2048)})
    before = counters(own).device_bytes
    for length in range(30, 63):
        assert_close(
            session.run(None, {"x": np.zeros((1, length, 2048), np.float32)}),
            [floats(64, 2048)[None, :length]],
        )
    assert counters(own).device_bytes == before


@pytest.mark.slow
def test_more_kernels_than_a_software_driver_survives_are_refused(vulkan):
    own = pumice.Device(vulkan)
    try:
        large_graphs.measure(large_graphs.mirrored, 140_000, own)
    except pumice.Error as error:
        refusal = str(error)
    else:
        pytest.skip("a real GPU takes them")
    assert "a software driver takes 60000" in refusal
