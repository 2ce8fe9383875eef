"""The trainer, against the optimisers' formulas, and the files that it saves."""

import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from PIL import Image
from pumice.diagnostics import counters, profile_step
from test_examples import output_of

LINEAR = "g (float[n, 5] x) => (float[n, 3] y) { p = MatMul(x, w)  y = Add(p, b) }"
W, B = floats(5, 3), floats(3)
X, CLASSES = floats(8, 5), np.arange(8) % 3


def linear(**options):
    return pumice.Trainer(model(LINEAR, w=W, b=B), **({"device": "cpu"} | options))


def squared_error(y, targets):
    return np.mean((y - targets) ** 2), 2 * (y - targets) / y.size


def cross_entropy(y, targets):
    shares = np.exp(y) / np.exp(y).sum(1, keepdims=True)
    hot = np.eye(y.shape[1])[targets]
    return -np.mean(np.log(shares[hot == 1])), (shares - hot) / len(y)


def sgd(gradient, state, step):
    state[0] = 0.8 * state[0] + gradient
    return state[0]


def adam(gradient, state, step):
    state[0] = 0.8 * state[0] + 0.2 * gradient
    state[1] = 0.999 * state[1] + 0.001 * gradient**2
    return state[0] / (1 - 0.8**step) / (np.sqrt(state[1] / (1 - 0.999**step)) + 0.01)


@pytest.mark.parametrize(("optimiser", "loss"), [(sgd, squared_error), (adam, cross_entropy)])
def test_steps_follow_the_formulas(device, optimiser, loss):
    names = {"optimiser": optimiser.__name__, "loss": loss.__name__}
    trainer = linear(device=device, momentum=0.8, epsilon=0.01, weight_decay=0.1, **names)
    weights = {"w": W.astype(float), "b": B.astype(float)}
    states = {"w": [0, 0], "b": [0, 0]}
    for step, batch in enumerate([8, 8, 3, 8], 1):
        x, rate = floats(batch, 5, seed=step), 0.1 / step
        targets = CLASSES[:batch] if loss is cross_entropy else floats(batch, 3, seed=step)
        expected, slope = loss(x @ weights["w"] + weights["b"], targets)
        assert trainer.step({"x": x}, targets, rate=rate) == pytest.approx(expected, rel=1e-4)
        for name, gradient in (("w", x.T @ slope), ("b", slope.sum(0))):
            weights[name] -= rate * optimiser(gradient + 0.1 * weights[name], states[name], step)
    assert_close(trainer.weights().values(), [np.float32(each) for each in weights.values()], 1e-4)


def test_later_steps_plan_and_allocate_nothing(device):
    trainer = linear(device=pumice.Device(device), loss="cross_entropy", optimiser="adam")
    history = []
    for _ in range(5):
        trainer.step({"x": X}, CLASSES, rate=0.1)
        history.append(counters(trainer.device))
    assert history[0].plans_made == 1
    assert history[-1] == history[1]
    assert len({each.device for each in profile_step(trainer, {"x": X}, CLASSES)}) == 1


def test_a_model_may_compute_its_own_loss_and_keep_some_weights():
    trainer = linear(output="y", weights=["b"])
    assert trainer.step({"x": X}, rate=3) == pytest.approx(np.mean(X @ W + B))
    assert_close([trainer.weights().pop("b")], [B - 1])
    assert list(trainer.weights()) == ["b"]


def test_settings_and_unused_weights_are_not_trained():
    text = """g (float[1, 1, 2, 2] x) => (y) {
        centred = Sub(x, mean)  same = Identity(scales)  big = Resize(centred, , same)
        scaled = Mul(big, scalar)  y = Mul(scaled, w)  other = Mul(y, unused) }"""
    one = np.ones(1, np.float32)
    weights = {"mean": one, "scales": np.float32([1, 1, 2, 2]), "scalar": one[0], "unused": one}
    assert list(pumice.Trainer(model(text, w=one, **weights), device="cpu").weights()) == ["w"]


