"""An exported model with sample inputs and the outputs that they should give."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]

BUILD = Path(__file__).resolve().parent.parent / "build"
EXPORTS = BUILD / "bench/models"


class WrongOutputError(Exception):
    """An engine's result is too far from the reference."""


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference over the largest expected magnitude; NaN if `actual` has one."""
    difference = np.subtract(actual.reshape(expected.shape), expected, dtype=np.float32)
    return float(np.abs(difference).max() / np.abs(expected).max())


def check_outputs(outputs: Iterable[Array], expected: Iterable[Array], tolerance: float) -> float:
    """Returns the largest relative error of these outputs, which must be within tolerance."""
    error = float(np.max([relative_error(*pair) for pair in zip(outputs, expected, strict=True)]))
    if not error <= tolerance:
        raise WrongOutputError(f"the output is off by {error:.3g}, over {tolerance:g}")
    return error


def convert_to_mnn(model: Path, file: Path) -> Path:
    """Writes `file` unless it exists. The mnnconvert command would report its use to a server."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        call = [sys.executable, "-c", "import _tools, sys; _tools.mnnconvert(sys.argv)"]
        call += ["-f", "ONNX", "--modelFile", str(model), "--MNNModel", str(file)]
        done = subprocess.run(call, capture_output=True, text=True, check=False)
        if not file.exists():
            raise OSError(f"MNN did not convert it: {(done.stdout + done.stderr)[-300:]}")
    return file


def with_test_data(folder: Path) -> tuple[Path, dict[str, Array]]:
    """The model and the first inputs of a folder in the layout of ONNX's test data."""
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in weights]
    files = [folder / f"test_data_set_0/input_{index}.pb" for index in range(len(names))]
    arrays = [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
    return folder / "model.onnx", dict(zip(names, arrays, strict=True))


@dataclass(frozen=True)
class Workload:
    """The files of one model, whose first axis is an open batch.

    The items of a batch are independent, so a batch of any size is drawn from a few samples,
    and only those need a reference.
    """

    folder: Path

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    def converted(self) -> Path:
        """The model in MNN's format."""
        return convert_to_mnn(self.model, self.folder / "model.mnn")

    def exists(self) -> bool:
        return (self.folder / "outputs.npz").exists()

    def save_samples(self, inputs: dict[str, Array], outputs: Sequence[Array]) -> None:
        """Completes the workload, unless its outputs are too alike for a match to prove much."""
        for output in outputs:
            spread = min(relative_error(other, output[0]) for other in output[1:])
            if not spread > 0.25:
                raise WrongOutputError(f"the reference varies by only {spread:.3f} with its input")
        np.savez(self.folder / "inputs.npz", allow_pickle=False, **inputs)
        np.savez(self.folder / "outputs.npz", *outputs)

    def inputs(self, batch: int) -> dict[str, Array]:
        return self._draw("inputs.npz", batch)

    def input_files(self, batch: int) -> dict[str, Path]:
        """The inputs as .npy files, by name."""
        files = {}
        for name, array in self.inputs(batch).items():
            files[name] = self.folder / f"{name}-{batch}.npy"
            np.save(files[name], array)
        return files

    def bytes_moved(self, batch: int) -> int:
        """Each input and output, counted once."""
        arrays = [*self.inputs(1).values(), *self._draw("outputs.npz", 1).values()]
        return batch * sum(array.nbytes for array in arrays)

    def check(self, outputs: Sequence[Array], batch: int, tolerance: float) -> float:
        return check_outputs(outputs, self._draw("outputs.npz", batch).values(), tolerance)

    def _draw(self, file: str, batch: int) -> dict[str, Array]:
        with np.load(self.folder / file) as archive:
            samples = dict(archive)
        count = len(next(iter(samples.values())))
        # No period in the order, so that mixing up the items of a batch shows.
        picks = np.random.default_rng(0).permutation(batch) % count
        return {name: array[picks] for name, array in samples.items()}
