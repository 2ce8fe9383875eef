"""What is measured, and the targets."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    batch: int = 1
    torch_target: float | None = None
    """Our time over PyTorch's, at most."""
    ncnn: bool = False
    """Whether ncnn runs this row too."""
    twin: str | None = None
    """Set where the model is first converted by MNN: the row that runs it as ONNX."""

    @property
    def on_device(self) -> bool:
        """Batch 1 is timed from host memory to host memory; larger ones stay on the device."""
        return self.batch > 1


# The bandwidth rows should reach 60% of the speed of a plain copy of as many bytes.
_COPY_TARGET = 1 / 0.6

# A converted model's time over its twin's, at most.
TWIN_TARGET = 1.05

# Its steps are timed one after another, as they generate a text.
GENERATION = Row("distilgpt2", "distilgpt2")
TOKENS_PER_SECOND_TARGET = 1000

ROWS = (
    Row("resnet50", "resnet50", 1, 0.75, ncnn=True),
    Row("resnet50.mnn", "resnet50", twin="resnet50"),
    Row("mobilenet_v2", "mobilenet_v2", 1, 0.6, ncnn=True),
    Row("mobilenet_v3", "mobilenet_v3", 1, ncnn=True),
    Row("squeezenet", "squeezenet", 1, ncnn=True),
    Row("efficientnet_b0", "efficientnet_b0", 1, 0.6, ncnn=True),
    Row("bert", "bert", 1, 0.7),
    Row("vit", "vit", 1, 1.25),
    Row("resnet50@32", "resnet50", 32, 1.0),
    Row("mobilenet_v2@32", "mobilenet_v2", 32, 1.0),
    Row("mobilenet_v3@32", "mobilenet_v3", 32),
    Row("squeezenet@32", "squeezenet", 32),
    Row("efficientnet_b0@32", "efficientnet_b0", 32),
    Row("bert@32", "bert", 32),
    Row("vit@32", "vit", 32, 1.7),
    Row("product", "product", 4096, 1.9),
    GENERATION,
    Row("memory-softmax-last", "softmax_last", 64, _COPY_TARGET),
    Row("memory-softmax-middle", "softmax_middle", 64, _COPY_TARGET),
    Row("memory-one-hot", "one_hot", 64, _COPY_TARGET),
    Row("memory-dilation", "dilation", 64, _COPY_TARGET),
    Row("memory-raster-diff", "raster_diff", 64, _COPY_TARGET),
)


# pumice's largest error over the reference's largest magnitude, at most.
TOLERANCES = {"fp16": 3e-2, "fp32": 1e-3}


@dataclass(frozen=True)
class Mode:
    """One way to run pumice."""

    name: str
    precision: Literal["fp32", "fp16"] = "fp16"
    tuned: bool = True
    flags: tuple[str, ...] = ()
    pinned: bool = False
    """Batch 1 uses pinned host memory, as PyTorch does; ncnn takes any memory."""
    torch_slack: float | None = None
    """What a row's target against PyTorch is multiplied by; None where it does not apply."""
    ncnn_target: float | None = None
    """ncnn's time over ours, at least."""

    @property
    def tolerance(self) -> float:
        return TOLERANCES[self.precision]


MODES = (
    Mode("tuned", pinned=True, torch_slack=1.0, ncnn_target=6.0),
    Mode("untuned", tuned=False, pinned=True, torch_slack=1.3),
    Mode("portable", flags=("--matrices", "off"), ncnn_target=2.5),
    Mode("fp32", precision="fp32", ncnn_target=2.0),
    Mode("image", flags=("--storage", "image"), ncnn_target=1.5),
)
