"""Fits 3-D Gaussian splats to a photo, as one camera sees them."""

from functools import partial

import fitting
import numpy as np
import pumice

PIXELS, COUNT, DISTANCE = 128, 1500, 4


def main() -> None:
    arguments = fitting.parse_arguments(__doc__, 300, "photo")
    photo, random = fitting.read_photo(arguments.photo, PIXELS), np.random.default_rng(0)

    b = pumice.Builder()
    weights = {
        "positions": random.uniform(-10, 10, (COUNT, 3)) * [1, 1, 0.1],
        "log_scales": np.full((COUNT, 3), np.log(10 / np.sqrt(COUNT))),
        "rotations": random.standard_normal((COUNT, 4)),
        "harmonics": np.zeros((COUNT, 1, 3)),
        "logits": np.zeros(COUNT),
    }
    positions, log_scales, rotations, harmonics, logits = (
        b.constant(array.astype(np.float32), name) for name, array in weights.items()
    )
    view = np.eye(4, dtype=np.float32)
    view[2, 3] = 10 * DISTANCE
    lens = PIXELS / 2 * np.array([DISTANCE, DISTANCE, 1, 1], np.float32)
    node = partial(b.node, domain="pumice", height=PIXELS, width=PIXELS)
    geometry = positions, b.op("Exp", log_scales), rotations
    centres, covariances, colours = node(
        "ProjectSplats", *geometry, harmonics, view[None], lens[None], outputs=3
    )
    (rgba,) = node("DrawSplats", centres, covariances, b.op("Sigmoid", logits), colours)
    image = b.op("Slice", rgba, [0], [3], [3])
    b.output("loss", fitting.squared_error(b, image, b.input("photo", np.float32, photo.shape)))
    b.output("image", image)

    trainer = pumice.Trainer(
        b.finish(), weights=list(weights), optimiser="adam", device=arguments.device
    )
    losses = fitting.train(trainer, lambda: {"photo": photo}, arguments.steps, 0.1, 0.01)
    session = pumice.InferenceSession(trainer.model(), device=arguments.device)
    (fitted,) = session.run(["image"], {"photo": photo})[0]
    fitting.write_figure(arguments.figure, {"photo": photo, f"{COUNT} splats": fitted}, losses)
    print(f"{fitting.decibels(fitted, photo):.1f} dB")


if __name__ == "__main__":
    main()
