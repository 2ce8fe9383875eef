"""The render operators as plain float64 formulas, with no tiles, atlases or tables."""

import itertools
import math

import numpy as np
import pumice


def run(device, op_type, inputs, outputs=1, seeds=None, wrt=(), **attributes):
    """One node's outputs. With `seeds`, a weight for each output or None, the gradients instead."""
    b = pumice.Builder()
    feed = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs)}
    values = [b.input(name, x.dtype, x.shape) for name, x in feed.items()]
    domain = "" if op_type == "GridSample" else "pumice"
    results = b.node(op_type, *values, outputs=outputs, domain=domain, **attributes)
    if seeds:
        weighted = [b.op("Mul", y, s) for y, s in zip(results, seeds, strict=True) if s is not None]
        total = b.op("Sum", *(b.op("ReduceSum", y, keepdims=0) for y in weighted))
        results = pumice.gradient(total, [values[k] for k in wrt])
    for k, result in enumerate(results):
        b.output(f"y{k}", result)
    return pumice.InferenceSession(b.finish(), device=device).run(None, feed)


def assert_slopes(formula, inputs, seeds, wrt, gradients, step=1e-7, tolerance=2e-3):
    """Each gradient agrees with central differences of `formula` along a few random directions."""
    random = np.random.default_rng(0)

    def total(k, shift):
        moved = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
        moved[k] = moved[k] + shift
        pairs = zip(formula(*moved), seeds, strict=True)
        return sum(np.sum(y * s, dtype=np.float64) for y, s in pairs if s is not None)

    for k, got in zip(wrt, gradients, strict=True):
        assert got.shape == inputs[k].shape
        assert np.any(got), f"input {k}"
        for _ in range(3):
            way = random.standard_normal(got.shape)
            slope = (total(k, step * way) - total(k, -step * way)) / (2 * step)
            error = abs(np.vdot(got, way) - slope)
            assert error <= tolerance * np.linalg.norm(got), f"input {k}"


# ---- Triangles ----


def solve_weights(corners, height, width, shift=(0, 0)):
    """The weights that blend the corners [..., H, W, 3, 4] to a point that each pixel sees."""
    y, x = np.mgrid[:height, :width]
    ray = [(2 * (x + shift[0]) + 1) / width - 1, (2 * (y + shift[1]) + 1) / height - 1, 1 + 0 * x]
    inverse = np.linalg.inv(corners[..., [0, 1, 3]].astype(np.float64))
    return np.einsum("...i,...ij->...j", np.stack(ray, -1), inverse)


def cover(positions, triangles, height, width):
    corners = positions[:, triangles][:, :, None, None]
    raw = solve_weights(corners, height, width)  # scaled so that w is 1
    depths = np.sum(raw * corners[..., 2], -1)
    depths[np.any(raw < 0, -1) | (np.abs(depths) > 1)] = np.inf
    return np.where(np.isfinite(depths.min(1)), depths.argmin(1), -1).astype(np.int32)


def rasterise(positions, triangles, seen):
    """The weights, depth and slopes for the triangles that the pixels see."""
    corners = positions[np.arange(len(seen))[:, None, None, None], triangles[seen]]

    def weights(*shift):
        raw = solve_weights(corners, *seen.shape[1:], shift)
        return np.where(seen[..., None] >= 0, raw / raw.sum(-1, keepdims=True), 0)

    depth = np.sum(solve_weights(corners, *seen.shape[1:]) * corners[..., 2], -1)
    slopes = [(weights(*step) - weights(*-step)) / 2e-3 for step in 1e-3 * np.eye(2)]
    return weights(0, 0), np.where(seen >= 0, depth, 1), np.stack(slopes, -2)


def interpolate(attributes, triangles, seen, weights):
    attributes = np.broadcast_to(attributes, (len(seen), *attributes.shape[-2:]))
    corners = attributes[np.arange(len(seen))[:, None, None, None], triangles[seen]]
    return np.einsum("nhw...k,nhwkc->nhw...c", weights, corners * (seen >= 0)[..., None, None])


# ---- Textures ----

# A face's u, v and outward directions.
X, Y, Z = np.eye(3)
FACES = np.array([[-Z, -Y, X], [Z, -Y, -X], [X, Z, Y], [X, -Z, -Y], [X, -Y, Z], [-X, -Y, -Z]])


