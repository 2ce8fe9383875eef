"""Times pumice on the CPU beside ONNX Runtime and MNN, with every output checked.

    PYTHONPATH=python python -m bench.cpu [NAME...] [--threads 1 2]

Each engine has a process for each number of threads, and they all take turns in short rounds. A
figure is the least time of any run, which is the one that other work on the machine disturbs least.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.cpu_cases import (
    FLOAT_VERSIONS,
    LARGE,
    LOADED,
    PRODUCT_SIZE,
    default_names,
    make_case,
)
from bench.cpu_engines import ENGINES, Case, open_onnxruntime
from bench.rows import TOLERANCES
from bench.timing import PEER_TOLERANCE
from bench.worker import Worker, WorkerError
from bench.workload import EXPORTS, Array, check_outputs, convert_to_mnn

_ROOT = Path(__file__).resolve().parent.parent
_TIMEOUT = 900
# Long enough for the last engine's threads to stop spinning.
_PAUSE = 0.05
_LOADS = 3


@dataclass
class Result:
    load_ms: float
    """From the file to the first outputs."""
    peak_mb: float
    """How far that raised the resident memory."""
    run_ms: float = float("inf")


Table = dict[str, dict[str, Result]]
"""By model, then by engine."""


def _is_quantised(name: str) -> bool:
    return "int8" in name


def _tolerance(case: Case, engine: str) -> float:
    # A quantised network turns a difference in the last bit into whole steps.
    if engine != "pumice" or _is_quantised(case.name):
        return PEER_TOLERANCE
    halves = any(array.dtype == np.float16 for array in case.inputs.values())
    return TOLERANCES["fp16" if halves else "fp32"]


def _megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else float("nan")


def _serve(name: str, case: Case, threads: int, expected: list[Array]) -> Callable[[float], Result]:
    """Loads and checks an engine. Each call of the result times it for so many seconds more."""
    resident, start = _megabytes("VmRSS"), time.perf_counter()
    engine = ENGINES[name](case, threads)
    outputs = engine.outputs()
    result = Result((time.perf_counter() - start) * 1e3, _megabytes("VmHWM") - resident)
    check_outputs(outputs, expected, _tolerance(case, name))
    # One thread's own clock leaves out the time that other processes take from it.
    clock = time.thread_time if threads == 1 else time.perf_counter

    def time_runs(seconds: float) -> Result:
        end = time.perf_counter() + seconds
        while True:
            before = clock()
            engine.run()
            result.run_ms = min(result.run_ms, (clock() - before) * 1e3)
            if time.perf_counter() >= end:
                return result

    return time_runs


def _elsewhere(job: Callable[[], Any]) -> Any:
    """Keeps threads, memory and crashes out of this process, which the engines' are copies of."""
    worker = Worker(lambda: job, _TIMEOUT)
    try:
        return worker.ask()
    finally:
        worker.stop()


def _expected(case: Case) -> list[Array]:
    return list(_elsewhere(lambda: open_onnxruntime(case, 1, optimised=False).outputs()))


def _contest(case: Case, options: argparse.Namespace) -> dict[int, dict[str, Result]]:
    """By the number of threads, then by engine."""
    expected = _expected(case)
    workers: dict[tuple[int, str], Worker] = {}
    for name in options.engines:
        try:
            if name == "mnn":
                convert_to_mnn(case.model, case.converted)
            for threads in options.threads:
                worker = Worker(partial(_serve, name, case, threads, expected), _TIMEOUT)
                worker.ask(0)
                workers[threads, name] = worker
                time.sleep(_PAUSE)
        except (WorkerError, OSError) as error:
            print(f"{case.name}: {name} is left out: {error}", file=sys.stderr)
    results: dict[int, dict[str, Result]] = {threads: {} for threads in options.threads}
    turn = options.seconds / options.rounds * (2 if case.name in LARGE else 1)
    for _ in range(options.rounds):
        for (threads, name), worker in workers.items():
            results[threads][name] = worker.ask(turn)
            time.sleep(_PAUSE if threads > 1 else 0)
    for worker in workers.values():
        worker.stop()
    return results


def _speedups(results: dict[str, Result]) -> dict[str, float]:
    ours = results["pumice"].run_ms
    return {name: result.run_ms / ours for name, result in results.items() if name != "pumice"}


def _print_row(name: str, results: dict[str, Result], engines: list[str]) -> None:
    def cells(values: dict[str, float], digits: int, names: list[str]) -> str:
        return " / ".join(f"{values[n]:.{digits}f}" if n in values else "-" for n in names)

    row = [
        name,
        cells({n: result.run_ms for n, result in results.items()}, 3, engines),
        cells(_speedups(results) if "pumice" in results else {}, 2, engines[1:]),
        cells({n: result.load_ms for n, result in results.items()}, 0, engines),
        cells({n: result.peak_mb for n, result in results.items()}, 0, engines),
    ]
    print("| " + " | ".join(row) + " |")


