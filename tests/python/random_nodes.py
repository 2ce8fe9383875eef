"""Seeded nodes of the standard operators, with the attributes that ONNX's own cases leave out."""

import math

import numpy as np
from single_node import Draw, Node, Weight

MAKERS = {}


def maker(function):
    MAKERS[function.__name__] = function
    return function


class Dice(Draw):
    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def numbers(self, low, high, count):
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *options):
        return options[self.number(0, len(options) - 1)]

    def tensor(self, least_rank=1, smallest=1):
        return self.normal(*self.numbers(smallest, 5, self.number(least_rank, 4)))

    def axis(self, x):
        return self.number(-x.ndim, x.ndim - 1)

    def axes(self, x):
        chosen = self.random.permutation(x.ndim)[: self.number(1, x.ndim)]
        return [int(axis) - self.pick(0, x.ndim) for axis in chosen]

    def between(self, low, high, *shape):
        return np.asarray(self.random.uniform(low, high, shape), np.float32)

    def indices(self, size, *shape):
        return np.asarray(self.random.integers(-size, size, shape), np.int64)

    def window(self, rank, dilated=True):
        """A kernel's size, the spatial sizes of an input that it fits, and its attributes."""
        kernel = self.numbers(1, 3, rank)
        attributes = {"strides": self.numbers(1, 3, rank)}
        if dilated:
            attributes["dilations"] = self.numbers(1, 2, rank)
        attributes["pads"] = [self.number(0, k - 1) for k in kernel * 2]
        return kernel, self.numbers(5, 9, rank), attributes


def integers(values):
    return Weight(np.array(values, np.int64))


def convolution_window(d, rank):
    same = d.number(0, 3) == 0
    kernel, sizes, attributes = d.window(rank, dilated=not same)
    if same:
        del attributes["pads"]
        attributes["auto_pad"] = d.pick("SAME_UPPER", "SAME_LOWER", "VALID")
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    return kernel, sizes, attributes


@maker
def conv(d):
    kernel, sizes, attributes = convolution_window(d, d.number(1, 3))
    groups, inputs, outputs = d.numbers(1, 3, 3)
    x = d.normal(d.number(1, 2), groups * inputs, *sizes)
    weights = Weight(d.normal(groups * outputs, inputs, *kernel))
    return Node("Conv", [x, weights, d.normal(groups * outputs)], group=groups, **attributes)


@maker
def conv_transpose(d):
    kernel, sizes, attributes = convolution_window(d, d.number(1, 3))
    if "pads" in attributes:
        attributes["output_padding"] = [d.number(0, s - 1) for s in attributes["strides"]]
    groups, inputs, outputs = d.numbers(1, 3, 3)
    x = d.normal(d.number(1, 2), groups * inputs, *sizes)
    weights = Weight(d.normal(groups * inputs, outputs, *kernel))
    bias = d.normal(groups * outputs)
    return Node("ConvTranspose", [x, weights, bias], group=groups, **attributes)


