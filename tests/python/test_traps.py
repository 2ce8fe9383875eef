"""Inputs that broke other engines, on every device and precision."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pumice
import pytest
from harness import TOLERANCE, agree, assert_close, floats, model
from pumice import diagnostics


@functools.cache
def validated(device):
    return diagnostics.DeviceInModes(device, validation=True)


class Setting:
    def __init__(self, device, precision):
        self.device, self.precision = device, precision
        self.tolerance = TOLERANCE[precision]

    def session(self, data, device=None):
        return pumice.InferenceSession(data, device=device or self.device, precision=self.precision)

    def run(self, data, **feed):
        return self.session(data).run(None, feed)[0]

    def agree(self, data, **feed):
        """Compares two runs with ONNX Runtime's, and gives the first output."""
        session = agree(data, self.device, feed, tolerance=self.tolerance, precision=self.precision)
        return session.run(None, feed)[0]


@pytest.fixture(params=TOLERANCE)
def on(device, request):
    return Setting(validated(device), request.param)


def test_a_strided_convolution_feeds_another_kernel(on):
    text = """g (float[1, 16, 192, 10] x) => (float[1, 16, 48, 2] y) {
        c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w)
        y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
    }"""
    on.agree(model(text, w=floats(16, 16, 3, 3)), x=floats(1, 16, 192, 10))


def test_indexing_with_two_vectors_as_pytorch_exports_it(on):
    text = """g (float[N, C, H, W] x, int64[4] iy, int64[4] ix) => (float[N, C, 2, 2] y) {
        shape = Shape(x)
        n = Gather(shape, i0) c = Gather(shape, i1) w = Gather(shape, i3)
        front = Transpose<perm = [2, 3, 0, 1]>(x)
        flat = Flatten<axis = 2>(front)
        rows = Mul(iy, w)
        index = Add(ix, rows)
        picked = Gather(flat, index)
        count = Shape(index)
        folded_shape = Concat<axis = 0>(minus, n, c)
        folded = Reshape(picked, folded_shape)
        back = Transpose<perm = [1, 2, 0]>(folded)
        indexed_shape = Concat<axis = 0>(n, c, count)
        indexed = Reshape(back, indexed_shape)
        final_shape = Concat<axis = 0>(n, c, square)
        y = Reshape(indexed, final_shape)
    }"""
    data = model(text, i0=[0], i1=[1], i3=[3], minus=[-1], square=[2, 2])
    x, iy, ix = floats(2, 3, 5, 6), [0, 4, 2, 2], [5, 0, 1, 3]
    got = on.run(data, x=x, iy=iy, ix=ix)
    assert_close([got], [x[:, :, iy, ix].reshape(2, 3, 2, 2)], on.tolerance)


def test_a_convolution_then_an_lstm_is_the_same_on_any_number_of_threads(on):
    text = """g (float[1, 3, 32, W] x) => (float[T, 1, 1, 8] y) {
        c = Conv<strides = [1, 8]>(x, k)
        s = Squeeze(c, two)
        t = Transpose<perm = [2, 0, 1]>(s)
        y = LSTM<hidden_size = 8>(t, w, r)
    }"""
    data = model(
        text, k=floats(8, 3, 32, 8) / 30, two=[2], w=floats(1, 32, 8), r=floats(1, 32, 8) / 3
    )
    on.agree(data, x=floats(1, 3, 32, 100))
    one, four = (on.session(data, pumice.Device(on.device.id, threads=n)) for n in (1, 4))
    for width in range(100, 131, 1 if on.device.id == "cpu" else 15):
        feed = {"x": floats(1, 3, 32, width)}
        assert_close(four.run(None, feed), one.run(None, feed), tolerance=0)


@pytest.mark.parametrize("size", ["Shape(x)", "Identity(n)", "ReduceSum(ones)"])
def test_a_size_cast_to_float_and_back_stays_exact(on, size):
    text = f"""g (float[N] x, int64[1] n, int64[N] ones) => (float[M] y) {{
        size = {size}
        real = Cast<to = 1>(size)
        scaled = Mul(real, unit)
        shape = Cast<to = 7>(scaled)
        y = Reshape(x, shape)
    }}"""
    data = model(text, unit=np.float32(1))
    assert on.run(data, x=floats(2049), n=[2049], ones=[1] * 2049).shape == (2049,)


def test_the_average_of_a_large_map_is_finite(on):
    text = """g (float[1, 4, 256, 256] x) => (float[1, 4, 1, 1] y) {
        c = Conv(x, w)
        y = GlobalAveragePool(c)
    }"""
    data = model(text, w=np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1))
    on.agree(data, x=np.abs(floats(1, 4, 256, 256)) + 1.5)


def test_rms_norm_spelled_out_on_large_values(on):
    text = """g (float[2, 2048] x) => (float[2, 2048] y) {
        square = Pow(x, two)
        mean = ReduceMean(square, last)
        root = Sqrt(mean)
        y = Div(x, root)
    }"""
    got = on.agree(model(text, two=np.float32(2), last=[-1]), x=floats(2, 2048) * 10 + 20000)
    np.testing.assert_allclose(got, 1, atol=0.01)


def test_the_square_of_a_negative_number(on):
    x = -np.abs(floats(40))
    text = (
        "g (float[40] x, float e) => (float[40] y, float[40] z) { y = Pow(x, two) z = Pow(x, e) }"
    )
    got = on.session(model(text, two=np.float32(2))).run(None, {"x": x, "e": 2})
    assert_close(got, [x * x] * 2, on.tolerance)


