"""A ResNet-18 training step against PyTorch eager: python -m bench.training [--profile]

Both take SGD steps with momentum in FP32, with batch norm in training mode and the batch on the
device, and wait for the loss. TF32 is off. The first step's loss and updates must agree.
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pumice
import torch
import torchvision
from pumice.diagnostics import Dispatch, profile_step

from bench.export import write_onnx
from bench.networks import random_images
from bench.timing import Durations, measure
from bench.workload import WrongOutputError

RATE, MOMENTUM = 0.01, 0.9
LOSS_TOLERANCE = 1e-4
# Of millions of rectifiers, rounding puts some on the other side of zero, where the slope differs.
UPDATE_TOLERANCE = 2e-2


def export_for_training(module: torch.nn.Module, sample: torch.Tensor) -> bytes:
    """Keeps every parameter under its own name, and leaves the module's statistics as they were."""
    state = {name: value.clone() for name, value in module.state_dict().items()}
    file = io.BytesIO()
    write_onnx(
        module,
        {"input": sample},
        [],
        {"input": {0: "batch"}},
        file,
        training=torch.onnx.TrainingMode.PRESERVE,
        do_constant_folding=False,
        keep_initializers_as_inputs=True,
    )
    module.load_state_dict(state)
    return file.getvalue()


def torch_stepper(
    module: torch.nn.Module, images: torch.Tensor, targets: torch.Tensor
) -> Callable[[], float]:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    place = "cuda" if torch.cuda.is_available() else "cpu"
    module.to(place)
    images, targets = images.to(place), targets.to(place)
    optimiser = torch.optim.SGD(module.parameters(), RATE, MOMENTUM)

    def step() -> float:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(images), targets)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return step


def parameters_of(module: torch.nn.Module) -> dict[str, Any]:
    return {name: value.numpy(force=True).copy() for name, value in module.named_parameters()}


def update_error(
    start: Mapping[str, Any], ours: Mapping[str, Any], theirs: Mapping[str, Any]
) -> float:
    """The largest over the tensors, relative to the length of PyTorch's update."""
    norm = np.linalg.norm
    return float(np.max([norm(ours[k] - theirs[k]) / norm(theirs[k] - start[k]) for k in start]))


def print_profile(dispatches: list[Dispatch]) -> None:
    """Kernels of one kind and size are summed, and the slowest come first."""
    groups: dict[tuple[str, str], list[Dispatch]] = defaultdict(list)
    for dispatch in dispatches:
        groups[dispatch.kind, dispatch.sizes].append(dispatch)
    times = {key: sum(each.microseconds for each in group) for key, group in groups.items()}
    print(f"{len(dispatches)} dispatches in {len({each.stage for each in dispatches})} stages")
    for kind in sorted({kind for kind, _ in groups}):
        print(f"{kind:9} {sum(time for key, time in times.items() if key[0] == kind):9.0f} us")
    print("      us  count  TFLOP/s   GB/s  kernel")
    for key in sorted(groups, key=lambda key: -times[key]):
        group, time = groups[key], max(times[key], 1e-3)
        flops, traffic = sum(each.flops for each in group), sum(each.bytes for each in group)
        operators = "+".join(dict.fromkeys(node.op_type for node in group[0].nodes))
        print(
            f"{time:8.0f} {len(group):6} {flops / time / 1e6:8.1f} {traffic / time / 1e3:6.0f}  "
            f"{' '.join(key)} ({operators}): {group[0].variant}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--tuning", default="quick", choices=["off", "quick", "full"])
    parser.add_argument("--seconds", type=float, default=1, help="to time each engine for")
    parser.add_argument("--profile", action="store_true", help="list pumice's kernels")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    module = torchvision.models.resnet18().train()
    images, targets = random_images(arguments.batch), torch.randint(1000, (arguments.batch,))
    start = parameters_of(module)
    trainer = pumice.Trainer(
        export_for_training(module, images[:2]),
        loss="cross_entropy",
        momentum=MOMENTUM,
        device=arguments.device,
        tuning=arguments.tuning,
    )
    feed = {"input": pumice.Tensor(trainer.device, images.numpy())}
    classes = pumice.Tensor(trainer.device, targets.numpy())
    steps = {
        "pumice": lambda: trainer.step(feed, classes, rate=RATE),
        "PyTorch eager": torch_stepper(module, images, targets),
    }

    ours, theirs = (step() for step in steps.values())
    error = update_error(start, trainer.weights(), parameters_of(module))
    print(f"first loss {ours:.6f} against {theirs:.6f}; the updates are off by at most {error:.2g}")
    if not (abs(ours - theirs) <= LOSS_TOLERANCE * theirs and error <= UPDATE_TOLERANCE):
        raise WrongOutputError("the first step differs from PyTorch's")

    durations = Durations(arguments.seconds / 2, arguments.seconds)
    times = [measure(step, durations, name, error) for name, step in steps.items()]
    for result in times:
        print(f"{result.device:14} {result.median_ms:8.2f} ms a step, at best {result.min_ms:.2f}")
    place = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    print(f"ratio {times[0].median_ms / times[1].median_ms:.2f}; PyTorch ran on {place}")
    if arguments.profile:
        print_profile(profile_step(trainer, feed, classes))


if __name__ == "__main__":
    main()
