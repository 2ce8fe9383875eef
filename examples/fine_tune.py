"""Teaches an image classifier new classes, and writes the new model and its loss curve.

The folder of pictures has a folder for each class. A new last layer is put on the model, and then
all the weights are trained together.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import pumice
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageOps

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def read_pictures(files: list[Path], side: int) -> NDArray[np.float32]:
    pictures = [ImageOps.exif_transpose(Image.open(file)).convert("RGB") for file in files]
    squares = np.stack([np.asarray(ImageOps.fit(each, (side, side))) for each in pictures])
    return np.asarray(((squares / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2), np.float32)


def with_new_head(file: Path, features: str, width: int, classes: int) -> pumice.Model:
    # A file has one opset, so the new nodes take the model's.
    imports = onnx.load(file, load_external_data=False).opset_import
    opset = next(each.version for each in imports if each.domain in ("", "ai.onnx"))
    b = pumice.Builder()
    b.call(file)
    flat = b.op("Flatten", b.find(features), opset=opset)
    weights = b.constant(np.zeros((width, classes), np.float32), "head.weight")
    bias = b.constant(np.zeros(classes, np.float32), "head.bias")
    scores = b.op("Gemm", flat, weights, bias, opset=opset)
    b.output("class_scores", scores, np.float32, [None, classes])
    return b.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file that takes [batch, 3, side, side]")
    parser.add_argument("pictures", type=Path)
    parser.add_argument("result", type=Path, help="the model to write; the curve goes beside it")
    parser.add_argument(
        "--features", help="the value that feeds the new layer; default: the output"
    )
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rate", type=float, default=1e-4)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    known = Image.registered_extensions()
    files = sorted(f for f in arguments.pictures.glob("*/*") if f.suffix.lower() in known)
    if not files:
        parser.error(f"no folder in {arguments.pictures} has a picture")
    classes, targets = np.unique([file.parent.name for file in files], return_inverse=True)

    session = pumice.InferenceSession(arguments.model, device=arguments.device)
    name, features = session.get_inputs()[0].name, arguments.features
    features = features or session.get_outputs()[0].name
    sample = read_pictures(files[:1] * arguments.batch, arguments.side)
    width = session.run([features], {name: sample})[0][0].size
    model = with_new_head(arguments.model, features, width, len(classes))

    trainer = pumice.Trainer(model, loss="cross_entropy", optimiser="adam", device=arguments.device)
    random, losses = np.random.default_rng(0), []
    for step in range(arguments.steps):
        chosen = random.integers(len(files), size=arguments.batch)
        images = read_pictures([files[index] for index in chosen], arguments.side)
        losses.append(trainer.step({name: images}, targets[chosen], rate=arguments.rate))
        print(f"step {step + 1}: loss {losses[-1]:.4f}")
    trainer.save(arguments.result)

    figure = Figure(figsize=(6, 3), layout="constrained")
    figure.add_subplot(xlabel="step", ylabel="loss").semilogy(range(1, len(losses) + 1), losses)
    figure.savefig(arguments.result.with_suffix(".png"))
    print("classes:", *classes)


if __name__ == "__main__":
    main()