@maker
def deform_conv(d):
    kernel, sizes, attributes = d.window(2)
    groups, offset_groups = d.numbers(1, 2, 2)
    x, weights = d.normal(2, 4, *sizes), d.normal(6, 4 // groups, *kernel)
    outputs = Node("Conv", [x, weights], group=groups, **attributes).reference()[0].shape[2:]
    taps = offset_groups * math.prod(kernel)
    inputs = [x, weights, d.normal(2, 2 * taps, *outputs), d.normal(6), d.normal(2, taps, *outputs)]
    return Node("DeformConv", inputs, group=groups, offset_group=offset_groups, **attributes)


@maker
def pool(d):
    op_type = d.pick("AveragePool", "LpPool", "MaxPool")
    kernel, sizes, attributes = d.window(d.number(1, 3))
    attributes |= {"kernel_shape": kernel, "ceil_mode": d.number(0, 1)}
    extra = {"AveragePool": "count_include_pad", "LpPool": "p", "MaxPool": "storage_order"}
    attributes[extra[op_type]] = d.number(1, 3) if op_type == "LpPool" else d.number(0, 1)
    return Node(op_type, [d.normal(2, 3, *sizes)], 1 + (op_type == "MaxPool"), **attributes)


@maker
def resize(d):
    x = d.normal(2, 2, *d.numbers(2, 9, 2))
    transformations = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    attributes = {
        "mode": d.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": d.pick(*transformations.split()),
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    if attributes["mode"] == "cubic":
        attributes["exclude_outside"] = d.number(0, 1)
    if attributes["mode"] != "nearest":
        attributes["antialias"] = d.number(0, 1)
    if d.number(0, 1):
        sizes = integers([2, 2, *d.numbers(1, 14, 2)])
        return Node("Resize", [x, None, None, sizes], **attributes)
    scales = np.float32([1, 1, *(d.pick(0.5, 0.75, 1, 1.5, 2, 3) for _ in range(2))])
    return Node("Resize", [x, None, Weight(scales)], **attributes)


@maker
def old_resize(d):
    op_type, version = d.pick(("Upsample", 9), ("Resize", 10))
    factors = (1, 1.5, 2, 3) if op_type == "Upsample" else (0.5, 0.75, 1.5, 2)
    scales = Weight(np.float32([1, 1, d.pick(*factors), d.pick(*factors)]))
    x = d.normal(1, 2, *d.numbers(3, 7, 2))
    return Node(op_type, [x, scales], version=version, mode=d.pick("nearest", "linear"))


@maker
def grid_sample(d):
    rank = d.number(2, 3)
    x = d.normal(2, 3, *d.numbers(2, 6, rank))
    grid = d.between(-2.5, 2.5, 2, *d.numbers(2, 5, rank), rank)
    return Node(
        "GridSample",
        [x, grid],
        mode=d.pick(*["nearest", "linear", "cubic"][: 5 - rank]),
        padding_mode=d.pick("zeros", "border", "reflection"),
        align_corners=d.number(0, 1),
    )


@maker
def roi_align(d):
    corners = d.between(-4, 14, 4, 2)
    regions = np.hstack([corners, corners + d.between(0, 16, 4, 2)])
    return Node(
        "RoiAlign",
        [d.normal(2, 3, 9, 8), regions, d.below(2, 4, dtype=np.int64)],
        version=16,
        mode=d.pick("avg", "max"),
        coordinate_transformation_mode=d.pick("half_pixel", "output_half_pixel"),
        output_height=d.number(1, 3),
        output_width=d.number(1, 3),
        sampling_ratio=d.number(0, 2),
        spatial_scale=0.5,
    )


@maker
def max_roi_pool(d):
    corners = d.between(-2, 10, 4, 2)
    regions = np.hstack([d.below(2, 4, 1), corners, corners + d.between(0, 8, 4, 2)])
    inputs = [d.normal(2, 3, 9, 8), np.float32(regions)]
    return Node("MaxRoiPool", inputs, version=21, pooled_shape=d.numbers(1, 3, 2))


@maker
def slices(d):
    x = d.tensor()
    axes = d.axes(x)
    starts = d.numbers(-6, 6, len(axes))
    ends = [d.pick(d.number(-6, 6), 2**62, -(2**62)) for _ in axes]
    steps = [d.pick(1, 1, 2, 3, -1, -2) for _ in axes]
    return Node("Slice", [x, *map(integers, (starts, ends, axes, steps))])


@maker
def pad(d):
    x = d.tensor(smallest=4)
    mode = d.pick("constant", "reflect", "edge", "wrap")
    pads = d.numbers(-1 if mode in ("constant", "edge") else 0, 3, 2 * x.ndim)
    value = d.pick(None, d.normal(), Weight(d.normal()))
    return Node("Pad", [x, integers(pads), value], mode=mode)


@maker
def rearrange(d):
    x = d.tensor(least_rank=2, smallest=0)
    return d.pick(
        Node("Tile", [x, integers(d.numbers(0, 3, x.ndim))]),
        Node("Transpose", [x], perm=d.random.permutation(x.ndim).tolist()),
        Node("Trilu", [x, np.int64(d.number(-6, 6))], upper=d.number(0, 1)),
        Node("Concat", [x, x + 1, x], axis=d.axis(x)),
        Node("Flatten", [x], axis=d.number(-x.ndim, x.ndim)),
    )


@maker
def reduce(d):
    names = ["Sum", "Prod", "Min", "Max", "Mean", "L1", "L2", "SumSquare", "LogSumExp"]
    name = d.pick(*names)
    x = d.tensor(smallest=int(name in ("Mean", "LogSumExp")))
    if name != "LogSumExp" and x.size and d.number(0, 1):
        x = np.clip(x * 2, -1 if name == "Prod" else -9, 1).astype(d.pick(np.int32, np.int64))
    return Node(f"Reduce{name}", [x, integers(d.axes(x))], keepdims=d.number(0, 1))


@maker
def order(d):
    x = np.round(d.tensor())  # with many ties
    axis, flag, other = d.axis(x), d.number(0, 1), d.number(0, 1)
    return d.pick(
        Node("TopK", [x, integers([d.number(0, x.shape[axis])])], 2, axis=axis, largest=flag),
        Node(d.pick("ArgMax", "ArgMin"), [x], axis=axis, select_last_index=flag, keepdims=other),
        Node("CumSum", [x, integers(axis)], exclusive=flag, reverse=other),
        Node("Unique", [x + 0], 4, sorted=flag, axis=axis),
        Node("NonZero", [x]),
        Node("Compress", [x, d.normal(x.shape[axis]) > 0], axis=axis),
    )


@maker
def softmax(d):
    x = d.tensor()
    op_type = d.pick("Softmax", "LogSoftmax", "Hardmax")
    return Node(op_type, [x], version=d.pick(11, 13), axis=d.axis(x))


@maker
def normalise(d):
    x = d.normal(2, 6, *d.numbers(2, 4, d.number(1, 3)))
    vectors = [d.normal(6), d.normal(6), d.normal(6), d.scales(6)]
    return d.pick(
        Node("BatchNormalization", [x, *vectors], version=d.pick(7, 9, 15)),
        Node("InstanceNormalization", [x, *vectors[:2]]),
        Node("GroupNormalization", [x, *vectors[:2]], num_groups=d.pick(1, 2, 3)),
        Node("LayerNormalization", [x, d.normal(*x.shape[1:])], 3, axis=1),
        Node("LpNormalization", [x], version=21, axis=d.axis(x), p=d.number(1, 2)),
        Node("LRN", [d.normal(2, 6, 3, 2)], size=d.pick(1, 3, 5, 15), alpha=0.5),
    )


@maker
def index_tuples(d):
    x = d.normal(*d.numbers(1, 3, d.number(1, 5)))
    batch = d.pick(0, d.number(0, x.ndim - 1))
    length = d.number(1, x.ndim - batch)
    outer = [*x.shape[:batch], *d.numbers(1, 3, d.number(0, 2))]
    indices = np.stack([d.indices(size, *outer) for size in x.shape[batch:][:length]], -1)
    if batch or d.number(0, 1):
        return Node("GatherND", [x, indices], batch_dims=batch)
    updates = d.normal(*outer, *x.shape[length:])
    return Node("ScatterND", [x, indices, updates], reduction=d.pick("add", "mul", "min", "max"))


@maker
def index_elements(d):
    x = d.tensor()
    axis = d.axis(x)
    indices = d.indices(x.shape[axis], *(d.number(1, size) for size in x.shape))
    updates, reduction = d.normal(*indices.shape), d.pick("add", "mul", "min", "max")
    return d.pick(
        Node("Gather", [x, d.indices(x.shape[axis], *d.numbers(0, 3, d.number(0, 2)))], axis=axis),
        Node("GatherElements", [x, indices], axis=axis),
        Node("ScatterElements", [x, indices, updates], axis=axis, reduction=reduction),
    )


@maker
def products(d):
    m, k, n = d.numbers(1, 6, 3)
    left = d.pick([k], [m, k], [2, m, k], [3, 1, m, k])
    right = d.pick([k], [k, n], [2, k, n], [1, 1, k, n])
    bias = d.normal(*d.pick([], [n], [m, 1], [m, n]))
    return d.pick(
        Node("MatMul", [d.normal(*left), d.normal(*right)]),
        Node("MatMul", [d.indices(9, *left), d.indices(9, *right)]),
        Node("Gemm", [d.normal(k, m), d.normal(n, k), bias], transA=1, transB=1, alpha=2.0),
        Node("Det", [d.normal(3, k, k)]),
    )


def ngrams(d):
    """Not among the makers, whose nodes also serve to test gradients."""
    pool = [0, 1, 2, 0, 1, 2, 2, 1, 0, 2]  # three single tokens, two pairs and a triple
    return Node(
        "TfIdfVectorizer",
        [d.below(3, *d.pick([], [2]), d.number(1, 9))],
        mode=d.pick("TF", "IDF", "TFIDF"),
        min_gram_length=d.number(1, 2),
        max_gram_length=d.number(2, 3),
        max_skip_count=d.pick(0, 1, 20),
        ngram_counts=[0, 3, 7],
        pool_int64s=pool,
        ngram_indexes=d.random.permutation(8)[:6].tolist(),
        weights=d.between(1, 9, 6).tolist(),
    )


@maker
def withdrawn(d):
    x = d.normal(1, 2, 7, 8)
    size = d.pick({}, {"scale": d.numbers(1, 3, 2)})
    return d.pick(
        Node(
            d.pick("Affine", "ScaledTanh", "ParametricSoftplus"),
            [x],
            version=8,
            alpha=2.0,
            beta=0.5,
        ),
        Node("Crop", [x], version=8, border=d.numbers(0, 3, 4), **size),
        Node("ImageScaler", [x], version=8, scale=0.5, bias=[1.0, 2.0]),
        Node("Scale", [x], version=8, scale=3.0),
        Node("DynamicSlice", [x, *map(integers, ([1], [-2], [3]))], version=9),
    )


@maker
def suppression(d):
    boxes = np.concatenate([d.between(0, 4, 2, 20, 2), d.between(1, 5, 2, 20, 2)], -1)
    limits = [np.int64([d.number(0, 8)]), d.between(0, 0.6, 1), d.normal(1)]
    inputs = [boxes, d.normal(2, 3, 20), *limits[: d.number(1, 3)]]
    return Node("NonMaxSuppression", inputs, center_point_box=d.number(0, 1))
