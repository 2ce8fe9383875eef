"""Times the render operators: python -m bench.render [--device ID] [--rows ROW...] [--profile]

Inputs and outputs stay on the device, and a run waits for its result. Every output is first checked
against the CPU back end's, which the tests compare with the operators' formulas and with Mesa.
"""

import argparse
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pumice
from pumice import diagnostics

from bench.timing import Durations, measure
from bench.workload import Array

# The examples are scripts that know it as "scenes", and mypy allows a file only one name.
scenes = importlib.import_module("examples.scenes")

# Of the error's norm over the output's. The devices may decide a few ties differently.
TOLERANCE = 1e-2


@dataclass(frozen=True)
class Scene:
    model: pumice.Model
    feed: dict[str, Array]
    goal_ms: float


def _declare(b: pumice.Builder, feed: dict[str, Array]) -> list[pumice.Value]:
    return [b.input(name, array.dtype, array.shape) for name, array in feed.items()]


def mesh(mipmaps: bool, side: int = 1024, rings: tuple[int, int] = (250, 200)) -> Scene:
    """A textured torus of 100,000 triangles that covers most of the image: the picture, and the
    gradients of its squared error by the vertices and by 1024 x 1024 texels."""
    random = np.random.default_rng(0)
    (vertices, triangles), uv = scenes.torus(*rings, thickness=0.45)
    tilt = np.array([[1.15, 0, 0, 0], [0, 1.05, 0.15, 0.15], [0, -0.45, 0.3, 0.3]])
    waves = np.indices((side, side)).T @ random.uniform(0.02, 0.2, (2, 3))
    feed = {
        "positions": (vertices @ tilt + [0, 0, 0, 1]).astype(np.float32)[None],
        "texture": np.sin(waves, dtype=np.float32) / 2 + 0.5,
        "target": random.random((1, side, side, 3), np.float32),
    }
    b = pumice.Builder()
    positions, texture, target = _declare(b, feed)
    image = scenes.draw_textured(b, positions, triangles, uv, texture, side, mipmaps)
    error = b.op("ReduceSumSquare", b.op("Sub", image, target))
    b.output("image", image)
    for value in zip(
        ("by_positions", "by_texture"), pumice.gradient(error, [positions, texture]), strict=True
    ):
        b.output(*value)
    return Scene(b.finish(), feed, 3)


def splats(count: int = 1_000_000, width: int = 1920, height: int = 1080) -> Scene:
    """All in view, with harmonics of degree 3. Most deviations are from 0.5 to 10 pixels."""
    random = np.random.default_rng(0)
    focus, depths = 1500, random.uniform(2, 10, (count, 1))
    pixels = random.uniform(-0.5, 0.5, (count, 2)) * [width, height]
    sizes = random.lognormal(0.7, 0.7, (count, 1)) * random.lognormal(0, 0.5, (count, 3))
    arrays = {
        "positions": np.concatenate([pixels / focus * depths, depths], 1),
        "scales": sizes / focus * depths,
        "rotations": random.standard_normal((count, 4)),
        "harmonics": 0.3 * random.standard_normal((count, 16, 3), np.float32),
        "views": np.eye(4)[None],
        "lenses": np.array([[focus, focus, width / 2, height / 2]]),
        "opacities": random.beta(0.5, 1, count),
    }
    feed = {name: array.astype(np.float32) for name, array in arrays.items()}
    b = pumice.Builder()
    *geometry, opacities = _declare(b, feed)
    node = partial(b.node, domain="pumice", width=width, height=height)
    centres, covariances, colours = node("ProjectSplats", *geometry, outputs=3)
    b.output("image", node("DrawSplats", centres, covariances, opacities, colours)[0])
    return Scene(b.finish(), feed, 8)


ROWS: dict[str, Callable[[], Scene]] = {
    "mesh": partial(mesh, mipmaps=False),
    "mesh-mipmaps": partial(mesh, mipmaps=True),
    "splats": splats,
}


def time_row(name: str, device: pumice.Device, durations: Durations, profile: bool) -> None:
    scene = ROWS[name]()
    session = pumice.InferenceSession(scene.model, device=device)
    feed = {key: pumice.Tensor(device, array) for key, array in scene.feed.items()}
    outputs = {output.name: pumice.Tensor(device) for output in session.get_outputs()}
    run = partial(session.run, None, feed, into=outputs)

    expected = pumice.InferenceSession(scene.model, device="cpu").run(None, scene.feed)
    pairs = zip(run(), expected, strict=True)
    error = np.max(
        [np.linalg.norm(got.numpy() - want) / np.linalg.norm(want) for got, want in pairs]
    )
    if not error <= TOLERANCE:
        raise SystemExit(f"{name}: an output is off by {error:.2g} of its norm")

    result = measure(run, durations, session.device_info.name, float(error))
    print(
        f"{name}: median {result.median_ms:.2f} ms, least {result.min_ms:.2f} ms, "
        f"goal {scene.goal_ms} ms, error {error:.1e}, on {result.device}"
    )
    for dispatch in diagnostics.profile(session, feed) if profile else ():
        operators = " ".join(dict.fromkeys(node.op_type for node in dispatch.nodes))
        print(f"  {dispatch.microseconds:7.1f} us  {dispatch.kind} {dispatch.sizes}: {operators}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--profile", action="store_true", help="time each kernel too")
    arguments = parser.parse_args()
    device = pumice.Device(arguments.device)
    for name in arguments.rows:
        time_row(name, device, Durations(warmup=2, timed=1), arguments.profile)


if __name__ == "__main__":
    main()
