"""Keeping a model from elsewhere within bounds from Python: limits, `terminate` and Ctrl-C."""

import os
import pickle
import signal
import threading

import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats, model

COUNTING = """g (float x, float limit) => (float y) {
    y = Loop (, , x) <body = b (int64 i, bool c, float v) => (bool d, float u) {
        one = Constant <value_float = 1.0> ()
        u = Add(v, one)
        d = Less(u, limit)
    }>
}"""
ENDLESS, SHORT = {"x": 0, "limit": np.inf}, {"x": 0, "limit": 7}
SQUARE = "g (float[N, 1] x) => (float[N, N] y) { t = Transpose(x) y = Mul(x, t) }"


def soon(function, *arguments):
    threading.Timer(0.05, function, arguments).start()


def test_terminate_ends_an_endless_loop_and_the_session_goes_on(device):
    session, options = pumice.InferenceSession(model(COUNTING), device=device), pumice.RunOptions()
    assert session.run(None, SHORT, options) == [7]
    soon(setattr, options, "terminate", True)
    with pytest.raises(pumice.CancelledError, match="the run was cancelled"):
        session.run(None, ENDLESS, options)
    with pytest.raises(pumice.CancelledError):
        session.run(None, SHORT, options)
    with pytest.raises(pumice.CancelledError):
        session.prepare(ENDLESS, options)
    assert session.run(None, SHORT) == [7]
    options.terminate = False
    assert session.run(None, SHORT, options) == [7]


@pytest.fixture
def press_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: soon(os.kill, os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.filterwarnings("error")
def test_ctrl_c_ends_an_endless_loop_each_time(press_ctrl_c):
    session = pumice.InferenceSession(model(COUNTING), device="cpu")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c()
            session.run(None, ENDLESS)
        assert session.run(None, SHORT) == [7]


def test_ctrl_c_ends_a_step_and_changes_no_weight(press_ctrl_c):
    b = pumice.Builder()
    [count] = b.call(model(COUNTING))
    b.output("loss", b.op("Mul", count, b.constant([1.0], "w")))
    trainer = pumice.Trainer(b.finish(), weights=["w"], device="cpu")
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c()
        trainer.step(ENDLESS, rate=1)
    assert trainer.step(SHORT, rate=1) == 7
    assert trainer.weights()["w"] == [1 - 7]


@pytest.mark.parametrize("kind", ["lower", "compute"])
def test_ctrl_c_within_a_custom_operator_stays_itself(kind):
    def interrupted(*_):
        raise KeyboardInterrupt

    data = model("g (float x) => (float y) { y = local.Mine(x) }")
    operators = [pumice.Operator("Mine", "local", **{kind: interrupted})]
    with pytest.raises(KeyboardInterrupt):
        pumice.InferenceSession(data, device="cpu", operators=operators).run(None, {"x": 1})


def sparse_model():
    proto = onnx.load_from_string(model("g () => (float[100] y) { y = Neg(w) }"))
    values, indices = (
        onnx.numpy_helper.from_array(array, "w") for array in (np.float32([1]), np.int64([3]))
    )
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [100]))
    return proto.SerializeToString()


NESTED = """g (bool c) => (bool y) {
    y = If (c) <else_branch = e () => (bool z) { z = Not(c) }, then_branch = t () => (bool z) {
        z = If (c) <then_branch = tt () => (bool w) { w = Not(c) },
                    else_branch = te () => (bool w) { w = Not(c) }>
    }>
}"""


@pytest.mark.parametrize(
    ("data", "option", "enough"),
    [
        (model(SQUARE), "max_nodes", 2),
        (model(NESTED), "max_nesting", 2),
        (sparse_model(), "max_expanded_bytes", 400),
    ],
    ids=["nodes", "nesting", "sparse"],
)
def test_the_limits_of_loading(data, option, enough):
    pumice.Model(data, **{option: enough})
    with pytest.raises(pumice.LimitExceededError, match=f"limit of {enough - 1}"):
        pumice.Model(data, **{option: enough - 1})


def test_a_pickled_model_keeps_its_limits(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(model(SQUARE))
    data = pickle.dumps(pumice.Model(path, max_nodes=2))
    path.write_bytes(model(NESTED))
    with pytest.raises(pumice.LimitExceededError):
        pickle.loads(data)


def test_the_limits_of_a_session_hold_after_pickling_too():
    small = pumice.InferenceSession(model(SQUARE), device="cpu", max_tensor_bytes=4 * 9)
    flat = pumice.InferenceSession(model(SQUARE), device="cpu", max_rank=1)
    brief = pumice.InferenceSession(model(SQUARE), device="cpu", max_operations=15)
    x = floats(3, 1)
    assert_close(brief.run(None, {"x": x}), [x * x.T])
    assert_close(small.run(None, {"x": x}), [x * x.T])
    for session in (small, flat, brief, *pickle.loads(pickle.dumps([small, flat, brief]))):
        with pytest.raises(pumice.LimitExceededError):
            session.run(None, {"x": floats(4, 1)})


def test_the_limits_of_a_trainer():
    data = model("g (float[N, 1] x) => (float[N, 3] y) { y = Mul(x, w) }", w=floats(3))
    trainer = pumice.Trainer(data, device="cpu", max_tensor_bytes=4 * 9)
    trainer.step({"x": floats(3, 1)}, rate=1)
    with pytest.raises(pumice.LimitExceededError):
        trainer.step({"x": floats(4, 1)}, rate=1)
    with pytest.raises(pumice.LimitExceededError, match="max_operations"):
        pumice.Trainer(data, device="cpu", max_operations=9).step({"x": floats(3, 1)}, rate=1)


def test_the_limit_of_a_device_holds_after_pickling_too(device):
    option = "max_host_bytes" if device == "cpu" else "max_gpu_bytes"
    limited = pumice.Device(device, **{option: 1 << 24})
    for each in (limited, pickle.loads(pickle.dumps(limited))):
        pumice.Tensor(each, np.zeros(1 << 10, np.uint8))
        with pytest.raises(pumice.OutOfMemoryError):
            pumice.Tensor(each, np.zeros(1 << 25, np.uint8))


@pytest.mark.parametrize("value", [-1, np.int64(-1), 1 << 64])
def test_a_limit_that_does_not_fit_is_not_taken_for_none(value):
    with pytest.raises(pumice.InvalidArgumentError, match=f"max_tensor_bytes cannot be {value}"):
        pumice.InferenceSession(model(SQUARE), device="cpu", max_tensor_bytes=value)
