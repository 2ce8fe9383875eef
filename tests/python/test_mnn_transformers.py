"""The operators that MNN's converter fuses under --transformerFuse."""

import mnn_wheel
import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session
from mnn_writer import single, table
from pumice import diagnostics
from single_node import slow_on_vulkan

Q, K, V = floats(1, 5, 4, 16), floats(1, 5, 2, 16), floats(1, 5, 2, 16, seed=1)
MASK = floats(1, 1, 5, 5)


def attention(*inputs, **fields):
    return single("Attention", inputs, table("AttentionParam", **{"cache": 0} | fields))


ATTENTIONS = {
    "a mask": attention(Q, K, V, MASK),
    "causal": attention(Q, K, V, np.zeros((), np.float32)),
    "packed": attention(Q, K, V, MASK, packed=1),
    "sinks": attention(Q, K, V, MASK, floats(4)),
}


@slow_on_vulkan
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_agrees_with_mnn(name, device):
    mnn_wheel.agree(ATTENTIONS[name], device, 1e-3)


def test_attention_with_its_own_cache_is_refused():
    with pytest.raises(pumice.Error, match=r"key-value cache.*without --transformerFuse"):
        pumice.InferenceSession(attention(Q, K, V, MASK, cache=1).file)


def standard(text, **feed):
    """ONNX Runtime's result for nodes that give y."""
    inputs = ", ".join(f"{'bool' if x.dtype == bool else 'float'}[] {n}" for n, x in feed.items())
    data = model(f"g ({inputs}) => (float[] y) {{ {text} }}", 23)
    return onnxruntime_session(data).run(None, feed)


def attended(q, k, v, more="", **mask):
    """For inputs of [batch, positions, heads, size]."""
    heads = f"q_num_heads = {q.shape[2]}, kv_num_heads = {k.shape[2]}{more}"
    q, k, v = (np.ascontiguousarray(x).reshape(*x.shape[:2], -1) for x in (q, k, v))
    text = f"y = Attention <{heads}> ({', '.join(['q', 'k', 'v', *mask])})"
    return standard(text, q=q, k=k, v=v, **mask)


def fmha():
    packed = floats(2, 5, 4, 3, 8)
    net = single("FmhaV2", [packed.reshape(2, 5, -1)], table("FmhaV2Param", heads=4))
    return net, attended(*np.moveaxis(packed, 3, 0))


def fmhca():
    q, packed = floats(2, 5, 4, 8), floats(2, 7, 4, 2, 8)
    inputs = [q.reshape(2, 5, -1), packed.reshape(2, 7, -1)]
    net = single("Fmhca", inputs, table("FmhcaParam", heads=4))
    return net, attended(q, *np.moveaxis(packed, 3, 0))


def batch_with_a_mask_of_integers():
    q, k, v = floats(2, 5, 4, 8), floats(2, 7, 2, 8), floats(2, 7, 2, 8, seed=1)
    allowed = floats(2, 1, 5, 7) > -0.5
    net = attention(q, k, v, allowed.astype(np.int32), scale=0.1)
    return net, attended(q, k, v, ", scale = 0.1", allowed=allowed)


def split_gelu():
    x, bias = floats(2, 5, 12), floats(12)
    first, second = np.split(x + bias, 2, -1)
    return single("SplitGeLU", [x, bias]), standard("g = Gelu(b) y = Mul(a, g)", a=first, b=second)


def group_norm():
    x, shift, gamma, beta = floats(2, 6, 3, 5), floats(2, 6), floats(6), floats(6, seed=1)
    parameter = table("GroupNorm", epsilon=0.1, gamma=gamma, beta=beta, group=2, swish=1)
    text = """n = GroupNormalization <num_groups = 2, epsilon = 0.1> (x, gamma, beta)
              s = Sigmoid(n) y = Mul(n, s)"""
    expected = standard(text, x=x + shift[..., None, None], gamma=gamma, beta=beta)
    return single("GroupNorm", [x, shift], parameter), expected


@slow_on_vulkan
@pytest.mark.parametrize(
    "make", [fmha, fmhca, batch_with_a_mask_of_integers, split_gelu, group_norm]
)
def test_what_the_wheel_cannot_run_agrees_with_onnx_runtime(make, device):
    net, expected = make()
    got = pumice.InferenceSession(net.file, device=device).run(None, net.feed)
    assert_close(got, expected, 1e-4)


@pytest.mark.slow
def test_a_diffusion_block_as_the_converter_fuses_it(device, tmp_path):
    """MNN's CPU takes Attention without a mask for causal, so the source is the reference."""
    torch = pytest.importorskip("torch")
    from bench.export import write_onnx

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = torch.nn.Conv2d(32, 32, 1), torch.nn.GroupNorm(4, 32)
            self.qkv = torch.nn.ModuleList(torch.nn.Linear(32, 32, bias=False) for _ in range(3))
            self.layer_norm, self.gate = torch.nn.LayerNorm(32), torch.nn.Linear(32, 64)
            for parameter in self.parameters():
                torch.nn.init.normal_(parameter, std=0.3)

        def forward(self, x, time):
            x = torch.nn.functional.silu(self.norm(self.conv(x) + time[:, :, None, None]))
            x = self.layer_norm(x.flatten(2).transpose(1, 2))
            batch, count, _ = x.shape
            q, k, v = (
                layer(x).reshape(batch, count, 2, 16).transpose(1, 2).reshape(batch * 2, count, 16)
                for layer in self.qkv
            )
            unused = torch.empty(q.shape[0], count, count)
            scores = torch.baddbmm(unused, q, k.transpose(1, 2), beta=0, alpha=0.25)
            x = torch.bmm(scores.softmax(-1), v).reshape(batch, 2, count, 16)
            value, gate = self.gate(x.transpose(1, 2).reshape(batch, count, 32)).chunk(2, -1)
            return torch.tanh(value * torch.nn.functional.gelu(gate))

    torch.manual_seed(0)
    source, target = tmp_path / "model.onnx", tmp_path / "model.mnn"
    feed = {"x": floats(2, 32, 3, 5), "time": floats(2, 32)}
    inputs = {name: torch.from_numpy(array) for name, array in feed.items()}
    write_onnx(Block(), inputs, ["y"], {"x": {0: "batch", 2: "h"}, "time": {0: "batch"}}, source)
    assert mnn_wheel.convert(source, target, "--transformerFuse")
    session = pumice.InferenceSession(target, device=device)
    assert_close(session.run(None, feed), onnxruntime_session(source).run(None, feed), 1e-3)
    fused = {node.op_type for step in diagnostics.profile(session, feed) for node in step.nodes}
    assert fused & {"Attention", "FmhaV2"}
