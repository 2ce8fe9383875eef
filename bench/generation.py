"""Tokens a second from distilgpt2, through the Python package, with the cache on the device."""

import os
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from bench.command import Command
from bench.decoder import export_decoder, generate
from bench.rows import Mode
from bench.timing import Measurement
from bench.workload import Workload, check_outputs

_PROMPT = range(1000, 1008)
_CHECKED_TOKENS = 8
_TIMED_TOKENS = 256


def export(workload: Workload, threads: int) -> None:
    """distilgpt2's shape with random weights, and the first logits that ONNX Runtime generates."""
    import transformers  # it takes seconds, and most rows do without it

    reference = workload.folder / "logits.npy"
    if reference.exists():
        return
    workload.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    # With the usual small weights, a random model repeats its last token for ever.
    config = transformers.GPT2Config(n_layer=6, initializer_range=0.05)
    export_decoder(transformers.GPT2LMHeadModel(config), workload.model)
    steps = generate(onnxruntime.InferenceSession(workload.model), _PROMPT)
    np.save(reference, [logits for _, logits in islice(steps, _CHECKED_TOKENS)])


def measure(command: Command, workload: Workload, mode: Mode) -> Measurement:
    """Times each token at lengths that the session has not seen, so planning is included."""
    os.environ["PUMICE_LIBRARY"] = str(command.program.parent / "libpumice.so")
    sys.path.insert(0, str(Path(__file__).parent.parent / "python"))
    import pumice  # only now can it find the library
    from pumice.diagnostics import counters

    device = pumice.Device(command.device, cache=command.cache / mode.name)
    session = pumice.InferenceSession(
        workload.model,
        device=device,
        precision=mode.precision,
        tuning=command.tune if mode.tuned else "off",
    )
    names = [output.name for output in session.get_outputs()[1:]]
    caches = [{name: pumice.Tensor(device) for name in names} for _ in range(2)]
    steps = generate(session, _PROMPT, caches)

    reference, checked = np.load(workload.folder / "logits.npy"), []
    for expected in reference:
        token, logits = next(steps)
        checked.append(logits)
        if token != expected.argmax():
            break  # a near tie, or the error will show; either way the texts part here
    error = check_outputs(checked, reference[: len(checked)], mode.tolerance)

    before = counters(device)
    ends = [time.perf_counter(), *(time.perf_counter() for _ in islice(steps, _TIMED_TOKENS))]
    after = counters(device)
    times = np.diff(ends) * 1e3
    planning_ms = (after.planning_nanoseconds - before.planning_nanoseconds) / 1e6
    details = {
        "tokens_per_second": 1e3 / times.mean(),
        "planning_ms_per_token": planning_ms / _TIMED_TOKENS,
        "shaders_compiled": after.shaders_compiled - before.shaders_compiled,
        "tokens_checked": len(checked),
    }
    return Measurement(session.device_info.name, np.median(times), times.min(), error, details)
