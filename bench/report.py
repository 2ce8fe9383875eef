"""The table and the JSON file. Both grow as results come, so a run cut short keeps them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.rows import GENERATION, TOKENS_PER_SECOND_TARGET, TWIN_TARGET, Mode, Row
from bench.timing import Measurement

Outcome = Measurement | str
"""A string says why there is no measurement."""

_LINE = "{:22}{:9}{:>9}{:>9}{:>9}{:>9}{:>8}  {:20}{}"


def _milliseconds(outcome: Outcome | None) -> str:
    if isinstance(outcome, Measurement):
        return f"{outcome.median_ms:.3f}"
    return "-" if outcome is None else "failed"


def _ratio(over: Outcome | None, under: Outcome | None) -> float | None:
    if isinstance(over, Measurement) and isinstance(under, Measurement):
        return over.median_ms / under.median_ms
    return None


def _verdict(ratio: float | None, target: float | None, *, at_most: bool) -> str:
    if ratio is None or target is None:
        return "" if ratio is None else f"{ratio:.2f}"
    met = ratio <= target if at_most else ratio >= target
    return f"{ratio:.2f} {'<=' if at_most else '>='}{target:.2f} {'met' if met else 'MISSED'}"


class Report:
    def __init__(self, file: Path) -> None:
        self.failed = False
        self._file = file
        self._rows: dict[str, dict[str, Any]] = {}
        self._devices: set[str] = set()
        columns = ("row", "mode", "pumice", "torch", "compile", "ncnn", "error")
        print("Median times in ms. The error is pumice's, over the reference's largest magnitude.")
        print(_LINE.format(*columns, "pumice / torch", "ncnn / pumice"), flush=True)

    def record(self, row: str, engine: str, outcome: Outcome, clock_mhz: int | None) -> None:
        entry: dict[str, Any]
        if isinstance(outcome, Measurement):
            entry = asdict(outcome) | {"clock_mhz": clock_mhz}
            self._devices.add(outcome.device)
        else:
            entry = {"failure": outcome}
            self.failed = True
            print(f"! {row}, {engine}: {outcome}", flush=True)
        self._rows.setdefault(row, {})[engine] = entry
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._rows, indent=1))

    def print_line(
        self, row: Row, mode: Mode | None, ours: Outcome | None, peers: dict[str, Outcome]
    ) -> None:
        torch_target = None
        if mode and mode.torch_slack and row.torch_target:
            torch_target = row.torch_target * mode.torch_slack
        ncnn_target = mode.ncnn_target if mode else None
        line = _LINE.format(
            row.name,
            mode.name if mode else "-",
            _milliseconds(ours),
            *(_milliseconds(peers.get(peer)) for peer in ("torch", "compile", "ncnn")),
            f"{ours.error:.0e}" if isinstance(ours, Measurement) else "-",
            _verdict(_ratio(ours, peers.get("torch")), torch_target, at_most=True),
            _verdict(_ratio(peers.get("ncnn"), ours), ncnn_target, at_most=False),
        )
        line = line.rstrip()
        if row is GENERATION and isinstance(ours, Measurement):
            rate = ours.details["tokens_per_second"]
            line += f"  tokens a second: {_verdict(rate, TOKENS_PER_SECOND_TARGET, at_most=False)}"
        if row.twin and mode and isinstance(ours, Measurement):
            twin = self._rows.get(row.twin, {}).get(f"pumice {mode.name}", {})
            if "median_ms" in twin:
                ratio = ours.median_ms / twin["median_ms"]
                line += f"  over {row.twin}: {_verdict(ratio, TWIN_TARGET, at_most=True)}"
        print(line, flush=True)

    def finish(self) -> None:
        print(f"Device: {'; '.join(sorted(self._devices)) or 'none'}. Details: {self._file}")
