"""Meshes, cameras and a way to draw them, for the render examples."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pumice
from numpy.typing import NDArray

Array = NDArray[Any]


class Mesh(NamedTuple):
    vertices: Array
    """[V, 3]"""
    triangles: Array
    """[T, 3]"""


def torus(around: int, across: int, thickness: float = 0.35) -> tuple[Mesh, Array]:
    """Lies within the unit sphere. Also gives each corner's texture coordinates, [T, 3, 2]."""
    cells = np.stack(np.meshgrid(np.arange(around), np.arange(across), indexing="ij"), -1)
    u, v = np.moveaxis(2 * np.pi * cells / [around, across], -1, 0)
    radius = 1 - thickness + thickness * np.cos(v)
    vertices = np.stack([radius * np.cos(u), radius * np.sin(u), thickness * np.sin(v)], -1)
    halves = np.array([[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]])
    corners = (cells[:, :, None, None] + halves).reshape(-1, 3, 2)
    triangles = corners[..., 0] % around * across + corners[..., 1] % across
    mesh = Mesh(vertices.reshape(-1, 3).astype(np.float32), triangles.astype(np.int32))
    return mesh, (corners / [around, across]).astype(np.float32)


def sphere(divisions: int) -> Mesh:
    """An octahedron whose triangles are cut in four so many times."""
    signs = np.array(list(np.ndindex(2, 2, 2))) * 2.0 - 1
    corners = signs[:, None] * np.eye(3)
    for _ in range(divisions):
        points = np.concatenate([corners, corners + np.roll(corners, -1, 1)], 1)
        points /= np.linalg.norm(points, axis=-1, keepdims=True)
        corners = points[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3, 3)
    vertices, triangles = np.unique(corners.reshape(-1, 3).round(9), axis=0, return_inverse=True)
    return Mesh(vertices.astype(np.float32), triangles.reshape(-1, 3).astype(np.int32))


def homogeneous(vertices: Array) -> Array:
    return np.pad(vertices, [(0, 0), (0, 1)], constant_values=1)


def cameras(random: np.random.Generator, count: int, distance: float = 3) -> Array:
    """Look at the unit sphere from all sides. `homogeneous(vertices) @ cameras` is clip space."""
    turns, rest = np.linalg.qr(random.standard_normal((count, 3, 3)))
    turns *= np.sign(np.diagonal(rest, 0, 1, 2))[:, None]  # QR alone favours some directions
    near, far, zoom = 0.1, 10, 0.95 * np.sqrt(distance**2 - 1)
    slope = (far + near) / (far - near)
    lens = np.array([[zoom, 0, 0, 0], [0, zoom, 0, 0], [0, 0, slope, 1]])
    origin = [0, 0, slope * distance - 2 * far * near / (far - near), distance]
    return np.concatenate([turns @ lens, np.tile(origin, (count, 1, 1))], 1, dtype=np.float32)


def draw_textured(
    b: pumice.Builder,
    positions: Any,
    triangles: Array,
    uv: Array,
    texture: Any,
    side: int,
    mipmaps: bool = True,
) -> pumice.Value:
    """A mesh in clip space on black, [N, side, side, C]. `uv` is [T, 3, 2]."""
    op = partial(b.op, domain="pumice")
    indices = b.constant(triangles)
    cover, weights, _, slopes = b.node(
        "Rasterise", positions, indices, outputs=4, domain="pumice", height=side, width=side
    )
    # Coordinates jump at a seam, so every corner has its own.
    corners = b.constant(uv.reshape(-1, 2)), b.constant(np.arange(uv.size // 2).reshape(-1, 3))
    points = op("Interpolate", *corners, cover, weights)
    point_slopes = op("Interpolate", *corners, cover, slopes) if mipmaps else None
    colours = op("Texture", texture, points, point_slopes)
    image = b.op("Where", covered(b, cover), colours, 0.0)
    return op("Antialias", image, positions, indices, cover)


def covered(b: pumice.Builder, cover: pumice.Value) -> pumice.Value:
    """Whether each pixel sees a triangle, [N, H, W, 1]."""
    return b.op("Unsqueeze", b.op("GreaterOrEqual", cover, np.int32(0)), [3])
