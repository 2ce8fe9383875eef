"""ONNX's own node cases, and what an engine makes of each."""

import functools
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pumice
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from pumice import backend, diagnostics

ORDINARY_TYPES = {
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.BOOL,
    TensorProto.INT8,
    TensorProto.INT16,
    TensorProto.INT32,
    TensorProto.INT64,
    TensorProto.UINT8,
}

PLANNED = "a few numbers that the host needs next"

# The inputs whose elements decide a shape or a path, by the standard's text of each operator.
DECIDING_INPUTS = {
    "ConstantOfShape": slice(0, 1),
    "Expand": slice(1, 2),
    "If": slice(0, 1),
    "Loop": slice(0, 2),
    "Pad": slice(1, None, 2),
    "Range": slice(0, 3),
    "Reshape": slice(1, 2),
    "Slice": slice(1, 5),
    "Split": slice(1, 2),
}


@dataclass(frozen=True)
class Outcome:
    failure: str | None = None
    fallbacks: frozenset[str] = frozenset()  # why parts of it left the device
    planned: frozenset[str] = frozenset()  # the nodes that the host worked out for the planner


@functools.cache
def all_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


def is_ordinary(case):
    """Whether its inputs and outputs are all tensors of the everyday types."""
    values = [*case.model.graph.input, *case.model.graph.output]
    return all(value.type.tensor_type.elem_type in ORDINARY_TYPES for value in values)


def has_newest_opset(case):
    return any(opset.version == onnx.defs.onnx_opset_version() for opset in case.model.opset_import)


def _nodes(graph):
    """Each node, in subgraphs too, with the values that its outputs come from."""
    for node in graph.node:
        subgraphs = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        sources = [*node.input, *(value.name for inner in subgraphs for value in inner.output)]
        yield node, [] if node.op_type in ("Shape", "Size") else sources
        for inner in subgraphs:
            yield from _nodes(inner)


def deciding_nodes(case):
    """The names of the nodes whose results go into a shape, a condition or a trip count."""
    nodes = list(_nodes(case.model.graph))
    makers = {output: (node, sources) for node, sources in nodes for output in node.output}
    waiting = [
        v for node, _ in nodes for v in node.input[DECIDING_INPUTS.get(node.op_type, slice(0))]
    ]
    names = set()
    while waiting:
        if found := makers.pop(waiting.pop(), None):
            node, sources = found
            names.add(node.name or node.output[0])
            waiting += sources
    return names


def has_pinned_onnx():
    """Whether this is the release that failures.txt and the operator table were written for."""
    pins = (Path(__file__).parents[2] / "scripts" / "requirements-test.txt").read_text().split()
    return f"onnx=={onnx.__version__}" in pins


def known_failures(device):
    """The reason for each case of failures.txt that fails on this kind of device."""
    failures, reason = {}, None
    for line in Path(__file__).with_name("failures.txt").read_text().splitlines():
        if line.startswith("["):
            reason = line.strip("[]")
        elif line and not line.startswith("#"):
            name, _, only_on = line.partition(" ")
            if device.startswith(only_on):
                failures[name] = reason
    return failures


def _as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _check(case, run):
    """Raises unless `run` gives the case's outputs, by ONNX's own comparison."""
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, map(_as_array, inputs), strict=True))
        expected = list(map(_as_array, outputs))
        Runner.assert_similar_outputs(expected, list(run(feed)), case.rtol, case.atol)
    return feed


def _summary(error):
    return " ".join(str(error).split())[:300] or type(error).__name__


def run_in_pumice(case, device):
    try:
        prepared = backend.prepare(case.model, device)
        feed = _check(case, prepared.run)
        dispatches = diagnostics.profile(prepared.session, feed)
    except (pumice.Error, AssertionError, TypeError) as error:
        return Outcome(_summary(error))
    return Outcome(
        fallbacks=frozenset(filter(None, (d.fallback_reason for d in dispatches))),
        planned=frozenset(
            n.name for d in dispatches if d.fallback_reason == PLANNED for n in d.nodes
        ),
    )


def run_in_onnxruntime(case):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        _check(case, lambda feed: session.run(None, feed))
    except Exception as error:  # its errors share no narrower base
        return Outcome(_summary(error))
    return Outcome()
