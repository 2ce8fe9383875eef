"""The standard networks in PyTorch, with seeded random weights that give a telling output.

As initialised, activations vanish or the head is zero, and any engine would seem right. So each
classifier is calibrated on random images, layer by layer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchvision
from torch import Tensor, nn

SAMPLES = 4
TOKENS = 128
PRODUCT_SIZE = 4096


@dataclass(frozen=True)
class Network:
    module: nn.Module
    samples: dict[str, Tensor]
    """A batch of inputs, in the order of the module's arguments."""


def random_images(count: int) -> Tensor:
    """Images that differ in colour and in grain, since pooling averages plain noise away."""
    images = torch.randn(count, 3, 1, 1) * 0.6
    for side in (4, 14, 56, 224):
        noise = nn.functional.interpolate(torch.randn(count, 3, side, side), 224, mode="bilinear")
        images = images + noise * torch.rand(count, 3, 1, 1)
    return images


def _standardise(layer: nn.Module, _inputs: object, output: Tensor) -> Tensor:
    """A forward hook: rescales the layer so that this output has unit variance."""
    assert isinstance(layer, nn.Conv2d | nn.Linear)
    deviation = output.std()
    for parameter in layer.parameters():
        parameter /= deviation
    return output / deviation


def _centre(head: nn.Module, _inputs: object, output: Tensor) -> None:
    """A forward hook: takes off most of what all images share, so that their logits differ.

    Taking off all of it would leave FP16's rounding errors too large a part of the rest.
    """
    assert isinstance(head, nn.Conv2d | nn.Linear)
    assert head.bias is not None
    head.bias -= 0.85 * output.transpose(0, 1).flatten(1).mean(1)


def _adopt_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
    """A forward pre-hook: makes the batch norm's statistics those of this input."""
    assert isinstance(norm, nn.BatchNorm2d)
    variance, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
    # The floor keeps nearly constant channels from amplifying rounding errors.
    norm.running_var = variance + 0.1 * variance.mean()


def _calibrate(module: nn.Module, images: Tensor) -> None:
    layers = [m for m in module.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=layer.weight[0].numel() ** -0.5)
        if layer.bias is not None:
            nn.init.normal_(layer.bias, std=0.1)
    hooks = [layer.register_forward_hook(_standardise) for layer in layers]
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            # A positive shift leaves most units active. With half of them off, a random network
            # is chaotic, and FP16's rounding grows until it swamps the output.
            nn.init.uniform_(norm.weight, 0.5, 1.0)
            nn.init.uniform_(norm.bias, 0.5, 1.0)
            hooks.append(norm.register_forward_pre_hook(_adopt_statistics))
    hooks.append(layers[-1].register_forward_hook(_centre))
    module(images)
    for hook in hooks:
        hook.remove()


def _classifier(name: str) -> Network:
    module = torchvision.models.get_model(name).eval()
    images = random_images(SAMPLES)
    _calibrate(module, images)
    return Network(module, {"image": images})


class _Encoder(nn.Module):  # type: ignore[misc]
    """BERT from tokens and a padding mask to the last hidden state."""

    def __init__(self, bert: nn.Module) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        # Given a plain mask, transformers inspects it on the host, which no CUDA graph can hold.
        half_or_float = next(self.bert.parameters()).dtype
        padding = 1 - attention_mask[:, None, None, :].to(half_or_float)
        bias = padding * torch.finfo(half_or_float).min
        hidden: Tensor = self.bert(input_ids, attention_mask=bias).last_hidden_state
        return hidden


def _bert() -> Network:
    import transformers  # it takes seconds, and only this network needs it

    config = transformers.BertConfig()
    module = _Encoder(transformers.BertModel(config, add_pooling_layer=False)).eval()
    for name, parameter in module.named_parameters():
        # Biases start at 0 and norms at 1, which an exporter would share and an engine drop.
        if parameter.dim() == 1:
            nn.init.normal_(parameter, mean=float(name.endswith("LayerNorm.weight")), std=0.05)
    tokens = torch.randint(config.vocab_size, (SAMPLES, TOKENS))
    lengths = torch.randint(TOKENS // 2, TOKENS, (SAMPLES, 1))
    mask = (torch.arange(TOKENS) < lengths).long()
    return Network(module, {"input_ids": tokens, "attention_mask": mask})


def _product() -> Network:
    """Each row of the left matrix is an item of the batch."""
    module = nn.Linear(PRODUCT_SIZE, PRODUCT_SIZE, bias=False).half().eval()
    return Network(module, {"rows": torch.randn(61, PRODUCT_SIZE).half()})


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet50": partial(_classifier, "resnet50"),
    "mobilenet_v2": partial(_classifier, "mobilenet_v2"),
    "mobilenet_v3": partial(_classifier, "mobilenet_v3_large"),
    "squeezenet": partial(_classifier, "squeezenet1_1"),
    "efficientnet_b0": partial(_classifier, "efficientnet_b0"),
    "vit": partial(_classifier, "vit_b_16"),
    "bert": _bert,
    "product": _product,
}


def build_network(name: str) -> Network:
    """The same network in every process."""
    torch.manual_seed(0)
    with torch.no_grad():
        network = NETWORKS[name]()
    network.module.requires_grad_(False)
    return network
