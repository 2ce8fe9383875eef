"""ncnn on Vulkan in FP16, from host memory to host memory."""

import os
import subprocess
import sys
import warnings

import numpy as np
import torch

from bench.networks import build_network
from bench.rows import Row
from bench.timing import PEER_TOLERANCE, Durations, Measurement, Timer, measure
from bench.workload import Workload

# ncnn's time varies twofold from one process to the next, so it gets its best of several.
PROCESSES = 3


def convert(name: str, workload: Workload) -> None:
    """Converts the network with pnnx, unless that has been done."""
    import pnnx  # needed only when this peer is chosen

    if (workload.folder / "traced.ncnn.bin").exists():
        return
    workload.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    network = build_network(name)
    image = network.samples["image"][:1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(network.module, image, check_trace=False)
        traced.save(workload.folder / "traced.pt")
    shape = ",".join(map(str, image.shape))
    command = [pnnx.EXEC_PATH, "traced.pt", f"inputshape=[{shape}]"]
    subprocess.run(command, cwd=workload.folder, check=True, capture_output=True)


def prepare(workload: Workload) -> Timer:
    """Loads the converted network, and returns the function that checks and times it."""
    import ncnn  # likewise

    with (workload.folder / "ncnn.log").open("a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())  # it lists the device's features at length
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")  # it would run on the CPU unasked
    device = ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = True
    stem = workload.folder / "traced.ncnn"
    if net.load_param(f"{stem}.param") or net.load_model(f"{stem}.bin"):
        raise RuntimeError("ncnn cannot load the converted model")

    def check_and_time(row: Row, durations: Durations) -> Measurement:
        pixels = workload.inputs(row.batch)["image"][0]
        image = ncnn.Mat(pixels).clone()

        def run() -> object:
            with net.create_extractor() as extractor:
                extractor.input("in0", image)
                return extractor.extract("out0")[1]

        error = workload.check([np.array(run())], row.batch, PEER_TOLERANCE)
        return measure(run, durations, device, error)

    return check_and_time
