"""Gets every model and peer ready side by side, then times one engine at a time."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import generation, peer_ncnn, peer_torch
from bench.command import Command, CommandError
from bench.export import export_network
from bench.operators import OPERATORS, export_operator
from bench.report import Outcome, Report
from bench.rows import GENERATION, Mode, Row
from bench.timing import Durations, Measurement
from bench.worker import Worker, WorkerError
from bench.workload import Workload, WrongOutputError

_FIRST_HEAT_SECONDS = 2.0
_HEAT_SECONDS = 0.2


@dataclass(frozen=True)
class Settings:
    rows: list[Row]
    peers: list[str]
    modes: list[Mode]
    models: Path
    command: Command
    durations: Durations


class Contest:
    def __init__(self, settings: Settings) -> None:
        """Returns when all preparation is over, so that none of it disturbs a timing."""
        self._settings = settings
        self._clock_mhz: int | None = None
        self._heater = self._start(peer_torch.prepare_heater)
        models = list(dict.fromkeys(row.model for row in settings.rows))
        self._exports = {model: self._start_export(model, len(models)) for model in models}
        self._peers: dict[tuple[str, str], list[Worker]] = {}
        for model in models:
            if model != GENERATION.model:
                self._start_torch(model)
        self._start_ncnn()
        for workers in (self._exports.values(), *self._peers.values()):
            for worker in workers:
                worker.wait()
        if failure := self._heater.wait():
            print(f"Each engine warms only itself, since CUDA is not there ({failure}).")
        self._heat(_FIRST_HEAT_SECONDS)

    def run(self, report: Report) -> None:
        for row in self._settings.rows:
            if failure := self._exports[row.model].wait():
                report.record(row.name, "export", failure, None)
                continue
            peers = {}
            for peer in self._settings.peers:
                if (peer, row.model) in self._peers and (peer != "ncnn" or row.ncnn):
                    peers[peer] = self._time_peer(peer, row)
                    report.record(row.name, peer, peers[peer], self._clock_mhz)
            for mode in self._settings.modes:
                if row is GENERATION and mode.flags:
                    continue  # those are the command's
                ours = self._time_ours(row, mode)
                report.record(row.name, f"pumice {mode.name}", ours, self._clock_mhz)
                report.print_line(row, mode, ours, peers)
            if not self._settings.modes:
                report.print_line(row, None, None, peers)

    def _workload(self, model: str) -> Workload:
        return Workload(self._settings.models / model)

    def _start(self, prepare: Callable[[], object]) -> Worker:
        return Worker(prepare, self._settings.command.timeout)

    def _start_export(self, model: str, at_once: int) -> Worker:
        if model in OPERATORS:
            return self._start(partial(export_operator, model, self._workload(model)))
        threads = max(1, 2 * len(os.sched_getaffinity(0)) // (at_once + 1))
        if model == GENERATION.model:
            return self._start(partial(generation.export, self._workload(model), threads))
        return self._start(partial(export_network, model, self._workload(model), threads))

    def _start_torch(self, model: str) -> None:
        workload = self._workload(model)
        rows = [row for row in self._settings.rows if row.model == model]
        for peer in self._settings.peers:
            if peer == "torch" and model in OPERATORS:
                self._peers[peer, model] = [self._start(partial(peer_torch.prepare_copy, workload))]
            elif peer != "ncnn" and model not in OPERATORS:
                prepare = partial(peer_torch.prepare, workload, rows, compiled=peer == "compile")
                self._peers[peer, model] = [self._start(prepare)]

    def _start_ncnn(self) -> None:
        conversions = {
            row.model: self._start(partial(peer_ncnn.convert, row.model, self._workload(row.model)))
            for row in self._settings.rows
            if row.ncnn and "ncnn" in self._settings.peers
        }
        for model, conversion in conversions.items():
            if conversion.wait():
                self._peers["ncnn", model] = [conversion]  # which answers with its failure
                continue
            prepare = partial(peer_ncnn.prepare, self._workload(model))
            self._peers["ncnn", model] = [self._start(prepare) for _ in range(peer_ncnn.PROCESSES)]

    def _heat(self, seconds: float = _HEAT_SECONDS) -> None:
        try:
            self._clock_mhz = self._heater.ask(seconds)
        except WorkerError:
            self._clock_mhz = None

    def _time_peer(self, peer: str, row: Row) -> Outcome:
        """The best of the peer's processes that succeed."""
        measurements: list[Measurement] = []
        failure = ""
        for worker in self._peers[peer, row.model]:
            self._heat()
            try:
                measurements.append(worker.ask(row, self._settings.durations))
            except WorkerError as error:
                failure = str(error)
        return min(measurements, key=lambda one: one.median_ms) if measurements else failure

    def _time_generation(self, workload: Workload, mode: Mode) -> Measurement:
        worker = self._start(lambda: partial(generation.measure, self._settings.command))
        try:
            self._heat()
            result: Measurement = worker.ask(workload, mode)
            return result
        finally:
            worker.stop()

    def _time_ours(self, row: Row, mode: Mode) -> Outcome:
        settings = self._settings
        workload = self._workload(row.model)
        try:
            if row is GENERATION:
                return self._time_generation(workload, mode)
            return settings.command.measure(workload, row, mode, settings.durations, self._heat)
        except (CommandError, WorkerError, WrongOutputError, OSError, ValueError) as error:
            return str(error)
