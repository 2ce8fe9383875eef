"""Writes the model that keeps a cache, for docs/python.md."""

from pathlib import Path

from harness import floats, model

DECODER = """g (int64 token, float[1, 12, n, 64] past)
    => (float[1, 1, 1, 1] logits, float[1, 12, m, 64] present) {
    fresh = Gather(table, token)
    present = Concat<axis = 2>(past, fresh)
    logits = ReduceSum(present)
}"""
Path("decoder.onnx").write_bytes(model(DECODER, table=floats(10, 1, 12, 1, 64)))
