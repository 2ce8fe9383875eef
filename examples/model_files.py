"""Where the text examples get a model: a folder, or a repository on huggingface.co."""

from pathlib import Path

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer


def model_and_tokenizer(source: str) -> tuple[Path, Tokenizer]:
    """`source` holds tokenizer.json, and model.onnx or onnx/model.onnx."""
    if not Path(source).is_dir():
        wanted = ["tokenizer.json", "model.onnx*", "onnx/model.onnx*"]
        source = snapshot_download(source, allow_patterns=wanted)
    folder = Path(source, "onnx") if Path(source, "onnx").is_dir() else Path(source)
    return folder / "model.onnx", Tokenizer.from_file(str(Path(source, "tokenizer.json")))
