"""Checks, times and profiles pumice through its command, as a user would."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from bench.rows import Mode, Row
from bench.timing import Durations, Measurement
from bench.workload import BUILD, Workload

PROGRAM = BUILD / "pumice"


class CommandError(Exception):
    """The command failed or ran out of time."""


@dataclass(frozen=True)
class Command:
    program: Path
    device: str
    cache: Path
    tune: Literal["quick", "full"]
    timeout: float
    flags: tuple[str, ...] = ()
    profile: bool = False

    def measure(
        self,
        workload: Workload,
        row: Row,
        mode: Mode,
        durations: Durations,
        heat: Callable[[], None],
    ) -> Measurement:
        """A first run tunes and is checked. The timed one finds its kernels in the cache."""
        model = workload.converted() if row.twin else workload.model
        # A mode has its own cache, or an untuned run would use what was tuned before.
        arguments = [model, "--device", self.device, "--cache", self.cache / mode.name]
        arguments += ["--precision", mode.precision, "--tune", self.tune if mode.tuned else "off"]
        arguments += [*mode.flags, *self.flags]
        for name, file in workload.input_files(row.batch).items():
            arguments += ["-i", f"{name}={file}"]

        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            self._call("run", *arguments, "-o", folder)
            first_run = time.perf_counter() - start
            outputs = [np.load(file) for file in sorted(Path(folder).glob("output_*.npy"))]
        error = workload.check(outputs, row.batch, mode.tolerance)

        heat()
        timing = ["--warmup", durations.warmup, "--seconds", durations.timed]
        timing += ["--on-device"] if row.on_device else ["--pinned"] if mode.pinned else []
        details = json.loads(self._call("bench", *arguments, *timing, "--json"))
        details["first_run_seconds"] = first_run
        if self.profile:
            details["profile"] = json.loads(self._call("profile", *arguments, "--json"))
        figures = [details.pop(key) for key in ("device", "median_ms", "min_ms")]
        return Measurement(figures[0], figures[1], figures[2], error, details)

    def _call(self, *arguments: object) -> str:
        return call(self.program, self.timeout, *arguments)


def call(program: Path, timeout: float, *arguments: object) -> str:
    command = [str(word) for word in (program, *arguments)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired as error:
        raise CommandError(f"{arguments[0]} took over {timeout:g} s") from error
    if done.returncode != 0:
        cause = done.stderr.strip()[-500:]
        raise CommandError(f"{arguments[0]} ended with status {done.returncode}: {cause}")
    return done.stdout
