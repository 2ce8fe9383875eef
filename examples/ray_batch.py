"""Runs a model over a folder of images or a Parquet file on Ray Data, and writes Parquet.

Images are stretched to the model's size. A Parquet file has a column for each of the model's
inputs, holding a row's elements as a list. The result has the other columns (for images, `path`),
and such a column for each output.
"""

import argparse
import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import pumice
from PIL import Image, ImageOps

IMAGE_TYPES = ["bmp", "gif", "jpeg", "jpg", "png", "tif", "tiff", "webp"]
NUMPY_NAMES = {"float": "float32", "double": "float64"}
Batch = dict[str, Any]  # an array for each column


class Worker:
    """Ray makes one in each worker process, and makes it again if that process dies."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.session = pumice.InferenceSession(
            options.model, device=options.device, threads=options.threads
        )

    def __call__(self, batch: Batch) -> Batch:
        inputs, count = self.session.get_inputs(), len(next(iter(batch.values())))
        rest = dict(batch)
        feed = {value.name: self.take(rest, value) for value in inputs}

        # A model whose batch size is fixed at 1 takes the rows one by one.
        step = 1 if inputs[0].shape[0] == 1 else count
        runs = [
            self.session.run(None, {name: x[start : start + step] for name, x in feed.items()})
            for start in range(0, count, step)
        ]
        for index, output in enumerate(self.session.get_outputs()):
            rest[output.name] = np.concatenate([run[index] for run in runs]).reshape(count, -1)
        return rest

    def take(self, batch: Batch, value: pumice.NodeArg) -> Any:
        """Removes an input's column from the batch, and gives it in the input's shape and type."""
        shape = [size if isinstance(size, int) else -1 for size in value.shape[1:]]
        if self.options.images:
            rows = [self.pixels(data, shape) for data in batch.pop("bytes")]
        else:
            rows = [np.reshape(row, shape) for row in batch.pop(value.name)]
        kind = value.type.removeprefix("tensor(").removesuffix(")")
        return np.array(rows, NUMPY_NAMES.get(kind, kind))

    def pixels(self, data: bytes, shape: list[int]) -> Any:
        if len(shape) != 3 or -1 in shape:
            raise ValueError(f"the model must take images of a fixed size, not of {shape}")
        channels_last = shape[-1] == 3
        height, width = shape[:2] if channels_last else shape[1:]
        photo = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
        pixels = (np.asarray(photo.resize((width, height))) - self.options.mean) / self.options.std
        return pixels if channels_last else pixels.transpose(2, 0, 1)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "source", "result"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of each worker")
    parser.add_argument("--batch", type=int, default=32, help="rows in a run")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--mean", type=float, nargs=3, default=[0.0] * 3, help="of pixels, 0 to 255"
    )
    parser.add_argument("--std", type=float, nargs=3, default=[1.0] * 3, help="divides them next")
    parser.add_argument("--address", help="of a cluster whose machines all see these paths")
    options = parser.parse_args()
    options.images = Path(options.source).is_dir() and not any(
        Path(options.source).glob("*.parquet")
    )
    return options


def main(options: argparse.Namespace, worker: type[Worker] = Worker) -> None:
    if not options.address:  # Ray reads these as it is imported: stay on loopback, report nothing
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import ray

    if options.address:
        ray.init(options.address)
    else:  # with one more processor for reading and writing
        ray.init("local", num_cpus=options.workers * options.threads + 1, include_dashboard=False)

    if options.images:
        rows = ray.data.read_binary_files(
            options.source, include_paths=True, file_extensions=IMAGE_TYPES
        )
    else:
        rows = ray.data.read_parquet(options.source)
    rows.map_batches(
        worker,
        fn_constructor_args=(options,),
        batch_size=options.batch,
        num_cpus=options.threads,
        compute=ray.data.ActorPoolStrategy(size=options.workers),
    ).write_parquet(options.result, mode="error")


if __name__ == "__main__":
    main(parse())
