"""Writes the model that keeps a state, for docs/c-api.md."""

from pathlib import Path

from harness import model

DECODER = """g (float[1] token, float[n] past) => (float[1] logits, float[m] present) {
    present = Concat<axis = 0>(past, token)
    logits = ReduceSum(present)
}"""
Path("decoder.onnx").write_bytes(model(DECODER))
