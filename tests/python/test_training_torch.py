"""Gradients and training against PyTorch's, and pumice.torch."""

import copy

import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model, onnxruntime_session

pytestmark = pytest.mark.slow

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
bridge = pytest.importorskip("pumice.torch")
export_for_training = pytest.importorskip("bench.training").export_for_training
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def largest_gradient_error(module, x, device):
    """Each weight's, as a share of its largest gradient. PyTorch's are taken in float64."""
    names = [name for name, _ in module.named_parameters()]
    b = pumice.Builder()
    y = b.call(export_for_training(module, x))[0]
    seed = torch.randn_like(module(x))
    loss = b.op("Mul", y, seed.numpy())
    for name, value in zip(names, pumice.gradient(loss, list(map(b.find, names))), strict=True):
        b.output(f"d {name}", value)
    ours = pumice.InferenceSession(b.finish(), device=device).run(None, {"input": x.numpy()})

    wide = copy.deepcopy(module).double()
    theirs = torch.autograd.grad(wide(x.double()), list(wide.parameters()), seed.double())
    pairs = zip(ours, (each.numpy() for each in theirs), strict=True)
    return np.max([np.abs(got - right).max() / np.abs(right).max() for got, right in pairs])


def input_clear_of_corners(module, *shape):
    """One rectifier that rounding puts across zero moves PyTorch's own gradients by 1% or more."""
    wide, margins = copy.deepcopy(module).double().requires_grad_(False), []
    for layer in wide.modules():
        if isinstance(layer, nn.ReLU):
            layer.register_forward_pre_hook(
                lambda _, z: margins.append(z[0].abs().min() / z[0].std())
            )
    while True:
        margins.clear()
        wide((x := torch.randn(shape)).double())
        if min(margins) > 1e-5:
            return x


@pytest.mark.parametrize("training", [True, False])
def test_resnet18_gradients(device, training):
    module = torchvision.models.resnet18().train(training)
    error = largest_gradient_error(module, input_clear_of_corners(module, 3, 3, 40, 40), device)
    print(f"ResNet-18 on {device}: {error:.2g}")
    assert error <= 1e-3


def test_transformer_block_gradients(device):
    block = nn.TransformerEncoderLayer(128, 4, 512, 0, "gelu", batch_first=True)
    error = largest_gradient_error(nn.Sequential(block), torch.randn(3, 40, 128), device)
    print(f"transformer block on {device}: {error:.2g}")
    assert error <= 1e-3


def test_lstm_gradients(device):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(6, 8, batch_first=True)

        def forward(self, x):
            return self.lstm(x)[0]

    assert largest_gradient_error(Recurrent(), torch.randn(2, 5, 6), device) <= 1e-3


def small_resnet():
    block = torchvision.models.resnet.BasicBlock
    shortcut = nn.Sequential(nn.Conv2d(8, 16, 1, 2, bias=False), nn.BatchNorm2d(16))
    stem = nn.Conv2d(3, 8, 5, 2, 2, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 4)
    return nn.Sequential(*stem, block(8, 8), block(8, 16, 2, shortcut), *head)


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_the_loss_curve_follows_pytorch(device, optimiser, tmp_path):
    module, patterns = small_resnet(), torch.randn(4, 3, 32, 32)
    trainer = pumice.Trainer(
        export_for_training(module.eval(), patterns),
        loss="cross_entropy",
        optimiser=optimiser,
        momentum=0.9,
        weight_decay=1e-3,
        batch_statistics=True,
        device=device,
    )
    rate, parameters = 0.02 if optimiser == "sgd" else 0.004, module.train().parameters()
    if optimiser == "sgd":
        peer = torch.optim.SGD(parameters, rate, 0.9, weight_decay=1e-3)
    else:
        peer = torch.optim.Adam(parameters, rate, weight_decay=1e-3)

    ours, theirs = [], []
    for _ in range(40):
        targets = torch.randint(4, (16,))
        x = patterns[targets] + torch.randn(16, 3, 32, 32)
        ours.append(trainer.step({"input": x.numpy()}, targets.numpy(), rate=rate))
        peer.zero_grad()
        (loss := nn.functional.cross_entropy(module(x), targets)).backward()
        peer.step()
        theirs.append(loss.item())
    gap = np.abs(np.subtract(ours, theirs)).max()
    print(f"{optimiser} on {device}: {ours[0]:.3f} to {ours[-1]:.3f}, at most {gap:.2g} apart")
    assert theirs[-1] < theirs[0] / 3
    assert gap <= 0.01 * theirs[0]

    # PyTorch's running variance is the unbiased one, and ONNX's is not.
    trainer.save(tmp_path / "tuned.onnx")
    got = onnxruntime_session(tmp_path / "tuned.onnx").run(None, {"input": x.numpy()})
    assert_close(got, [module.eval()(x).detach().numpy()], 0.03)


TWO_WAYS = """g (double[2, 3] x, int64[2] rows, double[3] z) => (a, b, which) {
    p = MatMul(x, w)  a = Tanh(p)  picked = Gather(x, rows)  b = Mul(picked, z)
    which = ArgMax(x) }"""


def test_the_module_passes_gradcheck():
    module = bridge.Module(model(TWO_WAYS, w=np.float64(floats(3, 4))), weights=True, device="cpu")
    x, z = (torch.randn(shape).double().requires_grad_() for shape in [(2, 3), (3,)])

    def call(x, z, w):
        return torch.func.functional_call(module, {"weights.0": w}, (x, torch.tensor([1, 1]), z))

    assert module.weight_names == ["w"]
    assert torch.autograd.gradcheck(call, (x, z, module.weights[0]))


def test_the_module_trains_between_pytorch_layers(device):
    inner = nn.Sequential(nn.Linear(4, 6), nn.GELU())
    wrapped = bridge.Module(
        export_for_training(inner, torch.ones(1, 4)), weights=True, device=device
    )
    before, x = nn.Linear(3, 4), torch.randn(5, 3)
    ours, theirs = (
        torch.autograd.grad(middle(before(x)).square().sum(), [before.weight, *middle.parameters()])
        for middle in (wrapped, inner)
    )
    assert_close([each.numpy() for each in ours], [each.numpy() for each in theirs], 1e-4)


def test_the_module_refuses_to_differentiate_what_it_cannot_repeat():
    text = "g (float[9] x) => (y) { noise = RandomNormalLike(x)  y = Mul(x, noise) }"
    y = bridge.Module(model(text), device="cpu")(torch.ones(9, requires_grad=True))
    with pytest.raises(pumice.UnsupportedError, match="random numbers"):
        y.sum().backward()
