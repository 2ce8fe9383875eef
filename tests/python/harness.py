"""Small models from ONNX's text form, and comparing their results with ONNX Runtime's."""

import numpy as np
import onnx
import onnxruntime
import pumice

# The largest error that is allowed, as a share of the largest expected value.
TOLERANCE = {"fp32": 1e-3, "fp16": 3e-2}


def model(text, opset=21, **weights):
    """The serialised model whose graph and functions are `text`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    proto = onnx.parser.parse_model(header + text)
    for name, value in weights.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return proto.SerializeToString()


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def onnxruntime_session(data):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def assert_close(got, expected, tolerance=1e-5):
    """Each pair has one type and shape. Floats agree within `tolerance`, and the rest exactly."""
    assert len(got) == len(expected)
    for index, (ours, right) in enumerate(zip(got, expected, strict=True)):
        assert (ours.dtype, ours.shape) == (right.dtype, right.shape), f"output {index}"
        if right.dtype.kind == "f":
            largest = float(np.abs(right[np.isfinite(right)]).max(initial=0))
            limits = {"rtol": 0, "atol": tolerance * largest, "err_msg": f"output {index}"}
            np.testing.assert_allclose(ours.astype(np.float64), right.astype(np.float64), **limits)
        else:
            np.testing.assert_array_equal(ours, right, f"output {index}")


def agree(data, device, *feeds, tolerance=1e-5, **options):
    """Checks each feed against ONNX Runtime twice: when it is planned, and from the cache."""
    session = pumice.InferenceSession(data, device=device, **options)
    peer = onnxruntime_session(data)
    for feed in feeds * 2:
        feed = {name: np.asarray(value) for name, value in feed.items()}
        assert_close(session.run(None, feed), peer.run(None, feed), tolerance)
    return session
