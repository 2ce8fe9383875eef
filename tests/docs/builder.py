"""Writes the model with custom operators, for docs/builder.md."""

from pathlib import Path

from harness import model

CUSTOM = """g (float[3] x) => (float y) {
    gated = example.Gate<slope = 0.5>(x)
    y = example.Median(gated)
}"""
Path("custom.onnx").write_bytes(model(CUSTOM))
