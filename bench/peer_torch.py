"""PyTorch at its best: FP16, channels last, batch norm folded, replayed as a CUDA graph."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from bench.networks import build_network
from bench.rows import Row
from bench.timing import PEER_TOLERANCE, Durations, Measurement, Timer, measure
from bench.workload import Workload


def _as_preferred(tensor: Tensor) -> Tensor:
    """On the device, in the type and layout that its kernels want."""
    tensor = tensor.to("cuda", non_blocking=True)
    if not tensor.is_floating_point():
        return tensor
    is_image = tensor.shape[1:2] == (3,)
    layout = torch.channels_last if is_image else torch.preserve_format
    return tensor.to(torch.float16, memory_format=layout)


def _capture(step: Callable[[], object]) -> Callable[[], None]:
    """Returns a function that replays the step and waits for it."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):  # cuDNN picks its kernels here
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    stream = torch.cuda.current_stream()

    def replay() -> None:
        graph.replay()
        stream.synchronize()

    replay()
    return replay


def _inputs(workload: Workload, row: Row) -> list[Tensor]:
    tensors = [torch.from_numpy(array) for array in workload.inputs(row.batch).values()]
    if row.on_device:
        return [_as_preferred(tensor) for tensor in tensors]
    return [tensor.pin_memory() for tensor in tensors]


def _time_module(
    module: Callable[..., Tensor], workload: Workload, row: Row, durations: Durations
) -> Measurement:
    inputs = _inputs(workload, row)
    output = module(*map(_as_preferred, inputs))
    if not row.on_device:
        output = torch.zeros(output.shape).pin_memory()

    def step() -> None:
        nonlocal output
        if row.on_device:
            output = module(*inputs)
        else:
            output.copy_(module(*map(_as_preferred, inputs)).float(), non_blocking=True)

    replay = _capture(step)
    error = workload.check([output.float().cpu().numpy()], row.batch, PEER_TOLERANCE)
    return measure(replay, durations, torch.cuda.get_device_name(), error)


def prepare(workload: Workload, rows: list[Row], *, compiled: bool) -> Timer:
    """Puts the rows' network on the GPU, and returns the function that checks and times a row."""
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.cuda.init()
    torch.backends.cudnn.benchmark = True
    network = build_network(rows[0].model)
    module = network.module
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        module = fuse(module, inplace=True)
    module = module.to("cuda", torch.float16, memory_format=torch.channels_last)
    runner: Callable[..., Tensor] = module
    if compiled:
        runner = torch.compile(module, dynamic=False)
        for row in rows:  # a minute each, so now, while the other workers get ready too
            picks = [0] * row.batch
            runner(*(_as_preferred(sample[picks]) for sample in network.samples.values()))
    else:
        # Loads the libraries now. cuDNN must try the network's own layers on a quiet GPU.
        probe = torch.ones(8, 8, 8, 8, device="cuda", dtype=torch.float16)
        nn.functional.conv2d(probe, probe @ probe)
    return lambda row, durations: _time_module(runner, workload, row, durations)


def prepare_copy(workload: Workload) -> Timer:
    """The rival of a bandwidth row: a copy that moves as many bytes as its inputs and outputs."""
    torch.cuda.init()

    def time_copy(row: Row, durations: Durations) -> Measurement:
        source = torch.rand(workload.bytes_moved(row.batch) // 8, device="cuda")
        target = torch.zeros_like(source)
        replay = _capture(lambda: target.copy_(source))
        error = float((target - source).abs().max())
        return measure(replay, durations, torch.cuda.get_device_name(), error)

    return time_copy


def prepare_heater() -> Callable[[float], int]:
    """Returns a function that keeps the GPU busy for some seconds, and gives its clock in MHz.

    An idle NVIDIA GPU drops to a sixth of its clock, and short bursts of work do not raise it.
    """
    source, target = torch.zeros(2, 1 << 26, device="cuda")

    def heat(seconds: float) -> int:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            target.copy_(source)
            torch.cuda.synchronize()
        return int(torch.cuda.clock_rate())

    return heat
