"""A GPT-2 with its key-value cache as an ONNX file, and greedy generation from it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.export import write_onnx
from bench.workload import Array


class _Step(nn.Module):  # type: ignore[misc]
    """The model with its cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> Any:
        import transformers  # it takes seconds, and most rows do without it

        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
            # The first update concatenates with an empty tensor, which is no part of the model.
            cache.layers[layer].keys, cache.layers[layer].values = past[2 * layer : 2 * layer + 2]
        result = self.model(
            tokens, attention_mask=mask, position_ids=positions, past_key_values=cache
        )
        return result.logits, *(part for kept in cache.layers for part in (kept.keys, kept.values))


def export_decoder(model: nn.Module, file: Path) -> None:
    """The inputs and outputs are named as in Hugging Face's ONNX files."""
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    shape = (1, config.n_head, 3, config.n_embd // config.n_head)
    inputs = {
        "input_ids": torch.ones(1, 2, dtype=torch.int64),
        "attention_mask": torch.ones(1, 5, dtype=torch.int64),
        "position_ids": torch.tensor([[3, 4]]),
    } | {f"past_key_values.{part}": torch.zeros(shape) for part in parts}
    axes = {name: {1: "new"} for name in ("input_ids", "position_ids", "logits")}
    axes["attention_mask"] = {1: "total"}
    for part in parts:
        axes |= {f"past_key_values.{part}": {2: "past"}, f"present.{part}": {2: "total"}}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    write_onnx(_Step(model).eval(), inputs, outputs, axes, file)


def generate(
    session: Any, prompt: Sequence[int], caches: Sequence[dict[str, Any]] = ()
) -> Iterator[tuple[int, Array]]:
    """Yields each next token with its logits, from a session of pumice or of ONNX Runtime.

    `caches` are two sets of device tensors by output name, which the steps fill in turn.
    """
    past = {
        value.name: np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32)
        for value in session.get_inputs()[3:]
    }
    tokens, known, step = list(prompt), 0, 0
    while True:
        total = known + len(tokens)
        feed = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(known, total)[None],
        }
        placed = {"into": caches[step % 2]} if caches else {}
        logits, *present = session.run(None, feed | past, **placed)
        past = dict(zip(past, present, strict=True))
        tokens, known, step = [int(logits[0, -1].argmax())], total, step + 1
        yield tokens[0], logits[0, -1]
