"""A pytest plugin that keeps the small models that the tests run, as seeds for the fuzzers.

PYTHONPATH=tests/fuzz python -m pytest -p seeds --seeds FOLDER
"""

import collections
import contextlib
import hashlib
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pumice
import pytest
from google.protobuf.message import DecodeError
from pumice.training import save_model

LARGEST_FILE = 8192
LARGEST_FEED = 20_000  # elements
MOST_ALIKE = 2
LARGEST_SETTING = 4  # elements of a float input whose value may matter, such as a scale


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="where to keep the models")


def file_of(model):
    if model.source is not None:
        return model.source.read_bytes() if isinstance(model.source, Path) else model.source
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, path := Path(folder, "built.onnx"))
        return path.read_bytes()


def with_feed(file, feed, largest_constant):
    """A target makes up its inputs, so floats keep only their shapes and the rest turn constant."""
    proto = onnx.load_from_string(file)
    for value in proto.graph.input:
        if (array := feed.get(value.name)) is None:
            continue
        if array.dtype.kind != "f" or array.size <= largest_constant:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, array.shape))
    return proto.SerializeToString()


def seeds_of(model, feed):
    """The files, with small floats as constants and as inputs, and what makes them like others."""
    file = file_of(model)
    try:
        proto = onnx.load_from_string(file)
    except DecodeError:
        return {file}, len(file) // 8
    nodes = {(n.op_type, len(n.input), *(a.name for a in n.attribute)) for n in proto.graph.node}
    return {with_feed(file, feed, size) for size in (LARGEST_SETTING, 0)}, frozenset(nodes)


@pytest.fixture(scope="session", autouse=True)
def keep_seeds(request):
    folder = request.config.getoption("seeds").resolve()  # some tests change the directory
    seen = collections.Counter()
    folder.mkdir(parents=True, exist_ok=True)
    run = pumice.InferenceSession.run

    def run_and_keep(session, names, input_feed, *arguments, **options):
        results = run(session, names, input_feed, *arguments, **options)
        feed = {k: v for k, v in input_feed.items() if isinstance(v, np.ndarray)}
        if vars(session).get("seeded") or sum(v.size for v in feed.values()) > LARGEST_FEED:
            return results
        session.seeded = True
        with contextlib.suppress(pumice.Error, ValueError):
            files, kind = seeds_of(session._model, feed)
            if max(map(len, files)) <= LARGEST_FILE and seen[kind] < MOST_ALIKE:
                seen[kind] += 1
                for file in files:
                    (folder / hashlib.sha1(file).hexdigest()).write_bytes(file)
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pumice.InferenceSession, "run", run_and_keep)
        yield
