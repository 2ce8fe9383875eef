"""The short Python programs in examples/, run as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import floats, model, onnxruntime_session
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]


def output_of(example, *arguments):
    line = [sys.executable, ROOT / "examples" / example, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output(line, env=environment, encoding="utf-8", timeout=600)


def test_detect_faces_boxes_each_face_once(shared, tmp_path, device_if_quick):
    """Two copies of a head, whose face spans x 183 to 268 and y 69 to 174 in the photo."""
    head = Image.open(shared / "photos/astronaut.jpg").crop((130, 20, 320, 230))
    pair = Image.new("RGB", (380, 210))
    for left in (0, 190):
        pair.paste(head, (left, 0))
    pair.save(tmp_path / "pair.png")

    files = shared / "models/yunet/model.onnx", tmp_path / "pair.png", tmp_path / "boxed.png"
    lines = output_of("detect_faces.py", *files, "--device", device_if_quick).splitlines()
    boxes = sorted([int(word) for word in line.split()[1:]] for line in lines)
    np.testing.assert_allclose(boxes, [[53, 49, 138, 154], [243, 49, 328, 154]], atol=12)
    for left, top, _, bottom in boxes:
        assert Image.open(files[2]).getpixel((left + 1, (top + bottom) // 2)) == (0, 255, 0)


def test_embed_sentences_matches_onnx_runtime_on_each_sentence_alone(device_if_quick):
    hub, tokenizers = pytest.importorskip("huggingface_hub"), pytest.importorskip("tokenizers")
    try:
        wanted = ["tokenizer.json", "onnx/model.onnx"]
        folder = Path(hub.snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=wanted))
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip("needs Xenova/all-MiniLM-L6-v2 from Hugging Face")
    peer = onnxruntime_session(folder / "onnx/model.onnx")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()

    def embedding(sentence):
        ids = np.array([tokenizer.encode(sentence).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = peer.run(None, feed)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    query, near = "Which stone floats?", "Pumice is a rock so light that it does not sink in water."
    sentences = ["The cat sat.", near, "Shares fell on Monday."]
    text = output_of("embed_sentences.py", query, *sentences, "--device", device_if_quick)
    ranked = [line.split(" ", 1) for line in text.splitlines()]
    assert len(ranked) == 3 and ranked[0][1] == near
    for cosine, sentence in ranked:
        assert float(cosine) == pytest.approx(embedding(query) @ embedding(sentence), abs=1e-3)


# One layer of attention with one head, whose keys are also its values.
DECODER = """g (int64[1, new] input_ids, int64[1, new] position_ids,
                float[1, 1, past, 8] "past_key_values.0.key")
          => (float[1, 1, 26] logits, float[1, 1, total, 8] "present.0.key")
<int64[1] last = {-1}, int64[1] one = {1}> {
    letters = Gather(letter_table, input_ids)
    places = Gather(place_table, position_ids)
    sum = Add(letters, places)
    fresh = Unsqueeze(sum, one)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", fresh)
    keys = Squeeze("present.0.key", one)
    newest = Gather<axis = 1>(sum, last)
    query = MatMul(newest, turn)
    columns = Transpose<perm = [0, 2, 1]>(keys)
    scores = MatMul(query, columns)
    weights = Softmax(scores)
    mixed = MatMul(weights, keys)
    logits = MatMul(mixed, head)
}"""


def test_generate_text_matches_onnx_runtime_without_a_cache(tmp_path, device):
    tokenizers = pytest.importorskip("tokenizers")
    alphabet = "abcdefghijklmnopqrstuvwxyz"
    letters = tokenizers.models.BPE({letter: k for k, letter in enumerate(alphabet)}, [])
    tokenizers.Tokenizer(letters).save(str(tmp_path / "tokenizer.json"))
    tables = {"letter_table": floats(26, 8), "place_table": floats(32, 8)}
    data = model(DECODER, **tables, turn=floats(8, 8), head=floats(8, 26))
    (tmp_path / "model.onnx").write_bytes(data)

    peer, tokens = onnxruntime_session(data), [alphabet.index(letter) for letter in "rock"]
    for _ in range(12):
        feed = {"input_ids": [tokens], "position_ids": [list(range(len(tokens)))]}
        feed["past_key_values.0.key"] = np.zeros((1, 1, 0, 8), np.float32)
        tokens.append(int(peer.run(["logits"], feed)[0].argmax()))
    assert len(set(tokens[4:])) > 3
    text = output_of("generate_text.py", tmp_path, "rock", "--tokens", 12, "--device", device)
    assert text.split() == [alphabet[token] for token in tokens]


@pytest.mark.slow
def test_generate_text_matches_pytorch_on_distilgpt2(tmp_path, device):
    transformers = pytest.importorskip("transformers")
    from bench.decoder import export_decoder

    repository, prompt = "distilbert/distilgpt2", "The volcano threw out stones that"
    network = transformers.GPT2LMHeadModel.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    [expected] = network.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=10)
    tokenizer.save_pretrained(tmp_path)
    export_decoder(network, tmp_path / "model.onnx")
    text = output_of("generate_text.py", tmp_path, prompt, "--tokens", 10, "--device", device)
    assert text == tokenizer.decode(expected) + "\n"
