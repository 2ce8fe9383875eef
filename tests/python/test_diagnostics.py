"""Profiles, dumps and the check against the reference."""

import json

import numpy as np
import onnx
import pumice
import pytest
from harness import assert_close, floats, model
from pumice import diagnostics

LAYERS = """g (float[8, 32] x) => (float[8, 32] y) {
    [widen] a = MatMul(x, w)
    [bend] b = Relu(a)
    [mix] c = MatMul(b, w)
    [shrink] d = MatMul(c, v)
    y = Softmax(d)
}"""
FEED = {"x": floats(8, 32)}


def layers(scale):
    return model(LAYERS, w=floats(32, 32) * scale, v=floats(32, 32) / (200 * scale**2))


def test_a_profile_has_each_dispatch_with_its_nodes(device):
    session = pumice.InferenceSession(layers(1), device=device)
    dispatches = diagnostics.profile(session, FEED)
    first = dispatches[0]
    assert first.nodes == [("widen", "MatMul"), ("bend", "Relu")]
    assert (first.kind, first.sizes) == ("contract", "M=8 N=32 K=32")
    assert first.flops >= 2 * 8 * 32 * 32
    assert dispatches[-1].nodes[-1] == ("y", "Softmax")
    assert {dispatch.device for dispatch in dispatches} == {session.device_info.id}
    assert sum(dispatch.microseconds for dispatch in dispatches) > 0


def test_a_dump_shows_each_stage_even_of_a_cached_plan(device):
    session = pumice.InferenceSession(layers(1), device=device)
    before = session.run(None, FEED)
    texts = dict(diagnostics.dump(session, FEED))
    assert "contract" in texts["primitives"] and "contract" in texts["kernels"]
    assert ("void main()" in texts.get("glsl", "")) == (device != "cpu")
    assert_close(session.run(None, FEED), before, tolerance=0)


def test_a_dump_has_the_shaders_that_a_run_would_use(vulkan):
    own = pumice.Device(vulkan, cache="")
    text = LAYERS.replace("[8, 32]", "[N, 32]")
    session = pumice.InferenceSession(model(text, w=floats(32, 32), v=floats(32, 32)), device=own)
    shown = []
    for get_ready in (session.prepare, lambda feed: session.run(None, feed)):
        feed = {"x": floats(40 + len(shown), 32)}
        get_ready(feed)
        before = diagnostics.counters(own).shaders_compiled
        shown.append([text for stage, text in diagnostics.dump(session, feed) if stage == "glsl"])
        assert diagnostics.counters(own).shaders_compiled == before
    assert shown[0] and shown[1] and shown[0] != shown[1]


def test_a_dump_shows_the_body_of_a_loop_that_has_run():
    text = """g (float[1] x) => (float[1] y) {
        y = Loop(many, "", x) <
            body = step (int64 i, bool c, float[1] v) => (bool c, float[1] u) { [turn] u = Cos(v) }
        >
    }"""
    session = pumice.InferenceSession(model(text, many=3000), device="cpu")
    session.run(None, {"x": [1]})
    dumped = diagnostics.dump(session, {"x": [1]})
    assert sum(stage == "kernels" and '"turn"' in text for stage, text in dumped) == 1


def test_names_stay_text_in_every_stage(device):
    proto = onnx.load_from_string(layers(1))
    name = proto.graph.node[0].name = '*/\n#error "\x1b[2J %n \\'
    session = pumice.InferenceSession(proto.SerializeToString(), device=device)
    assert diagnostics.profile(session, FEED)[0].nodes[0].name == name
    texts = "".join(text for _, text in diagnostics.dump(session, FEED))
    assert json.dumps(name) in texts.replace("\\u000a", "\\n")
    assert "\x1b" not in texts and "\n#error" not in texts


def test_check_finds_nothing_in_a_sound_run(device):
    report = diagnostics.check(pumice.InferenceSession(layers(1), device=device), FEED)
    assert (report.finding, report.values_compared, report.tolerance) == (None, 5, 1e-3)
    assert report.error < 1e-4


def test_check_names_the_first_node_beyond_the_tolerance(device):
    text = """g (float[8, 2000] x) => (float[8, 8] y) {
        [exact] t = Transpose(x)
        [rounded] p = MatMul(x, t)
        y = Neg(p)
    }"""
    session = pumice.InferenceSession(model(text), device=device)
    report = diagnostics.check(session, {"x": floats(8, 2000)}, tolerance=1e-12)
    assert (report.finding, report.node_index, report.value_name) == ("diverges", 1, "p")
    assert report.node == ("rounded", "MatMul")
    assert report.error > 1e-12


def test_check_bisects_when_storing_every_value_hides_the_fault():
    calls = []

    def fickle(x):
        """Right only for the reference, and for the run that stores every value."""
        calls.append(x)
        return x if len(calls) in (2, 3) else x + 1

    text = """g (float[4] x) => (float[4] y) {
        a = Neg(x) b = Neg(a) [culprit] c = local.Fickle(b) d = Neg(c) e = Neg(d) y = Neg(e)
    }"""
    operators = [pumice.Operator("Fickle", "local", compute=fickle)]
    session = pumice.InferenceSession(model(text), device="cpu", operators=operators)
    report = diagnostics.check(session, {"x": floats(4)})
    assert (report.finding, report.node.name) == ("diverges", "culprit")


@pytest.mark.unclamped
def test_check_finds_an_overflow_of_fp16_that_fp32_nodes_cures(vulkan):
    data = layers(100)
    report = diagnostics.check(pumice.InferenceSession(data, device=vulkan, precision="fp16"), FEED)
    assert report.finding
    assert report.node.name in ("mix", "shrink")

    names = ["mix", "shrink"]
    cured = pumice.InferenceSession(data, device=vulkan, precision="fp16", fp32_nodes=names)
    assert diagnostics.check(cured, FEED).finding is None
    assert np.isfinite(cured.run(None, FEED)[0]).all()
