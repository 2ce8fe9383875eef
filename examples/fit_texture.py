"""Wraps a photo around a torus, and recovers it from pictures of that torus."""

import fitting
import numpy as np
import pumice
import scenes

TEXELS, PIXELS, VIEWS = 96, 160, 2


def main() -> None:
    arguments = fitting.parse_arguments(__doc__, 200, "photo")
    photo, random = fitting.read_photo(arguments.photo, TEXELS), np.random.default_rng(0)
    (vertices, triangles), uv = scenes.torus(48, 24)

    b = pumice.Builder()
    cameras = b.input("cameras", np.float32, [VIEWS, 4, 4])
    positions = b.op("MatMul", scenes.homogeneous(vertices), cameras)
    texture = b.constant(np.full_like(photo, 0.5), "texture")
    target = scenes.draw_textured(b, positions, triangles, uv, photo, PIXELS)
    image = scenes.draw_textured(b, positions, triangles, uv, texture, PIXELS)
    b.output("loss", fitting.squared_error(b, image, target))
    b.output("image", image)

    def feed() -> dict[str, scenes.Array]:
        return {"cameras": scenes.cameras(random, VIEWS)}

    trainer = pumice.Trainer(
        b.finish(), weights=["texture"], optimiser="adam", device=arguments.device
    )
    losses = fitting.train(trainer, feed, arguments.steps, 0.05, 0.005)
    session = pumice.InferenceSession(trainer.model(), device=arguments.device)
    (views,) = session.run(["image"], feed())
    recovered = trainer.weights()["texture"]
    pictures = {"a view": views[0], "texture": photo, "recovered": recovered}
    fitting.write_figure(arguments.figure, pictures, losses)
    print(f"{fitting.decibels(recovered, photo):.1f} dB")


if __name__ == "__main__":
    main()
