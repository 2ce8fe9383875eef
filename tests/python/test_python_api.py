"""The Python package's own behaviour: arguments, arrays, errors and the onnx.backend module."""

import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from pumice import backend, diagnostics

PAIR = """g (float[batch, 3, ?] x, int64 k) => (float[batch, 3, ?] y, int64 z) {
    inner = Abs(x)
    y = Sqrt(inner)
    z = Neg(k)
}"""
FEED = {"x": floats(2, 3, 4), "k": np.int64(7)}
EXPECTED = [np.sqrt(np.abs(FEED["x"])), np.array(-7)]


@pytest.fixture
def session():
    return pumice.InferenceSession(model(PAIR), device="cpu")


def test_describes_a_model_as_onnx_runtime_does():
    proto = onnx.load_from_string(model(PAIR))
    proto.producer_name, proto.model_version, proto.doc_string = "mill", 12, "größer"
    onnx.helper.set_model_props(proto, {"labels": "a\nb", "empty": ""})
    data = proto.SerializeToString()
    ours, peer = pumice.InferenceSession(data), onnxruntime_session(data)

    for method in ("get_inputs", "get_outputs"):
        described = [(arg.name, arg.type, arg.shape) for arg in getattr(peer, method)()]
        assert [(arg.name, arg.type, arg.shape) for arg in getattr(ours, method)()] == described
    for key, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(peer.get_modelmeta(), key)


def test_loads_from_a_path_or_any_bytes(tmp_path):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(model(PAIR))
    for source in (path, str(path), bytearray(model(PAIR)), memoryview(model(PAIR))):
        assert_close(pumice.InferenceSession(source).run(None, FEED), EXPECTED)


def test_returns_any_values_by_name(session):
    assert_close(session.run(["z", "y"], FEED), EXPECTED[::-1])
    for _ in range(2):
        for names in (["inner"], ["x"], ["z", "inner"], ["inner", "inner"], ["k"], ["k", "x"]):
            known = {"inner": np.abs(FEED["x"]), "z": EXPECTED[1], **FEED}
            assert_close(session.run(names, FEED), [np.asarray(known[name]) for name in names])


def test_results_outlive_later_runs_and_the_session():
    session = pumice.InferenceSession(model(PAIR), device=pumice.Device("cpu"))
    first = session.run(None, FEED)
    session.run(None, {"x": floats(2, 3, 4, seed=1), "k": 1})
    del session
    gc.collect()
    assert_close(first, EXPECTED)
    assert first[0].flags.writeable


def test_results_keep_their_values_as_sizes_and_destinations_change(session):
    """Small ones are copied out of a tensor that stays, and large ones take it over."""
    inputs = [floats(2, 3, width, seed=k) for k, width in enumerate([4, 4, 9, 0, 4, 4000] * 3)]
    results = []
    for turn, x in enumerate(inputs):
        into = {"yz"[turn % 2]: pumice.Tensor(session.device)} if turn % 5 == 0 else None
        results += session.run(None, {"x": x, "k": turn}, into=into)
        with pytest.raises(pumice.InvalidArgumentError):
            session.run(None, {"x": x[0], "k": turn})
    expected = [y for k, x in enumerate(inputs) for y in (np.sqrt(np.abs(x)), np.array(-k))]
    assert_close(list(map(np.asarray, results)), expected)