def test_steps_too_small_for_a_half_add_up(tmp_path):
    data = model("g (float16[1] x) => (float16[1] y) { y = Mul(x, w) }", w=np.float16([1]))
    trainer, feed = pumice.Trainer(data, device="cpu"), {"x": np.float16([1])}
    for _ in range(100):
        trainer.step(feed, rate=1e-4)
    trainer.save(tmp_path / "half.onnx")
    assert_close(onnxruntime_session(tmp_path / "half.onnx").run(None, feed), [np.float16([0.99])])


def norm(attributes="", outputs="y"):
    text = f"""g (float[6, 3, 4] x) => (float[6, 3, 4] y) {{
        {outputs} = BatchNormalization<momentum = 0.75{attributes}>(x, scale, b, mean, variance)
    }}"""
    ones = np.ones(3, np.float32)
    return model(text, scale=ones, b=B, mean=0 * ones, variance=ones)


@pytest.mark.parametrize("stated", [False, True])
def test_batch_norm_uses_and_keeps_the_batch_statistics(device, stated, tmp_path):
    data = norm(", training_mode = 1", "y, m, v") if stated else norm()
    trainer = pumice.Trainer(data, loss="squared_error", batch_statistics=not stated, device=device)
    x = 3 * floats(6, 3, 4) + 2
    loss = trainer.step({"x": x}, 0 * x, rate=0.5)
    assert loss == pytest.approx(1 + np.mean(B**2), rel=1e-4)
    mean, variance = x.mean((0, 2)) / 4, 0.75 + x.var((0, 2)) / 4
    expected = [np.full(3, 2 / 3, np.float32), B * 2 / 3, mean, variance]
    assert_close(trainer.weights().values(), expected, 1e-4)

    if not stated:
        trainer.save(tmp_path / "norm.onnx")
        y = (x - mean[:, None]) / np.sqrt(variance[:, None]) * 2 / 3 + expected[1][:, None]
        assert_close(onnxruntime_session(tmp_path / "norm.onnx").run(None, {"x": x}), [y], 1e-4)


