"""Plans that are made ahead, when input shapes advance by a constant step."""

import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from pumice.diagnostics import counters

THREADS = 4

# The table's slice is a constant of each plan's own, and there is none past 30 rows.
STEP = """g (float[N, 8] past, float[1, 8] x, bool negate) => (float[M, 8] present, float[M] y) {
    present = Concat<axis = 0>(past, x)
    length = Shape<end = 1>(present)
    places = Slice(table, zero, length)
    [place] placed = Add(present, places)
    turned = If(negate) <
        then_branch = a () => (float[M, 8] r) { r = Neg(placed) },
        else_branch = b () => (float[M, 8] r) { r = Identity(placed) }
    >
    scores = MatMul(turned, w)
    y = Softmax(scores)
}"""


def step_model():
    return model(STEP, table=floats(30, 8), w=floats(8), zero=[0])


def step_feed(length, negate=False):
    return {"past": floats(length, 8), "x": floats(1, 8), "negate": np.array(negate)}


def run_all(device, threads, feeds, **options):
    """The session, the outputs for each feed, and how many plans each run made."""
    own = pumice.Device(device, threads=threads)
    session = pumice.InferenceSession(step_model(), device=own, **options)
    outputs, totals = [], [0]
    for feed in feeds:
        outputs.append(session.run(None, feed))
        totals.append(counters(own).plans_made)
    return session, outputs, np.diff(totals).tolist()


@pytest.mark.parametrize("storage", ["buffer", "image"])
def test_plans_made_ahead_give_the_same_bits(vulkan, storage):
    feeds = [step_feed(length) for length in range(5, 15)] * 2
    _, alone, made = run_all(vulkan, 1, feeds, storage=storage)
    assert made == [1] * 10 + [0] * 10
    _, ahead, made = run_all(vulkan, THREADS, feeds, storage=storage)
    assert made == [1, 1, 4, 0, 0, 0, 8, 0, 0, 0] + [0] * 10
    peer = onnxruntime_session(step_model())
    for feed, first, second in zip(feeds, alone, ahead, strict=True):
        assert_close(second, first, tolerance=0)
        assert_close(second, peer.run(None, feed))


@pytest.mark.parametrize(
    "steps",
    [
        [(5, False), (6, False), (7, False), (8, True), (9, False), (20, True), (10, True)],
        [(length, False) for length in range(12, -1, -3)],
    ],
    ids=["the branch changes", "the shapes run out"],
)
def test_a_wrong_guess_changes_nothing(vulkan, steps):
    feeds = [step_feed(*step) for step in steps]
    _, outputs, made = run_all(vulkan, THREADS, feeds)
    assert max(made) > 1
    peer = onnxruntime_session(step_model())
    for feed, got in zip(feeds, outputs, strict=True):
        assert_close(got, peer.run(None, feed))


def test_a_guess_that_fails_is_reported_only_by_its_own_run(vulkan):
    session, _, made = run_all(vulkan, THREADS, map(step_feed, range(26, 30)))
    assert made == [1, 1, 2, 0]
    with pytest.raises(pumice.Error, match=r'"place" \(Add\): shapes .* do not broadcast'):
        session.run(None, step_feed(30))


def test_a_size_that_depends_on_data_is_not_guessed(vulkan):
    data = model("g (float[N] x) => (int64[1, K] y) { r = Relu(x) y = NonZero(r) }")
    own = pumice.Device(vulkan, threads=THREADS)
    session, peer = pumice.InferenceSession(data, device=own), onnxruntime_session(data)
    for length in range(100, 108):
        feed = {"x": floats(length)}
        assert_close(session.run(None, feed), peer.run(None, feed))
    assert counters(own).plans_made == 8


def test_long_plans_stay_right_when_they_are_cut_and_when_the_cache_overflows(vulkan):
    layers = " ".join(f"p{i} = MatMul(v{i}, w) v{i + 1} = Tanh(p{i})" for i in range(30))
    text = f"g (float[N, 8] v0) => (float[N, 8] v30) {{ {layers} }}"
    data = model(text, w=np.eye(8, dtype=np.float32)[::-1] + floats(8, 8) / 20)
    own = pumice.Device(vulkan, threads=THREADS)
    session, peer = pumice.InferenceSession(data, device=own), onnxruntime_session(data)
    held = {}
    for length in [*range(200, 20, -1), 25, 200, 25]:
        feed = {"v0": floats(length, 8)}
        assert_close(session.run(None, feed), peer.run(None, feed), 1e-3)
        held[length] = counters(own).host_bytes
    assert held[21] <= held[60] * 1.05