def test_gelu_in_its_tanh_form_far_from_zero(on):
    text = 'g (float[2] x) => (float[2] y) { y = Gelu<approximate = "tanh">(x) }'
    np.testing.assert_allclose(on.run(model(text), x=[-13.24, 20.6]), [0, 20.6], atol=1e-4)


def test_softmax_of_equal_very_negative_values(on):
    got = on.run(model("g (float[12] x) => (float[12] y) { y = Softmax(x) }"), x=[-200] * 12)
    np.testing.assert_allclose(got, 1 / 12, rtol=on.tolerance)


def test_a_stored_constant_is_not_overwritten(on):
    text = "g (float[4, 8] x) => (float[4, 8] y) { p = MatMul(x, w) y = Mul(k, p) }"
    session = on.session(model(text, w=floats(8, 8), k=floats(4, 8, seed=1)))
    first, second = (session.run(None, {"x": floats(4, 8)}) for _ in range(2))
    assert_close(first, [floats(4, 8) @ floats(8, 8) * floats(4, 8, seed=1)], on.tolerance)
    assert_close(second, first, tolerance=0)


def test_a_slice_that_keeps_everything_is_the_output(on):
    data = model(
        "g (float[3, 5] x) => (float[3, 5] y) { y = Slice(x, a, b) }", a=[0], b=[2**63 - 1]
    )
    assert_close([on.run(data, x=floats(3, 5))], [floats(3, 5)], tolerance=0)


@pytest.mark.parametrize("runs", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_a_large_product_is_identical_every_time(on, runs):
    text = "g (float[1500, 384] x) => (float[1500, 384] y) { y = MatMul(x, w) }"
    x, w = floats(1500, 384), floats(384, 384)
    session = on.session(model(text, w=w))
    first = session.run(None, {"x": x})
    assert_close(first, [x @ w], on.tolerance)
    for _ in range(runs - 1):
        assert np.array_equal(session.run(None, {"x": x})[0], first[0])


@pytest.mark.slow
def test_a_fill_with_more_workgroups_than_one_axis_takes(on):
    text = "g (float[1] x) => (float[N] y) { y = Expand(x, shape) }"
    clamped = diagnostics.DeviceInModes(on.device.id, validation=True, guaranteed_limits=True)
    [got] = on.session(model(text, shape=[33_700_000]), clamped).run(None, {"x": [3]})
    assert got.shape == (33_700_000,)
    assert (got == 3).all()


def test_a_transposed_convolution_with_very_many_channels(on):
    text = "g (float[1, 20000, 64] x) => (float[1, 2, 67] y) { y = ConvTranspose(x, w) }"
    on.agree(model(text, w=floats(20000, 2, 4)), x=floats(1, 20000, 64))


def test_an_average_leaves_out_what_lies_beyond_the_padding(on):
    text = """g (float[1, 1, 9] x) => (float[1, 1, N] y) {
        y = AveragePool<kernel_shape = [7], strides = [3], pads = [3, 3], ceil_mode = 1,
                        count_include_pad = 1>(x)
    }"""
    got = on.run(model(text), x=np.ones((1, 1, 9), np.float32))
    np.testing.assert_allclose(got.ravel(), [4 / 7, 1, 6 / 7, 3 / 6], rtol=on.tolerance)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_window_that_starts_in_the_end_padding_is_dropped(on, pool):
    text = f"""g (float[1, 1, 9, 9] x) => (float[1, 1, H, W] y) {{
        y = {pool}<kernel_shape = [4, 4], strides = [4, 4], pads = [2, 2, 2, 2], ceil_mode = 1>(x)
    }}"""
    assert on.agree(model(text, opset=22), x=floats(1, 1, 9, 9)).shape == (1, 1, 3, 3)


def test_nothing_found_flows_on_as_empty_tensors(on):
    text = """g (float[1, 5, 4] boxes, float[1, 1, 5] scores)
            => (float[K, 4] kept, float[1, 4] top) {
        found = NonMaxSuppression(boxes, scores, most, overlap, least)
        rows = Gather<axis = 1>(found, two)
        flat = Squeeze(boxes, zero)
        kept = Gather(flat, rows)
        top = ReduceMax(kept, zero)
    }"""
    half = np.float32([0.5])
    session = on.session(model(text, most=[5], overlap=half, least=half, two=2, zero=[0]))
    boxes = np.float32([[[i, 0, i + 1, 1] for i in range(5)]])
    for _ in range(2):
        got = session.run(None, {"boxes": boxes, "scores": [[[0.1] * 5]]})
        assert_close(got, [boxes[0, :0], np.full((1, 4), -np.inf, np.float32)])
        got = session.run(None, {"boxes": boxes, "scores": [[[0, 0.7, 0, 0.9, 0]]]})
        assert_close(got, [boxes[0, [3, 1]], boxes[0, [3]]])


def test_different_models_run_from_different_threads(on):
    def work(seed):
        size = 16 + 8 * seed
        w = floats(size, size, seed=seed)
        session = on.session(
            model("g (float[4, N] x) => (float[4, N] y) { y = MatMul(x, w) }", w=w)
        )
        for step in range(20):
            x = floats(4, size, seed=step)
            assert_close(session.run(None, {"x": x}), [x @ w], on.tolerance)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
