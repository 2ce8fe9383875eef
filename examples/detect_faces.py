"""Draws a box around each face in a photo.

The model is YuNet: yunet_n_dynamic.onnx from github.com/ShiqiYu/libfacedetection.train.
"""

import argparse

import numpy as np
import pumice
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

STRIDES = (8, 16, 32)
Box = NDArray[np.float64]  # left, top, right, bottom


def candidates(session: pumice.InferenceSession, photo: Image.Image) -> list[tuple[float, Box]]:
    """Each cell of the model's three grids that sees a face, with its score."""
    width, height = (-(-side // 32) * 32 for side in photo.size)
    bgr = np.asarray(photo.crop((0, 0, width, height)), np.float32)[:, :, ::-1]
    names = [output.name for output in session.get_outputs()]
    outputs = session.run(names, {"input": bgr.transpose(2, 0, 1)[None]})
    grids = {name: output[0] for name, output in zip(names, outputs, strict=True)}

    found = []
    for stride in STRIDES:
        scores = np.sqrt(grids[f"cls_{stride}"] * grids[f"obj_{stride}"]).ravel()
        for cell in np.flatnonzero(scores > 0.7):
            row, column = divmod(cell, width // stride)
            box = grids[f"bbox_{stride}"][cell]
            centre, half = (
                (box[:2] + np.array([column, row])) * stride,
                np.exp(box[2:]) * stride / 2,
            )
            found.append((scores[cell], np.concatenate([centre - half, centre + half])))
    return found


def overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    both = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return float(both / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - both))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photo")
    parser.add_argument("result", help="the picture to write")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    session = pumice.InferenceSession(arguments.model, device=arguments.device)
    photo = ImageOps.exif_transpose(Image.open(arguments.photo)).convert("RGB")
    faces: list[Box] = []
    for score, box in sorted(candidates(session, photo), key=lambda found: -found[0]):
        if all(overlap(box, face) < 0.3 for face in faces):
            faces.append(box)
            ImageDraw.Draw(photo).rectangle(box.tolist(), outline="lime", width=3)
            print(f"{score:.2f}", *box.round().astype(int))
    photo.save(arguments.result)


if __name__ == "__main__":
    main()
