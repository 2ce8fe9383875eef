"""What a new sequence length costs: python -m bench.planning [--device ID] [--precision P]

Runs all-MiniLM-L6-v2 once at each of 200 lengths, in a shuffled order, and reads the device's
counters after each.
"""

import argparse
import random
import statistics
from typing import Literal

import numpy as np
import pumice
from pumice.diagnostics import Counters, counters

from bench import minilm

LENGTHS = range(4, 204)
WARM_UP = 5


def sweep(device_id: str, precision: Literal["fp32", "fp16"]) -> list[Counters]:
    """The counters after each length. Nothing comes from the cache on disk."""
    device = pumice.Device(device_id, cache="")
    session = pumice.InferenceSession(minilm.download("minilm"), device=device, precision=precision)
    history = []
    for length in random.Random(0).sample(LENGTHS, len(LENGTHS)):
        session.run(None, minilm.random_sentence(length))
        history.append(counters(device))
    return history


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "fp16"])
    arguments = parser.parse_args()
    history = sweep(arguments.device, arguments.precision)

    warm, last = history[WARM_UP - 1], history[-1]
    times = np.diff([entry.planning_nanoseconds for entry in history[WARM_UP - 1 :]]) / 1e6
    later = last.shaders_compiled - warm.shaders_compiled
    print(f"shaders compiled: {warm.shaders_compiled} for the first {WARM_UP}, then {later}")
    print(
        f"planning a new length, compiles included: median {statistics.median(times):.2f} ms, "
        f"95th percentile {np.percentile(times, 95):.2f} ms, most {times.max():.2f} ms"
    )
    for done in (WARM_UP, *range(50, len(history) + 1, 50)):
        host, device = history[done - 1].host_bytes / 2**20, history[done - 1].device_bytes / 2**20
        print(
            f"after {done:3} lengths: {host:6.1f} MiB on the host, {device:6.1f} MiB on the device"
        )


if __name__ == "__main__":
    main()
