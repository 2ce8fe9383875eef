"""Seeded random ONNX graphs of views, broadcasts, reductions, products, windows and branches.

Values are shared between nodes, and outputs repeat. What could turn a rounding error into a large
one, such as ArgMax, is applied only to values that are exact. `python random_graphs.py SEED`
prints a graph.
"""

import math
import random
import sys
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 32, 33]
MOST_ELEMENTS = 20_000
MOST_AXES = 5


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    exact: bool  # no engine has rounded it

    @property
    def rank(self):
        return len(self.shape)


class Generator:
    """Each `make_` method adds a few nodes on `x`, or returns None if it does not apply."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights, self.feed, self.values = [], [], {}, []

    def data(self, shape, scale=1.0):
        return np.asarray(self.numbers.uniform(-scale, scale, shape), np.float32)

    def chance(self, share):
        return self.random.random() < share

    def size(self):
        return self.random.choice(SIZES)

    def axes(self, x):
        return sorted(self.random.sample(range(x.rank), self.random.randint(1, x.rank)))

    def weight(self, array):
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return Value(name, np.shape(array), True)

    def ints(self, values):
        return self.weight(np.array(values, np.int64))

    def leaf(self, array):
        """A weight or an input."""
        if self.feed and self.chance(0.6):
            return self.weight(array)
        name = f"x{len(self.feed)}"
        self.feed[name] = array
        return Value(name, array.shape, True)

    def partner(self, shape, scale=1.0):
        """A value of this shape: an earlier one if possible."""
        earlier = [value for value in self.values if value.shape == tuple(shape)]
        if earlier and self.chance(0.8):
            return self.random.choice(earlier)
        return self.leaf(self.data(shape, scale))

    def broadcastable(self, x):
        if self.chance(0.4):
            return self.partner(x.shape)
        kept = x.shape[self.random.randint(0, x.rank) :]
        return self.partner([self.size() if n == 1 else self.random.choice([1, n]) for n in kept])

    def add(self, op_type, inputs, shape, exact=False, **attributes):
        """`exact` says that the operator itself does not round."""
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, [x.name for x in inputs], [name], **attributes))
        return Value(name, tuple(shape), exact and all(x.exact for x in inputs))

    def make_transpose(self, x):
        order = self.random.sample(range(x.rank), x.rank)
        return self.add("Transpose", [x], [x.shape[axis] for axis in order], True, perm=order)

    def make_reshape(self, x):
        left, shape = math.prod(x.shape), []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, 65) if left % n == 0]))
            left //= shape[-1]
        shape.insert(self.random.randint(0, len(shape)), left)
        return self.add("Reshape", [x, self.ints(shape)], shape, True)

    def make_unsqueeze(self, x):
        axis = self.random.randint(0, x.rank)
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        return self.add("Unsqueeze", [x, self.ints([axis])], shape, True)

    def make_slice(self, x):
        axes, shape, bounds = self.axes(x), list(x.shape), []
        for axis in axes:
            low, high = sorted(self.random.choices(range(x.shape[axis]), k=2))
            step = self.random.choice([1, 1, 2, 3, -1, -2])
            bounds.append(
                (low, high + 1, step) if step > 0 else (high, low - shape[axis] - 1, step)
            )
            shape[axis] = (high - low) // abs(step) + 1
        starts, ends, steps = map(self.ints, zip(*bounds, strict=True))
        return self.add("Slice", [x, starts, ends, self.ints(axes), steps], shape, True)

    def make_pad(self, x):
        mode = self.random.choice(["constant", "constant", "edge", "reflect"])
        most = [min(2, n - 1) if mode == "reflect" else 2 for n in x.shape]
        pads = [self.random.randint(0, n) * self.chance(0.6) for n in most * 2]
        shape = [n + pads[axis] + pads[x.rank + axis] for axis, n in enumerate(x.shape)]
        fill = self.weight(self.data(()) * self.chance(0.5))
        return self.add("Pad", [x, self.ints(pads), fill], shape, True, mode=mode)

    def make_expand(self, x):
        shape = [self.size()] * self.chance(0.3) + [self.size() if n == 1 else n for n in x.shape]
        return self.add("Expand", [x, self.ints(shape)], shape, True)

    def make_tile(self, x):
        repeats = self.random.choices([1, 1, 2, 3], k=x.rank)
        shape = [n * times for n, times in zip(x.shape, repeats, strict=True)]
        return self.add("Tile", [x, self.ints(repeats)], shape, True)

    def make_concat(self, x):
        axis, parts = self.random.randrange(x.rank), [x]
        for _ in range(self.random.randint(1, 3)):
            length = self.random.choice([x.shape[axis], self.size()])
            parts.append(self.partner(with_size(x.shape, axis, length)))
        self.random.shuffle(parts)
        shape = with_size(x.shape, axis, sum(part.shape[axis] for part in parts))
        return self.add("Concat", parts, shape, True, axis=axis)

    def make_gather(self, x):
        axis = self.random.randrange(x.rank)
        picks = [self.size() for _ in range(self.random.randint(0, 2))]
        indices = self.leaf(np.asarray(self.numbers.integers(-x.shape[axis], x.shape[axis], picks)))
        shape = (*x.shape[:axis], *picks, *x.shape[axis + 1 :])
        return self.add("Gather", [x, indices], shape, True, axis=axis)

    def make_scatter(self, x):
        axis = self.random.randrange(x.rank)
        shape = with_size(x.shape, axis, self.size())
        inputs = [x, self.leaf(self.numbers.integers(0, x.shape[axis], shape)), self.partner(shape)]
        reduction = self.random.choice(["add", "max"])
        return self.add("ScatterElements", inputs, x.shape, axis=axis, reduction=reduction)

    def make_unary(self, x):
        exact = ["Relu", "Neg", "Abs", "Identity"]
        op_type = self.random.choice([*exact, "Tanh", "Sigmoid", "Erf", "HardSwish", "Softplus"])
        return self.add(op_type, [x], x.shape, op_type in exact)

    def make_binary(self, x):
        op_type = self.random.choice(["Add", "Add", "Sub", "Mul", "Max", "Min"])
        pair = self.random.sample([x, self.broadcastable(x)], 2)
        shape = np.broadcast_shapes(pair[0].shape, pair[1].shape)
        return self.add(op_type, pair, shape, op_type in ("Max", "Min"))

    def make_where(self, x):
        test = self.broadcastable(x)
        if not test.exact:
            return None
        mask = self.add("Less", [test, self.weight(self.data(()))], test.shape, True)
        shape = np.broadcast_shapes(x.shape, test.shape)
        return self.add("Where", [mask, x, self.partner(x.shape)], shape, True)

    def make_reduce(self, x):
        axes, keep = self.axes(x), self.chance(0.6)
        few = math.prod(x.shape[axis] for axis in axes) <= 20
        kind = self.random.choice(["Max", "Min", "Mean", "Sum" if few else "Mean"])
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
        inputs = [x, self.ints(axes)]
        return self.add(f"Reduce{kind}", inputs, shape, kind in ("Max", "Min"), keepdims=keep)

    def make_centre(self, x):
        axes = self.axes(x)
        shape = [1 if axis in axes else n for axis, n in enumerate(x.shape)]
        mean = self.add("ReduceMean", [x, self.ints(axes)], shape)
        self.values.append(mean)
        return self.add("Sub", [x, mean], x.shape)

    def make_softmax(self, x):
        return self.add("Softmax", [x], x.shape, axis=self.random.randrange(x.rank))

    def make_layer_norm(self, x):
        axis = self.random.randrange(x.rank)
        inputs = [x, self.partner(x.shape[axis:]), self.partner(x.shape[axis:])]
        return self.add("LayerNormalization", inputs, x.shape, axis=axis, epsilon=0.1)

    def make_arg_max(self, x):
        if not x.exact:
            return None
        axis = self.random.randrange(x.rank)
        best = self.add("ArgMax", [x], with_size(x.shape, axis, 1), True, axis=axis)
        return self.add(
            "GatherElements", [self.partner(x.shape), best], best.shape, True, axis=axis
        )

    def make_cum_sum(self, x):
        axis = self.random.randrange(x.rank)
        options = {"exclusive": self.chance(0.3), "reverse": self.chance(0.3)}
        total = self.add("CumSum", [x, self.ints(axis)], x.shape, **options)
        return self.add("Div", [total, self.weight(np.float32(x.shape[axis]))], x.shape)

    def make_branch(self, x):
        test = self.random.choice([value for value in self.values if value.exact])
        flat = self.add("Reshape", [test, self.ints([-1])], [math.prod(test.shape)], True)
        first = self.add("Gather", [flat, self.ints(0)], (), True)
        condition = self.add("Less", [first, self.weight(np.float32(0))], (), True)
        branches = {}
        for key, op_type in (("then_branch", "Add"), ("else_branch", "Max")):
            name = f"{condition.name}_{key}"
            node = helper.make_node(op_type, [x.name, self.partner(x.shape).name], [name])
            result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape)
            branches[key] = helper.make_graph([node], key, [], [result])
        return self.add("If", [condition], x.shape, **branches)

    def make_selection(self, x):
        """The planner cannot know how many are kept, though it is the same in every run."""
        axis = self.random.randrange(x.rank)
        mask = self.numbers.integers(0, 2, x.shape[axis])
        mask[self.random.randrange(len(mask))] = 1
        count = int(mask.sum())
        found = self.add("NonZero", [self.leaf(mask)], (1, count), True)
        picks = self.add("Squeeze", [found, self.ints([0])], (count,), True)
        return self.add("Gather", [x, picks], with_size(x.shape, axis, count), True, axis=axis)

    def make_double(self, x):
        """A GPU leaves this to the CPU."""
        wide = [
            self.add("Cast", [value], x.shape, to=onnx.TensorProto.DOUBLE)
            for value in (x, self.partner(x.shape))
        ]
        total = self.add("Add", wide, x.shape)
        return self.add("Cast", [total], x.shape, to=onnx.TensorProto.FLOAT)

    def make_product(self, x):
        if x.rank < 2:
            return None
        *batch, rows, columns = x.shape
        kept = [self.random.choice([1, n]) for n in batch] if self.chance(0.5) else []
        size = self.random.choice([rows, columns, self.size()])
        if self.chance(0.7):
            other = self.partner([*kept, columns, size], columns**-0.5)
            return self.add("MatMul", [x, other], [*batch, rows, size])
        other = self.partner([*kept, size, rows], rows**-0.5)
        return self.add("MatMul", [other, x], [*batch, size, columns])

    def window(self, x, dilate):
        """The attributes of a window over x, and the sizes of what it gives."""
        kernel, strides, dilations, before, after, sizes = ([] for _ in range(6))
        for n in x.shape[2:]:
            dilations.append(self.random.choice([1, 1, 2]) if dilate else 1)
            kernel.append(self.random.randint(1, min(3, (n - 1) // dilations[-1] + 1)))
            strides.append(self.random.choice([1, 1, 2]))
            before.append(self.random.randrange(kernel[-1]))
            after.append(self.random.randrange(kernel[-1]))
            room = n + before[-1] + after[-1] - (kernel[-1] - 1) * dilations[-1] - 1
            sizes.append(room // strides[-1] + 1)
        attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
        return {**attributes, "pads": before + after}, sizes

    def make_convolution(self, x):
        if x.rank < 3:
            return None
        attributes, sizes = self.window(x, dilate=True)
        channels = x.shape[1]
        groups = self.random.choice([1, channels, math.gcd(channels, 4)])
        maps = groups * (self.size() if groups == 1 else self.random.choice([1, 1, 2, 4]))
        shape = [maps, channels // groups, *attributes["kernel_shape"]]
        inputs = [x, self.leaf(self.data(shape, math.prod(shape[1:]) ** -0.5))]
        inputs += [self.partner([maps])] * self.chance(0.5)
        return self.add("Conv", inputs, [x.shape[0], maps, *sizes], group=groups, **attributes)

    def make_pool(self, x):
        if x.rank < 3:
            return None
        attributes, sizes = self.window(x, dilate=False)
        op_type = self.random.choice(["MaxPool", "AveragePool"])
        return self.add(op_type, [x], [*x.shape[:2], *sizes], op_type == "MaxPool", **attributes)

    def grow(self):
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        makers += [self.make_binary] * 3 + [self.make_unary, self.make_product] * 2
        makers += [self.make_convolution, self.make_transpose, self.make_reshape, self.make_reduce]
        x = self.values[-1] if self.chance(0.7) else self.random.choice(self.values)
        kept = len(self.nodes), len(self.values)
        value = self.random.choice(makers if x.rank else [self.make_unsqueeze, self.make_unary])(x)
        if value and value.rank <= MOST_AXES and math.prod(value.shape) <= MOST_ELEMENTS:
            self.values.append(value)
        else:
            del self.nodes[kept[0] :], self.values[kept[1] :]

    def model(self):
        """An open first dimension makes for kernels that are not specialised."""
        results = [self.values[-1], *self.random.choices(self.values, k=self.random.randint(0, 3))]
        copies = [self.add("Identity", [value], value.shape) for value in results]
        inner = [inner for node in self.nodes for a in node.attribute for inner in a.g.node]
        used = {name for node in self.nodes + inner for name in node.input}
        self.feed = {name: array for name, array in self.feed.items() if name in used}
        is_open = self.chance(0.5)
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                [None if is_open and axis == 0 else n for axis, n in enumerate(array.shape)],
            )
            for name, array in self.feed.items()
        ]
        outputs = [
            helper.make_tensor_value_info(value.name, onnx.TensorProto.FLOAT, value.shape)
            for value in copies
        ]
        weights = [weight for weight in self.weights if weight.name in used]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def with_size(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def generate(seed):
    """A model and its inputs."""
    generator = Generator(seed)
    shape = [generator.size() for _ in range(generator.random.randint(1, 4))]
    while math.prod(shape) > MOST_ELEMENTS // 4:
        shape[shape.index(max(shape))] //= 2
    generator.values.append(generator.leaf(generator.data(shape)))
    for _ in range(generator.random.randint(2, 16)):
        generator.grow()
    return generator.model(), generator.feed


if __name__ == "__main__":
    print(onnx.printer.to_text(generate(int(sys.argv[1]))[0]))
