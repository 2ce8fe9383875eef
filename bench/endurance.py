"""Whether memory stays flat and answers the same: python -m bench.endurance [--device ID]

It exits with 1 if either fails. Memory is read after a tenth of each loop, and at its end.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pumice
from pumice.diagnostics import counters

# What Python's heap and a driver's may move by. It is 12 bytes a run, or 1.2 KB a session.
RESIDENT_SLACK = 1 << 20


class Memory(NamedTuple):
    """In bytes."""

    resident: int
    host: int
    device: int


def memory(device: pumice.Device) -> Memory:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    held = counters(device)
    return Memory(pages * os.sysconf("SC_PAGE_SIZE"), held.host_bytes, held.device_bytes)


def classifier() -> pumice.Model:
    random, b = np.random.default_rng(0), pumice.Builder()
    x = b.input("x", np.float32, [1, 3, 12, 12])
    x = b.op("Relu", b.op("Conv", x, random.standard_normal((16, 3, 3, 3), np.float32)))
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    b.output("y", b.op("Softmax", b.op("MatMul", x, random.standard_normal((16, 10), np.float32))))
    return b.finish()


def endure(label: str, count: int, device: pumice.Device, answer: Callable[[], bytes]) -> bool:
    first, start = answer(), time.perf_counter()
    differing = sum(answer() != first for _ in range(count // 10))
    before = memory(device)
    differing += sum(answer() != first for _ in range(count - count // 10))
    growth = Memory(*(now - then for now, then in zip(memory(device), before, strict=True)))
    print(f"{count} {label} in {time.perf_counter() - start:.1f} s: {differing} answers differ")
    print(f"  held {before}\n  grew {growth}")
    return not differing and growth.resident <= RESIDENT_SLACK and max(growth[1:]) <= 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--sessions", type=int, default=1000)
    options = parser.parse_args()
    device = pumice.Device(options.device, cache="")
    feed = {"x": np.random.default_rng(1).standard_normal((1, 3, 12, 12), np.float32)}

    def run(session: pumice.InferenceSession) -> bytes:
        return bytes(session.run(None, feed)[0])

    def live_once() -> bytes:
        return run(pumice.InferenceSession(classifier(), device=device))

    session = pumice.InferenceSession(classifier(), device=device)
    print(session.device_info.name)
    flat = endure("runs", options.runs, device, functools.partial(run, session))

    del session
    flat &= endure("session lifetimes", options.sessions, device, live_once)
    sys.exit(not flat)


if __name__ == "__main__":
    main()
