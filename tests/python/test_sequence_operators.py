"""Recurrent layers, Einsum and Fourier transforms, beyond what ONNX's own cases cover."""

import numpy as np
import pytest
from single_node import Draw, Node, Weight, cases, slow_on_vulkan

draw = Draw()


def recurrent(op_type, direction="forward", lengths=None, steps=5, **attributes):
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type]
    ways, batch, features, size = 1 + (direction == "bidirectional"), 3, 6, 4
    shapes = [(gates * size, features), (gates * size, size), (2 * gates * size,)]
    inputs = [draw.normal(steps, batch, features)]
    inputs += [Weight(draw.normal(ways, *shape) / 2) for shape in shapes]
    inputs += [lengths, draw.normal(ways, batch, size)]
    if op_type == "LSTM":
        inputs += [draw.normal(ways, batch, size), Weight(draw.normal(ways, 3 * size))]
    outputs = 3 if op_type == "LSTM" else 2
    return Node(op_type, inputs, outputs, hidden_size=size, direction=direction, **attributes)


RAGGED = np.int32([5, 2, 3])
LAYERS = {
    "rnn-ragged": recurrent("RNN", "bidirectional", RAGGED),
    "rnn-activations": recurrent(
        "RNN", "bidirectional", activations=["Relu", "Softsign"], clip=2.0
    ),
    "gru-reverse": recurrent("GRU", "reverse", Weight(RAGGED)),
    "gru-linear-before-reset": recurrent("GRU", "bidirectional", linear_before_reset=1),
    "gru-parameters": recurrent(
        "GRU",
        activations=["HardSigmoid", "ScaledTanh"],
        activation_alpha=[0.3, 0.7],
        activation_beta=[0.4, 1.2],
    ),
    "lstm-ragged": recurrent("LSTM", "bidirectional", RAGGED),
    "lstm-full-lengths": recurrent("LSTM", lengths=Weight(np.int32([5, 5, 5]))),
    "lstm-coupled-and-clipped": recurrent("LSTM", input_forget=1, clip=0.8),
    "lstm-parameters": recurrent(
        "LSTM", activations=["sigmoid", "leakyrelu", "elu"], activation_alpha=[0.2, 0.6]
    ),
}


@slow_on_vulkan
@cases(LAYERS)
def test_recurrent_layers_match_onnx_runtime(node, device):
    node.check(device)


def test_an_empty_sequence_keeps_its_state():
    node = recurrent("GRU", steps=0)
    node.check("cpu", [np.zeros((0, 1, 3, 4), np.float32), node.feed["x5"]])


@slow_on_vulkan
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("ij,ij,ij->j", [(2, 3), (1, 3), (2, 1)]),
        ("iij,jkk", [(3, 3, 4), (4, 2, 2)]),
        ("b...a,...c->c...", [(2, 3, 1, 4), (5, 6)]),
        ("aB...", [(2, 3, 4)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_matches_numpy(equation, shapes, device):
    operands = [Draw(k).normal(*shape) for k, shape in enumerate(shapes)]
    expected = np.asarray(np.einsum(equation, *operands))
    Node("Einsum", operands, equation=equation).check(device, [expected])


def parts(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)


# One product; two passes; a radix above the usual; a prime; three passes.
@slow_on_vulkan
@pytest.mark.parametrize("length", [1, 400, 1200, 67 * 71, 521, 1 << 16])
def test_dft_matches_numpy(length, device):
    x = Draw().normal(2, length, 2)
    signal = x[..., 0] + 1j * x[..., 1]
    Node("DFT", [x]).check(device, [parts(np.fft.fft(signal))])
    Node("DFT", [x], inverse=1).check(device, [parts(np.fft.ifft(signal))])


@slow_on_vulkan
@pytest.mark.parametrize("length", [6, 15, 1024])
def test_one_sided_dft_pads_or_cuts_its_input(length, device):
    x, size, axis = Draw().normal(9, 3, 2), np.int64(length), np.int64(0)
    forward = np.fft.rfft(x[..., 0], length, 0)
    Node("DFT", [x[..., :1], size, axis], onesided=1).check(device, [parts(forward)])
    backward = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length, 0)
    Node("DFT", [x, size, axis], onesided=1, inverse=1).check(device, [parts(backward)[..., :1]])


SIGNALS = {
    "stft": Node("STFT", [draw.normal(2, 1000, 1), np.int64(160), draw.normal(400)]),
    "stft-without-parts": Node(
        "STFT", [draw.normal(2, 50), np.int64(7), None, np.int64(16)], onesided=0
    ),
    "mel": Node("MelWeightMatrix", [*np.int64([40, 512, 16000]), *np.float32([20, 7600])]),
}


@slow_on_vulkan
@cases(SIGNALS)
def test_signal_operators_match_onnx_runtime(node, device):
    node.check(device)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (recurrent("RNN", steps=40000), "40000 steps; the limit is 32768"),
        (recurrent("GRU", activations=["Tanh"]), "needs 2 activations"),
        (recurrent("RNN", activations=["Cosine"]), "Cosine"),
        (recurrent("RNN", lengths=np.int32([1])), "sequence_lens"),
        (Node("Einsum", [draw.normal(2, 3)], equation="ii"), "two sizes"),
        (Node("Einsum", [draw.normal(2, 3)], equation="ijk"), "does not fit"),
        (Node("Einsum", [draw.normal(2, 3)], equation="ij,jk"), "one term for each"),
        (Node("Einsum", [draw.normal(2, 3)], equation="ij->k"), "come from the inputs"),
        (Node("Einsum", [draw.normal(2, 3)], equation="i.j"), "more than letters"),
        (Node("DFT", [draw.normal(1, 4, 3)]), "must be 1 or 2"),
        (Node("DFT", [draw.normal(1, 4, 1), np.int64(65537)]), "prime factor"),
        (Node("STFT", [draw.normal(1, 9, 1), np.int64(0), draw.normal(4)]), "every 0"),
        (Node("HannWindow", [np.int64(1 << 40)]), "more than 16777216"),
    ],
)
def test_refusals(node, message):
    node.refuses(message)