def _print_means(table: Table, shared: Path) -> None:
    floats = [name for name in table if "pumice" in table[name] and not _is_quantised(name)]
    large = [name for name in floats if name in LARGE]
    small = [name for name in floats if (shared / name).is_dir()]
    for title, names in (("large", large), ("small", small), ("all", large + small)):
        for peer in ("onnxruntime", "mnn"):
            if ratios := [_speedups(table[name])[peer] for name in names if peer in table[name]]:
                mean = statistics.geometric_mean(ratios)
                print(f"- {title} float models ({len(ratios)}): {mean:.2f} times {peer}'s speed")
    gains = [(gain, name) for name in large + small for gain in _speedups(table[name]).values()]
    if gains:
        gain, name = min(gains)
        print(f"- the least gain over the faster peer: {gain:.2f}, on {name}")


def _print_quantised(table: Table) -> None:
    ours = {
        name: results["pumice"].run_ms for name, results in table.items() if "pumice" in results
    }
    for name, twin in FLOAT_VERSIONS.items():
        if name in ours and twin in ours:
            print(f"- {name}: {ours[twin] / ours[name]:.2f} times the speed of our {twin}")


def _print_scaling(tables: dict[int, Table]) -> None:
    fewest, most = min(tables), max(tables)
    if fewest == most:
        return
    print(f"\nThe gain from {most} threads over {fewest}:\n")
    for name in filter(LARGE.__contains__, tables[most]):
        gains = [
            f"{engine} {tables[fewest][name][engine].run_ms / result.run_ms:.2f}"
            for engine, result in tables[most][name].items()
        ]
        print(f"- {name}: {', '.join(gains)}")


def _print_loading(case: Case, threads: int) -> None:
    expected = _expected(case)
    loads: dict[str, list[Result]] = {"pumice": [], "onnxruntime": []}
    for name in list(loads) * _LOADS:
        worker = Worker(partial(_serve, name, case, threads, expected), _TIMEOUT)
        loads[name].append(worker.ask(0))
        worker.stop()
    figures = [
        f"{name} {min(r.load_ms for r in results):.0f} ms and "
        f"{min(r.peak_mb for r in results):.0f} MiB"
        for name, results in loads.items()
    ]
    print(f"- {case.name}: {', '.join(figures)}")


def _print_table(threads: int, table: Table, options: argparse.Namespace) -> None:
    print(f"\nThreads: {threads}. Figures are for {' / '.join(options.engines)}.\n")
    print("| Model | Run, ms | pumice's gain | Load, ms | Peak memory, MiB |\n" + "|---" * 5 + "|")
    for name, results in table.items():
        _print_row(name, results, options.engines)
    print()
    _print_means(table, options.shared)
    _print_quantised(table)
    if threads == 1 and "pumice" in table.get("product-1024", {}):
        _print_efficiency(table["product-1024"]["pumice"].run_ms)


def _print_efficiency(milliseconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/fma_rate"
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run(["cc", *flags, _ROOT / "bench/fma_rate.c", "-o", program], check=True)
        peak = float(subprocess.run([program], check=True, capture_output=True).stdout)
    rate = 2e-6 * PRODUCT_SIZE**3 / milliseconds
    print(f"- the product: {rate:.1f} GFLOP/s, {rate / peak:.0%} of the core's {peak:.1f}")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        help="exported networks, minilm, minilm-int8, product-1024,\nor folders of --shared",
    )
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--peers", nargs="*", default=list(ENGINES)[1:], choices=list(ENGINES)[1:])
    add("--seconds", type=float, default=1.0, help="for each engine and row; twice for the large")
    add("--rounds", type=int, default=10)
    add("--models", type=Path, default=EXPORTS, help="exports, which are reused")
    add(
        "--shared",
        type=Path,
        default=_ROOT.parent / "shared/models",
        help="models with ONNX test data",
    )
    options = parser.parse_args()
    options.engines = ["pumice", *options.peers]
    return options


def main() -> int:
    """Fails if pumice failed on some model."""
    options = _parse_options()
    names = options.names or default_names(options.shared)

    def case_of(name: str) -> Any:
        return _elsewhere(partial(make_case, name, options.models, options.shared))

    tables: dict[int, Table] = {threads: {} for threads in options.threads}
    for name in names:
        print(f"timing {name}", file=sys.stderr)
        for threads, results in _contest(case_of(name), options).items():
            tables[threads][name] = results
    for threads, table in tables.items():
        _print_table(threads, table, options)
    _print_scaling(tables)
    if loaded := [name for name in LOADED if name in names or not options.names]:
        print(f"\nFrom the file to the first outputs, the least of {_LOADS} processes:\n")
        for name in loaded:
            _print_loading(case_of(name), max(tables))
    return int(any("pumice" not in row for table in tables.values() for row in table.values()))


if __name__ == "__main__":
    sys.exit(main())
