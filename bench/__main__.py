"""Exports the standard models, checks pumice's outputs, and times it beside ncnn and PyTorch."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bench.command import PROGRAM, Command
from bench.contest import Contest, Settings
from bench.report import Report
from bench.rows import MODES, ROWS
from bench.timing import Durations
from bench.workload import BUILD, EXPORTS


def _selection(names: Sequence[str]) -> Callable[[str], list[str]]:
    """Reads "none", or patterns with commas between them, and keeps their order."""

    def select(text: str) -> list[str]:
        chosen = []
        for pattern in [] if text == "none" else text.split(","):
            matches = [name for name in names if fnmatchcase(name, pattern)]
            if not matches:
                raise argparse.ArgumentTypeError(f"{pattern} is none of {', '.join(names)}")
            chosen += matches
        return list(dict.fromkeys(chosen))

    return select


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog='--rows, --peers and --modes take "none", or patterns such as "vit,*@32".',
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for flag, names, default in (
        ("--rows", [row.name for row in ROWS], "*"),
        ("--peers", ["torch", "compile", "ncnn"], "torch,ncnn"),
        ("--modes", [mode.name for mode in MODES], "tuned"),
    ):
        parser.add_argument(flag, type=_selection(names), default=default, help=", ".join(names))
    add = parser.add_argument
    add("--device", default="vulkan", help="pumice's device")
    add("--tune", default="full", choices=["quick", "full"], help="in all modes but untuned")
    add("--flags", type=shlex.split, default="", help="more options for pumice")
    add("--profile", action="store_true", help="put pumice's profiles in the JSON file")
    add("--warmup", type=float, default=0.3, help="seconds of runs before each timing")
    add("--seconds", type=float, default=0.5, help="seconds of timed runs")
    add("--timeout", type=float, default=600, help="seconds after which any one step fails")
    add("--command", type=Path, default=PROGRAM, help="the program to time")
    add("--models", type=Path, default=EXPORTS, help="exports, which are reused")
    add("--cache", type=Path, default=BUILD / "bench/cache", help="pumice's caches")
    add("--json", type=Path, default=BUILD / "bench/results.json", help="every result")
    return parser


def main() -> int:
    options = _parser().parse_args()
    rows = {row.name: row for row in ROWS}
    modes = {mode.name: mode for mode in MODES}
    command = Command(
        program=options.command,
        device=options.device,
        cache=options.cache,
        tune=options.tune,
        timeout=options.timeout,
        flags=tuple(options.flags),
        profile=options.profile,
    )
    settings = Settings(
        rows=[rows[name] for name in options.rows],
        peers=options.peers,
        modes=[modes[name] for name in options.modes],
        models=options.models,
        command=command,
        durations=Durations(options.warmup, options.seconds),
    )
    start = time.perf_counter()
    contest = Contest(settings)
    print(f"Models and peers were ready in {time.perf_counter() - start:.0f} s.")
    report = Report(options.json)
    contest.run(report)
    report.finish()
    return int(report.failed)


if __name__ == "__main__":
    sys.exit(main())
