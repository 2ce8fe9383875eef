"""Where published models come from, and real input for them."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

SENTENCES = ["Pumice is a volcanic rock that floats on water.", "The cat sat."]
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
HALVES = ([0.5] * 3, [0.5] * 3)


def download(repository, name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, name)
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip(f"needs {repository} from Hugging Face")


def pixels(image, size, statistics):
    mean, deviation = statistics
    scaled = (np.asarray(image.convert("RGB").resize(size)) / 255 - mean) / deviation
    return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)


def tokenise(repository, sentences):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(e, field) for e in encoded]) for name, field in fields.items()}


def ocr_model(task):
    package = importlib.util.find_spec("rapidocr_onnxruntime")
    if package is None:
        pytest.skip("needs the rapidocr-onnxruntime package")
    return Path(package.origin).parent / "models" / f"ch_PP-OCRv4_{task}_infer.onnx"


def printed(text, size, place):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text(place, text, "black", ImageFont.load_default(32))
    return {"x": pixels(image, size, HALVES)}
