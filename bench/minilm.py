"""all-MiniLM-L6-v2 from Hugging Face, and inputs for it."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from bench.workload import Array

FILES = {"minilm": "model.onnx", "minilm-int8": "model_quantized.onnx"}


def download(name: str) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{FILES[name]}"))


def random_sentence(length: int) -> dict[str, Array]:
    tokens = np.random.default_rng(0).integers(1000, 20000, (1, length))
    mask, kinds = np.ones_like(tokens), np.zeros_like(tokens)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": kinds}
