"""What the render examples share: their arguments, the training loop and the figure."""

import argparse
from collections.abc import Callable, Mapping

import numpy as np
import pumice
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from scenes import Array


def parse_arguments(description: str, steps: int, *inputs: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    for name in inputs:
        parser.add_argument(name)
    parser.add_argument("figure", help="the image file to write")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--steps", type=int, default=steps)
    return parser.parse_args()


def read_photo(path: str, side: int) -> Array:
    """Its middle square, from 0 to 1."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    return np.asarray(ImageOps.fit(photo, (side, side)), np.float32) / 255


def squared_error(b: pumice.Builder, got: pumice.Value, want: pumice.Value) -> pumice.Value:
    error = b.op("Sub", got, want)
    return b.op("ReduceMean", b.op("Mul", error, error), keepdims=0)


def decibels(got: Array, want: Array) -> float:
    """The peak signal-to-noise ratio."""
    return float(-10 * np.log10(np.mean((got - want) ** 2)))


def train(
    trainer: pumice.Trainer,
    feed: Callable[[], dict[str, Array]],
    steps: int,
    first: float,
    last: float,
) -> list[float]:
    """The rate falls from `first` to `last`. Gives each step's loss."""
    return [trainer.step(feed(), rate=rate) for rate in np.geomspace(first, last, steps)]


def write_figure(path: str, pictures: Mapping[str, Array], losses: list[float]) -> None:
    figure = Figure((2.2 * (len(pictures) + 1), 2.3), layout="constrained")
    *panels, curve = np.ravel(figure.subplots(1, len(pictures) + 1))
    for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
        panel.imshow(picture.clip(0, 1), cmap="gray")
        panel.set_title(title)
        panel.set_axis_off()
    curve.semilogy(losses)
    curve.set(title="loss", xlabel="step")
    figure.savefig(path, dpi=80)
