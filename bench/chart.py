"""Draws each engine's time over that of PyTorch's CUDA graph.

python -m bench.chart RESULTS.json CHART.svg
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

_ENGINES = {"pumice tuned": "pumice", "compile": "torch.compile", "ncnn": "ncnn"}
_BAR = 0.27


def main(results: Path, chart: Path) -> None:
    rows = {
        name: {engine: one["median_ms"] for engine, one in engines.items() if "median_ms" in one}
        for name, engines in json.loads(results.read_text()).items()
    }
    rows = {name: times for name, times in rows.items() if "torch" in times}
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(7, 1 + 0.5 * len(rows)), layout="constrained")
    for place, (engine, label) in enumerate(_ENGINES.items()):
        bars = {
            index + (place - 1) * _BAR: times[engine] / times["torch"]
            for index, times in enumerate(rows.values())
            if engine in times
        }
        if bars:
            drawn = axes.barh(list(bars), list(bars.values()), _BAR, label=label)
            axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.set_xlabel("time over that of PyTorch's CUDA graph; shorter is faster")
    axes.legend(loc="lower right")
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
