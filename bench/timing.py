"""The one way in which every engine is warmed and timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench.rows import Row

# A peer's check shows only that it runs the same network: ncnn sums in FP16.
PEER_TOLERANCE = 0.15


@dataclass(frozen=True)
class Durations:
    """In seconds."""

    warmup: float
    timed: float


@dataclass(frozen=True)
class Measurement:
    device: str
    median_ms: float
    min_ms: float
    error: float
    """Of the output, relative to the reference's largest magnitude."""
    details: dict[str, Any] = field(default_factory=dict)


Timer = Callable[[Row, Durations], Measurement]
"""Checks and times a peer on a row."""


def _repeat(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    now = time.perf_counter()
    end = now + seconds
    while not times or now < end:
        start = now
        run()
        now = time.perf_counter()
        times.append((now - start) * 1e3)
    return times


def measure(
    run: Callable[[], object], durations: Durations, device: str, error: float
) -> Measurement:
    """Times `run`, which must wait for its result."""
    _repeat(run, durations.warmup)
    times = _repeat(run, durations.timed)
    return Measurement(device, statistics.median(times), min(times), error, {"runs": len(times)})
