"""examples/ray_batch.py on a local cluster of two workers, against one process without Ray."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pumice
import pytest
from harness import assert_close, floats, model
from PIL import Image

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/ray_batch.py"
ROWS = 96


@pytest.fixture
def run(tmp_path):
    """Runs a script with the example's arguments, and gives the rows that it wrote."""
    pytest.importorskip("ray")
    parquet = pytest.importorskip("pyarrow.parquet")
    # Without this file in the home folder, Ray asks the network which cloud it runs in.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    path = os.pathsep.join(map(str, [ROOT / "python", EXAMPLE.parent, *sys.path]))
    environment = {**os.environ, "HOME": str(tmp_path), "PYTHONPATH": path}

    def rows(script, data, source, *options):
        (tmp_path / "model.onnx").write_bytes(data)
        line = [sys.executable, script, "model.onnx", source, "result", "--batch", "4", *options]
        subprocess.run(line, cwd=tmp_path, env=environment, check=True, timeout=600)
        return parquet.read_table(tmp_path / "result").to_pylist()

    return rows


def test_no_image_is_lost_when_a_worker_is_killed(run, tmp_path, device):
    text = "g (float[n, 3, 8, 12] x) => (float[n, 2, 1, 1] y) { y = Conv(x, w) }"
    data = model(text, w=floats(2, 3, 8, 12))
    pictures = np.random.default_rng(0).integers(0, 256, (ROWS, 8, 12, 3), np.uint8)
    (tmp_path / "my photos").mkdir()
    (tmp_path / "my photos/notes.txt").write_text("not a picture")
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"my photos/{index:03}.png")

    rows = run(__file__, data, "my photos", "--device", device, "--mean", "1", "2", "3")
    rows.sort(key=lambda row: row["path"])
    assert [int(Path(row["path"]).stem) for row in rows] == list(range(ROWS))
    x = np.float32(pictures - [1, 2, 3]).transpose(0, 3, 1, 2)
    session = pumice.InferenceSession(data, device=device)
    alone = np.concatenate([session.run(None, {"x": part})[0] for part in np.split(x, ROWS // 4)])
    assert_close([np.float32([row["y"] for row in rows])], [alone.reshape(ROWS, 2)])

    killed = json.loads((tmp_path / "killed").read_text())
    redone = [row["process"] for row in rows if row["path"] in killed["paths"]]
    assert len(redone) == len(killed["paths"]) > 0
    assert killed["process"] not in redone


def test_the_command_runs_over_a_parquet_file(run, tmp_path):
    import pyarrow.parquet

    text = "g (float[1, 2, 3] x, int32[1] k) => (float[1, 2, 3] y) { y = Pow(x, k) }"
    x, k = floats(ROWS, 6), np.arange(ROWS) % 3
    table = pyarrow.table({"id": range(ROWS), "x": x.tolist(), "k": k})
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")

    rows = sorted(run(EXAMPLE, model(text), "rows.parquet"), key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(ROWS))
    assert_close([np.float32([row["y"] for row in rows])], [np.float32(x ** k[:, None])])


def run_with_a_doomed_worker():
    """The first worker to finish a third batch is killed, with that batch's results in hand."""
    import ray_batch

    record = Path("killed").absolute()

    class Doomed(ray_batch.Worker):
        batches = 0

        def __call__(self, batch):
            result = super().__call__(batch)
            self.batches += 1
            if self.batches == 3:
                try:
                    with record.open("x") as file:
                        json.dump({"process": os.getpid(), "paths": list(batch["path"])}, file)
                    os.kill(os.getpid(), signal.SIGKILL)
                except FileExistsError:
                    pass
            return {**result, "process": np.full(len(batch["path"]), os.getpid())}

    ray_batch.main(ray_batch.parse(), Doomed)


if __name__ == "__main__":
    run_with_a_doomed_worker()