def test_batch_norm_is_frozen_by_default():
    assert list(pumice.Trainer(norm(), device="cpu").weights()) == ["scale", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": ["q"]}, 'no value named "q"'),
        ({"weights": ["x"]}, '"x" is not an initializer'),
        ({"weights": ["w", "w"]}, '"w" is to be trained already'),
        ({"weights": ["b"], "output": "p"}, 'the loss does not depend on "b"'),
        ({"weights": []}, "give a list of names"),
        ({"output": "x"}, "no weight to train"),
        ({"momentum": 1}, "momentum must be at least 0 and less than 1"),
        ({"weight_decay": np.nan}, "weight_decay must be at least 0 and finite"),
        ({"optimiser": "lion"}, "use sgd, adam"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pumice.InvalidArgumentError, match=message):
        linear(**options)


def test_shared_statistics_are_refused():
    text = "g (float[2, 3] x) => (y) { y = BatchNormalization(x, scale, b, m, m) }"
    with pytest.raises(pumice.UnsupportedError, match=r"BatchNormalization.*nothing else reads"):
        pumice.Trainer(model(text, scale=B, b=B, m=B), batch_statistics=True, device="cpu")


@pytest.mark.parametrize(
    ("feed", "targets", "rate", "message"),
    [
        ({"x": X}, None, 1, "takes 2 inputs with the targets, but got 1"),
        ({"z": X}, X[:, :3], 1, 'input "x" is missing'),
        ({"x": X[:, :4]}, X[:, :3], 1, r'input "x" has shape \[8, 4\]'),
        ({"x": X}, X[:, 0], 1, r'input "targets" has shape \[8\]'),
        ({"x": X}, X[:1, :3], 1, r"cannot reshape \[1, 3\] to \[8, 3\]"),
        ({"x": X}, X[:, :3], np.inf, "the rate must be"),
    ],
)
def test_a_step_that_fails_changes_nothing(feed, targets, rate, message):
    trainer = linear(loss="squared_error")
    with pytest.raises(pumice.Error, match=message):
        trainer.step(feed, targets, rate=rate)
    assert_close(trainer.weights().values(), [W, B], 0)


@pytest.mark.parametrize("stray", [-1, 3, 2**32])
def test_a_target_that_is_no_class_fails_the_step(device, stray):
    trainer = linear(loss="cross_entropy", device=device)
    with pytest.raises(pumice.InvalidArgumentError, match="2 of the targets are neither"):
        trainer.step({"x": X}, np.array([0, 2, stray, -100, 1, stray, 0, 0]), rate=1)
    assert_close(trainer.weights().values(), [W, B], 0)


def test_the_builder_differentiates_a_called_model(device):
    b = pumice.Builder()
    y = b.call(model(LINEAR, w=W, b=B))[0]
    for index, value in enumerate(pumice.gradient(y, [b.find("w"), b.find("x")])):
        b.output(f"gradient{index}", value)
    ones = np.ones((8, 3), np.float32)
    got = pumice.InferenceSession(b.finish(), device=device).run(None, {"x": X})
    assert_close(got, [X.T @ ones, ones @ W.T])


def test_a_gradient_needs_something_to_be_taken_by():
    b = pumice.Builder()
    with pytest.raises(pumice.InvalidArgumentError, match="one or more as xs"):
        pumice.gradient(b.input("x", np.float32), [])


# Saving


EVERY_PART = """g (float[n, 5] x, bool flag) => (float[n, 3] y) <float[3] spare = {1, 2, 3}> {
    p = local.Layer<slope = 0.5>(x, w)
    half = Constant<value = float[1] {0.5}>()
    padded = Einsum<equation = "ij->ij">(p)
    turned = Transpose<perm = [0, 1]>(padded)
    y = If(flag) <
        then_branch = yes () => (float[n, 3] a) { a = Mul(turned, half) },
        else_branch = no () => (float[n, 3] c) { c = Clip(turned, , zero) }> }
<domain: "local", opset_import: ["" : 21]>
Layer <slope, gain: float = 2.0> (a, m) => (c) {
    product = Gemm<alpha: float = @gain>(a, m)
    c = LeakyRelu<alpha: float = @slope>(product) }"""


def test_the_saved_file_differs_only_in_its_weights(tmp_path):
    original = onnx.load_from_string(model(EVERY_PART, w=W, zero=np.float32(0)))
    original.doc_string, original.model_version = "Grüße", 7
    onnx.helper.set_model_props(original, {"key": "value"})
    trainer = pumice.Trainer(original.SerializeToString(), device="cpu")
    trainer.step({"x": X, "flag": np.True_}, rate=1)
    trainer.save(tmp_path / "trained.onnx")

    saved = onnx.load(tmp_path / "trained.onnx")
    onnx.checker.check_model(saved, full_check=True)
    for field in ("doc_string", "model_version", "metadata_props"):
        assert getattr(saved, field) == getattr(original, field)
    assert {(each.domain, each.version) for each in saved.opset_import} == {("", 21), ("local", 1)}
    assert (saved.graph.input, saved.graph.output) == (original.graph.input, original.graph.output)
    w = trainer.weights()["w"]
    assert np.abs(w - W).max() > 0.01
    peer = onnxruntime_session(model(EVERY_PART, w=w, zero=np.float32(0)))
    for flag in (True, False):
        feed = {"x": X, "flag": np.array(flag)}
        expected = peer.run(None, feed)
        assert_close(onnxruntime_session(tmp_path / "trained.onnx").run(None, feed), expected, 0)
        for source in (tmp_path / "trained.onnx", trainer.model()):
            assert_close(pumice.InferenceSession(source, device="cpu").run(None, feed), expected)


def test_a_built_model_is_saved_with_names_and_functions_kept_apart(tmp_path):
    def calling(op_type):
        return model(
            f"""g (float[3] x) => (float[3] y) {{ y = local.F(x) }}
            <domain: "local", opset_import: ["" : 21]> F (a) => (b) {{ b = {op_type}(a) }}"""
        )

    inner, b = pumice.Builder(), pumice.Builder()
    inner.output("y", inner.op("Neg", [1.0, 2.0, 3.0], opset=21))
    branch = inner.finish()
    sine = b.call(calling("Sin"))[0]
    chosen = b.op("If", np.True_, then_branch=branch, else_branch=branch, opset=21)
    total = b.op("Add", b.call(calling("Exp"), [sine])[0], chosen, opset=21)
    b.output("sum", total, np.float32, [3])
    pumice.save_model(b.finish(), tmp_path / "built.onnx")
    onnx.checker.check_model(tmp_path / "built.onnx", full_check=True)
    got = onnxruntime_session(tmp_path / "built.onnx").run(None, {"x": B})
    assert_close(got, [np.exp(np.sin(B)) - np.float32([1, 2, 3])])


def test_a_save_that_fails_leaves_what_was_there(tmp_path):
    b = pumice.Builder()
    b.output("z", b.op("Relu", b.call(model(LINEAR, w=W, b=B))[0], opset=14))
    (tmp_path / "old.onnx").write_text("old")
    with pytest.raises(pumice.UnsupportedError, match="MatMul is of opset 21 and Relu of opset 14"):
        pumice.save_model(b.finish(), tmp_path / "old.onnx")
    (tmp_path / "folder").mkdir()
    for path in ("folder", "missing/new.onnx"):
        with pytest.raises(pumice.FileError, match=path):
            linear().save(tmp_path / path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["folder", "old.onnx"]
    assert (tmp_path / "old.onnx").read_text() == "old"


def test_a_saved_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "other").touch()
    linear().save(tmp_path / "new.onnx")
    assert (tmp_path / "new.onnx").stat().st_mode == (tmp_path / "other").stat().st_mode


def weights_of(path):
    tensors = onnx.load(path).graph.initializer
    return {each.name: onnx.numpy_helper.to_array(each).tobytes() for each in tensors}


@pytest.mark.slow
def test_real_models_survive_saving(shared, tmp_path):
    for folder in sorted(file.parent for file in shared.glob("models/*/model.onnx")):
        pumice.save_model(folder / "model.onnx", tmp_path / "copy.onnx")
        original, copy = map(onnxruntime_session, (folder / "model.onnx", tmp_path / "copy.onnx"))
        files = sorted(folder.glob("test_data_set_0/input_*.pb"))
        arrays = [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
        feed = dict(zip([each.name for each in original.get_inputs()], arrays, strict=True))
        assert_close(copy.run(None, feed), original.run(None, feed))
        assert weights_of(tmp_path / "copy.onnx") == weights_of(folder / "model.onnx")


@pytest.mark.slow
def test_the_example_learns_new_classes(tmp_path):
    pytest.importorskip("matplotlib")
    text = """g (float[n, 3, 16, 16] x) => (float[n, 8, 1, 1] y) {
        c = Conv<strides = [2, 2]>(x, w)  r = Relu(c)  y = GlobalAveragePool(r) }"""
    (tmp_path / "old.onnx").write_bytes(model(text, w=floats(8, 3, 3, 3) / 5))
    for colour in ("blue", "green", "red"):
        (tmp_path / colour).mkdir()
        Image.new("RGB", (30, 20), colour).save(tmp_path / colour / "plain.png")
    files = tmp_path / "old.onnx", tmp_path, tmp_path / "new.onnx"
    options = "--side", 16, "--steps", 30, "--rate", 0.02, "--device", "cpu"
    assert output_of("fine_tune.py", *files, *options).endswith("classes: blue green red\n")

    onnx.checker.check_model(files[2], full_check=True)
    channels = np.float32(np.eye(3)[::-1] * 4.4 - 2)[:, :, None, None]
    scores = onnxruntime_session(files[2]).run(None, {"x": np.tile(channels, (16, 16))})[0]
    assert list(scores.argmax(1)) == [0, 1, 2]
    assert Image.open(tmp_path / "new.png").format == "PNG"
