"""Moves a sphere's vertices until its silhouettes are those of a shape with six arms."""

import fitting
import numpy as np
import pumice
import scenes

PIXELS, VIEWS, STIFFNESS = 96, 6, 3


def silhouettes(
    b: pumice.Builder, vertices: pumice.Value, triangles: scenes.Array, cameras: pumice.Value
) -> pumice.Value:
    positions = b.op("MatMul", b.op("Pad", vertices, [0, 0, 0, 1], 1.0), cameras)
    indices = b.constant(triangles)
    cover = b.op("Rasterise", positions, indices, domain="pumice", height=PIXELS, width=PIXELS)
    mask = b.op("Where", scenes.covered(b, cover), 1.0, 0.0)
    return b.op("Antialias", mask, positions, indices, cover, domain="pumice")


def smoothing(mesh: scenes.Mesh) -> scenes.Array:
    """Spreads a vertex's move over its surroundings, since only the outline has gradients."""
    joined = np.zeros((len(mesh.vertices),) * 2, np.float32)
    joined[mesh.triangles, np.roll(mesh.triangles, 1, 1)] = 1
    joined = np.maximum(joined, joined.T)
    return np.linalg.inv(np.diag(1 + STIFFNESS * joined.sum(1)) - STIFFNESS * joined)


def main() -> None:
    arguments, random = fitting.parse_arguments(__doc__, 150), np.random.default_rng(0)
    sphere, fine = scenes.sphere(4), scenes.sphere(5)
    arms = fine.vertices * (0.4 + 0.6 * np.sum(fine.vertices**6, 1, keepdims=True) ** 2)

    b = pumice.Builder()
    cameras = b.input("cameras", np.float32, [None, 4, 4])
    moves = b.op("MatMul", smoothing(sphere), b.constant(0 * sphere.vertices, "moves"))
    start = b.constant(0.6 * sphere.vertices)
    pictures = {
        "start": silhouettes(b, start, sphere.triangles, cameras),
        "target": silhouettes(b, b.constant(arms), fine.triangles, cameras),
        "fitted": silhouettes(b, b.op("Add", start, moves), sphere.triangles, cameras),
    }
    b.output("loss", fitting.squared_error(b, pictures["fitted"], pictures["target"]))
    for name, value in pictures.items():
        b.output(name, value)

    def feed(count: int = VIEWS) -> dict[str, scenes.Array]:
        return {"cameras": scenes.cameras(random, count)}

    trainer = pumice.Trainer(
        b.finish(), weights=["moves"], optimiser="adam", device=arguments.device
    )
    losses = fitting.train(trainer, feed, arguments.steps, 0.03, 0.005)
    session = pumice.InferenceSession(trainer.model(), device=arguments.device)
    unseen = dict(zip(pictures, session.run(list(pictures), feed(32)), strict=True))
    fitting.write_figure(arguments.figure, {name: x[0] for name, x in unseen.items()}, losses)
    for name in ("start", "fitted"):
        ours, theirs = unseen[name] > 0.5, unseen["target"] > 0.5
        print(
            f"{name}: {np.sum(ours & theirs) / np.sum(ours | theirs):.3f} overlap in 32 new views"
        )


if __name__ == "__main__":
    main()