def halve(level):
    """Averages over areas, along the two axes before the channels."""
    for axis in (-3, -2):
        size, half = level.shape[axis], max(level.shape[axis] // 2, 1)
        fine = np.moveaxis(np.repeat(level, half, axis), axis, 0)
        level = np.moveaxis(fine.reshape(half, size, *fine.shape[1:]).mean(1), 0, axis)
    return level


def on_face(direction, face):
    u, v, outward = FACES[face] @ direction
    return np.array([u, v]) / outward / 2 + 0.5


def cube_texel(level, face, x, y):
    """Outside its face, the texel nearest in space on another; at a corner, the mean of three."""
    size = level.shape[1]
    if 0 <= x < size and 0 <= y < size:
        return level[face, y, x]
    if not (0 <= x < size or 0 <= y < size):
        near_x, near_y = np.clip([x, y], 0, size - 1)
        places = [(near_x, near_y), (x, near_y), (near_x, y)]
        return np.mean([cube_texel(level, face, *place) for place in places], 0)
    rows, columns = 2 * np.mgrid[:size, :size] + 1 - size
    centres = np.stack([columns, rows, 0 * rows + size], -1) @ FACES[:, None]
    own = np.array([2 * x + 1 - size, 2 * y + 1 - size, size]) @ FACES[face]
    distances = np.linalg.norm(centres - own, axis=-1)
    distances[face] = np.inf
    return level.reshape(distances.size, -1)[distances.argmin()]


def flat_texel(level, border, x, y):
    height, width, _ = level.shape
    if border == "wrap":
        return level[y % height, x % width]
    inside = border == "clamp" or (0 <= x < width and 0 <= y < height)
    return level[np.clip(y, 0, height - 1), np.clip(x, 0, width - 1)] * inside


def sample_level(level, face, uv, border, nearest):
    at = uv * level.shape[-2:-4:-1]
    low = np.floor(at if nearest else at - 0.5).astype(int)
    total = 0
    for tap in [low] if nearest else low + list(itertools.product([0, 1], repeat=2)):
        texel = flat_texel(level, border, *tap) if face is None else cube_texel(level, face, *tap)
        total = total + texel * (1 if nearest else np.prod(1 - np.abs(at - 0.5 - tap)))
    return total


def texture(image, points, slopes=None, border="wrap", filter="linear", levels=99):
    """For points [N, P, 2 or 3]."""
    chain = [image.astype(np.float64)]
    while slopes is not None and len(chain) < levels and chain[-1].shape[-3:-1] != (1, 1):
        chain.append(halve(chain[-1]))
    result = np.zeros((*points.shape[:2], image.shape[-1]))
    for n, p in np.ndindex(points.shape[:2]):
        point = points[n, p].astype(np.float64)
        face = np.argmax(FACES[:, 2] @ point) if len(point) == 3 else None
        uv, moves = point, np.zeros((2, len(point))) if slopes is None else slopes[n, p]
        if face is not None:
            uv = on_face(point, face)
            moves = [
                (on_face(point + 1e-3 * m, face) - on_face(point - 1e-3 * m, face)) / 2e-3
                for m in moves.astype(np.float64)
            ]
        longer = np.linalg.norm(np.multiply(moves, image.shape[-2:-4:-1]), axis=1).max()
        wanted = min(np.log2(max(longer, 1)), len(chain) - 1)
        for number, level in enumerate(chain):
            if (share := 1 - abs(wanted - number)) > 0:
                own = level[n % len(level)]
                result[n, p] += share * sample_level(own, face, uv, border, filter == "nearest")
    return result


# ---- Splats ----


def harmonic(degree, order, directions):
    """The real spherical harmonic, from Legendre's polynomial."""
    x, y, z = np.moveaxis(directions, -1, 0)
    m = abs(order)
    size = (2 * degree + 1) / (4 * np.pi) * math.factorial(degree - m) / math.factorial(degree + m)
    around = (-x - 1j * y) ** m
    legendre = np.polynomial.Legendre.basis(degree).deriv(m)(z)
    return np.sqrt(size * (2 if m else 1)) * legendre * (around.imag if order < 0 else around.real)


def project_splats(positions, scales, rotations, harmonics, views, lenses, height, width):
    seen = positions @ views[:, :3, :3].mT + views[:, None, :3, 3]
    focus, middle, depth = lenses[:, None, :2], lenses[:, None, 2:], seen[..., 2:]
    pixels = focus * seen[..., :2] / depth + middle

    unit = rotations / np.linalg.norm(rotations, axis=-1, keepdims=True)
    w, vector, axes = unit[:, None, :1], unit[:, None, 1:], scales[:, :, None] * np.eye(3)
    axes = axes + 2 * np.cross(vector, np.cross(vector, axes) + w * axes)
    held = np.clip(pixels, -0.15 * np.array([width, height]), 1.15 * np.array([width, height]))
    sideways = np.broadcast_to(focus[..., None] * np.eye(2), (*held.shape, 2))
    jacobians = np.concatenate([sideways, (middle - held)[..., None]], -1) / depth[..., None]
    flat = jacobians @ views[:, None, :3, :3] @ axes.mT
    covariances = (flat @ flat.mT + 0.3 * np.eye(2))[..., [0, 0, 1], [0, 1, 1]]

    rays = seen @ views[:, :3, :3]
    rays = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
    degrees = range(math.isqrt(harmonics.shape[1]))
    basis = [harmonic(d, order, rays) for d in degrees for order in range(-d, d + 1)]
    colours = np.maximum(np.einsum("knp,pkc->npc", basis, harmonics) + 0.5, 0)
    return np.concatenate([pixels, depth], -1), covariances, colours


def draw_splats(centres, covariances, opacities, colours, height, width):
    images = np.zeros((len(centres), height, width, colours.shape[-1] + 1))
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5
    opacities = np.broadcast_to(opacities, centres.shape[:2])
    colours = np.broadcast_to(colours, (*centres.shape[:2], colours.shape[-1]))
    for n, image in enumerate(images):
        light = np.ones((height, width))
        inverses = np.linalg.inv(covariances[n][:, [[0, 1], [1, 2]]].astype(np.float64))
        for p in np.argsort(centres[n, :, 2], kind="stable"):
            offsets = pixels - centres[n, p, :2]
            alpha = opacities[n, p] * np.exp(-np.sum(offsets @ inverses[p] * offsets, -1) / 2)
            alpha = np.minimum(alpha, 0.99) * (alpha >= 1 / 255) * (light >= 1e-4)
            image += (light * alpha)[..., None] * np.append(colours[n, p], 1)
            light *= 1 - alpha
    return images