class Exported:
    """An array of another library."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
        lambda x: np.frombuffer(b"_" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
        np.ndarray.tolist,
        Exported,
    ],
    ids=["fortran", "big-endian", "strided", "unaligned", "read-only", "list", "dlpack"],
)
@pytest.mark.parametrize("width", [4, 4000], ids=["copied", "borrowed"])
def test_takes_arrays_in_any_layout(session, disguise, width):
    for seed, form in enumerate((disguise, disguise, np.array, disguise)):
        x = floats(2, 3, width, seed=seed)
        given = form(x)
        assert_close(session.run(["y"], {"x": given, "k": 7}), [np.sqrt(np.abs(x))])


def test_a_run_never_writes_to_an_earlier_input(session):
    first = floats(2, 3, 4)
    session.run(None, {"x": first, "k": 7})
    session.run(None, {"x": floats(2, 3, 4, seed=1), "k": 7})
    assert_close([first], [floats(2, 3, 4)])


@pytest.mark.slow
def test_takes_the_tensors_of_pytorch(session):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(FEED["x"].transpose(2, 0, 1).copy()).permute(1, 2, 0)
    assert_close(session.run(None, {"x": x, "k": torch.tensor(7)}), EXPECTED)
    with pytest.raises(pumice.InvalidArgumentError, match=r'input "x" is no array: .*detach'):
        session.run(None, {"x": x.requires_grad_(), "k": 7})


def test_a_tensor_converts_to_an_array(device):
    assert_close([np.asarray(pumice.Tensor(device, FEED["x"]))], [FEED["x"]])


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_session_pickles(device, in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(model(PAIR))
    source = model(PAIR) if in_memory else "model.onnx"
    session = pumice.InferenceSession(source, device=device, precision="fp16", threads=1)
    data = pickle.dumps(session)
    monkeypatch.chdir(tmp_path.parent)
    again = pickle.loads(data)
    assert again.device is session.device
    assert_close(again.run(None, FEED), session.run(None, FEED), 0)


def test_sessions_that_are_pickled_together_still_share_a_device():
    device = diagnostics.DeviceInModes("cpu", reference=True)
    sessions = [pumice.InferenceSession(model(PAIR), device=device) for _ in range(2)]
    first, second = pickle.loads(pickle.dumps(sessions))
    assert first.device is second.device is not device
    assert first.device_info == sessions[0].device_info
    assert_close(second.run(None, FEED), EXPECTED)


def test_a_run_releases_the_gil():
    """With no forced switches, another thread gets a turn only where the GIL is given up."""
    text = "g (float[400, 400] x) => (float[400, 400] y) { y = MatMul(x, x) }"
    session = pumice.InferenceSession(model(text), device="cpu", threads=1)
    x, y = pumice.Tensor(session.device, floats(400, 400)), pumice.Tensor(session.device)
    start, turns = threading.Event(), []
    other = threading.Thread(target=lambda: start.wait() and turns.append(1))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        start.set()
        runs = 0
        while not turns and runs < 1000:
            session.run(None, {"x": x}, into={"y": y})
            runs += 1
        assert turns
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4", "uint4"])
def test_types_that_numpy_lacks_go_in_and_out(device, name):
    values = np.float32([1, 2, 3, 7, 0 if name == "uint4" else -4])
    narrow = values.astype(getattr(ml_dtypes, name))
    to = onnx.helper.np_dtype_to_tensor_dtype(narrow.dtype)
    widen = onnx.helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.FLOAT)
    assert_close(backend.run_node(widen, [narrow], device), [values])
    [got] = backend.run_node(onnx.helper.make_node("Cast", ["x"], ["y"], to=to), [values], device)
    assert (got.dtype, got.tolist()) == (narrow.dtype, narrow.tolist())


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": FEED["x"], "K": 7}, 'input "k" is missing; the model has no input "K"'),
        ({**FEED, "x": np.zeros((1, 3, 1))}, 'input "x" is float64, but the model takes float32'),
        (
            {**FEED, "x": floats(2, 4, 4)},
            'input "x" has shape [2, 4, 4], but the model takes [batch, 3, ?]',
        ),
        ({**FEED, "k": [7]}, 'input "k" has shape [1], but the model takes []'),
        ({**FEED, "x": None}, 'input "x" is None, but every input must be given'),
        ({**FEED, "k": "seven"}, 'input "k" is no array: '),
        ({**FEED, "k": np.array(["7"])}, "an array of <U1 cannot be a tensor"),
    ],
)
def test_a_bad_input_is_named(session, feed, message):
    with pytest.raises(pumice.InvalidArgumentError) as raised:
        session.run(None, feed)
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"path_or_bytes": "absent.onnx"}, pumice.FileError, "absent.onnx"),
        ({"path_or_bytes": "a\0b"}, pumice.InvalidArgumentError, "NUL"),
        ({"path_or_bytes": b"\xff" * 9}, pumice.InvalidModelError, "."),
        ({"device": "cuda"}, pumice.InvalidArgumentError, 'unknown device "cuda"'),
        ({"device": "vulkan:-1"}, pumice.InvalidArgumentError, "unknown device"),
        ({"device": "vulkan:99"}, pumice.DeviceError, "."),
        ({"precision": "int8"}, pumice.InvalidArgumentError, "use fp32, fp16"),
        ({"fp32_nodes": ["nowhere"]}, pumice.InvalidArgumentError, 'no node named "nowhere"'),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        pumice.InferenceSession(**{"path_or_bytes": model(PAIR), **arguments})


def test_an_unknown_output_is_named(session):
    with pytest.raises(pumice.InvalidArgumentError, match='no value named "w"'):
        session.run(["w"], FEED)


def test_into_takes_tensors_for_outputs(session):
    with pytest.raises(pumice.InvalidArgumentError, match='"w" in `into` is not among'):
        session.run(None, FEED, into={"w": pumice.Tensor(session.device)})
    with pytest.raises(pumice.InvalidArgumentError, match='"y" in `into` needs a Tensor'):
        session.run(None, FEED, into={"y": floats(2, 3, 4)})


def test_a_tensor_cannot_be_input_and_output_or_on_another_device(vulkan):
    session = pumice.InferenceSession(model(PAIR), device=vulkan)
    x = pumice.Tensor(vulkan, FEED["x"])
    with pytest.raises(pumice.InvalidArgumentError, match='input "x" is also an output'):
        session.run(None, {**FEED, "x": x}, into={"y": x})
    with pytest.raises(pumice.InvalidArgumentError, match="another device"):
        pumice.InferenceSession(model(PAIR), device="cpu").run(None, {**FEED, "x": x})


def test_a_sequence_cannot_cross_the_api():
    text = "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"
    with pytest.raises(pumice.UnsupportedError, match='output "y" is a sequence'):
        pumice.InferenceSession(model(text))


def test_accepts_the_arguments_of_a_script_for_onnx_runtime():
    options = pumice.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = pumice.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    options.add_free_dimension_override_by_name("batch", 2)
    session = pumice.InferenceSession(
        model(PAIR),
        sess_options=options,
        providers=providers,
        disabled_optimizers=["NchwcTransformer"],
    )
    session.disable_fallback()
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert set(pumice.get_available_providers()) <= set(pumice.get_all_providers())
    assert_close(session.run([], FEED, pumice.RunOptions()), EXPECTED)
    assert session.device.id == "cpu"
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert pumice.get_available_providers()[-1] == "CPUExecutionProvider"


def test_threads_may_share_a_session(device):
    session = pumice.InferenceSession(model(PAIR), device=device)
    inputs = [floats(1 + seed % 3, 3, 50, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda x: session.run(["y"], {"x": x, "k": 0})[0], inputs))
    assert_close(got, [np.sqrt(np.abs(x)) for x in inputs])


def test_the_onnx_backend():
    proto = onnx.load_from_string(model(PAIR))
    outputs = backend.prepare(proto, "CPU").run([FEED["x"], FEED["k"]])
    assert_close([outputs["y"], outputs[1]], EXPECTED)
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
    assert backend.is_compatible(proto)
    proto.graph.node[0].op_type = "Sparkle"
    assert not backend.is_compatible(proto)


def test_lists_devices_and_operators():
    assert pumice.list_devices()[0].id == "cpu"
    names = [(operator.domain, operator.name) for operator in diagnostics.operators()]
    assert len(set(names)) == len(names)
    assert {("", "Conv"), ("", "Loop")} <= set(names)


def test_pinned_tensors_are_written_and_read_in_place(device):
    data = model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
    session = pumice.InferenceSession(data, device=device)
    x, y = (pumice.Tensor(session.device, np.zeros(3, np.float32), pinned=True) for _ in "xy")
    given, result = x.view(), y.view()
    for step in (1, 2):
        given[:] = step
        session.run(None, {"x": x}, into={"y": y})
        assert result.tolist() == [-step] * 3
    del x, y, session
    assert result.tolist() == [-2] * 3
    with pytest.raises(pumice.InvalidArgumentError, match="only a pinned"):
        pumice.Tensor(device).view()
