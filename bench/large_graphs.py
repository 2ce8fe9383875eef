"""How loading and planning grow with a graph: python -m bench.large_graphs [--device ID]

The times are the calling thread's own, from creating a session to the end of its first run.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np
import pumice
from onnx import NodeProto, TensorProto, helper, numpy_helper
from pumice.diagnostics import counters

SIZES = (10_000, 100_000)

# Nodes from "v0" and the weight "w", of which the last gives the result.
Shape = Callable[[int], Iterator[NodeProto]]


def _node(op_type: str, number: int, *inputs: int | str) -> NodeProto:
    names = [name if isinstance(name, str) else f"v{name}" for name in inputs]
    return helper.make_node(op_type, names, [f"v{number}"])


def deep(count: int) -> Iterator[NodeProto]:
    for at in range(0, count, 4):
        yield _node("MatMul", at + 1, at, "w")
        yield _node("Relu", at + 2, at + 1)
        yield _node("Add", at + 3, at + 2, at)
        yield _node("Softmax", at + 4, at + 3)


def wide(count: int) -> Iterator[NodeProto]:
    for at in range(0, count, 3):
        yield helper.make_node("Constant", [], [f"v{at + 1}"], value_float=float(at))
        yield _node("Add", at + 2, 0, at + 1)
        yield _node("Softmax", at + 3, at + 2)
    yield _node("Sum", count + 3, *range(3, count + 1, 3))


def mirrored(count: int) -> Iterator[NodeProto]:
    """The second half reads the first in reverse, as a gradient does."""
    for at in range(count):
        returns = at > count // 2 and at % 2
        yield _node("Add", at + 1, at, count - at) if returns else _node("MatMul", at + 1, at, "w")


def measure(shape: Shape, count: int, device: pumice.Device) -> tuple[float, int]:
    """Seconds, and the bytes that the session keeps on the host."""
    nodes = list(shape(count))
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info("v0", TensorProto.FLOAT, ["rows", 8])],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, ["rows", 8])],
        [numpy_helper.from_array(np.eye(8, dtype=np.float32), "w")],
    )
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()
    start = time.thread_time()
    session = pumice.InferenceSession(file, device=device)
    session.run(None, {"v0": np.ones((4, 8), np.float32)})
    return time.thread_time() - start, counters(device).host_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = pumice.Device(parser.parse_args().device, threads=1)
    for shape in (deep, wide, mirrored):
        measure(shape, 1000, device)  # compiles the shaders
        for count in SIZES:
            print(f"{shape.__name__:8} {count:7} nodes: ", end="")
            try:
                seconds, kept = measure(shape, count, device)
                print(f"{seconds:5.2f} s, {kept / 2**20:4.0f} MiB")
            except pumice.Error as error:
                print(error)


if __name__ == "__main__":
    main()
