"""Published models on real input, against ONNX Runtime.

They come from Hugging Face and from RapidOCR's package. Those without an ONNX file are exported
with PyTorch, once, into the build folder. See tests/python/requirements-real-models.txt.
"""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pumice
import pytest
from harness import floats, onnxruntime_session
from PIL import Image
from pumice.diagnostics import counters, profile
from real_inputs import HALVES, IMAGENET, SENTENCES, download, ocr_model, pixels, printed, tokenise

from bench.workload import relative_error

pytestmark = pytest.mark.slow


def matches(model, device, *feeds):
    """Returns the outputs for the last feed. Only what settles a shape may leave the device."""
    ours, theirs = pumice.InferenceSession(model, device=device), onnxruntime_session(model)
    for feed in feeds:
        outputs = ours.run(None, feed)
        for got, want in zip(outputs, theirs.run(None, feed), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert relative_error(got, want) <= 1e-3
    reasons = {step.fallback_reason for step in profile(ours, feed)}
    assert reasons <= {
        None,
        "the operator runs on the host",
        "a few numbers that the host needs next",
    }
    return outputs


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("torchvision")
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def exported(build, transformers):
    """Gives the ONNX file of a repository's model for this feed and these outputs."""
    import torch

    from bench.export import write_onnx

    class Flat(torch.nn.Module):
        def __init__(self, model, names, outputs):
            super().__init__()
            self.model, self.names, self.outputs = model, names, outputs

        def forward(self, *inputs):
            result = self.model(**dict(zip(self.names, inputs, strict=True)))
            return tuple(result[name] for name in self.outputs)

    def export(repository, kind, feed, outputs, *, traced=True, **settings):
        file = build / "real-models" / f"{Path(repository).name}.onnx"
        if not file.exists():
            download(repository, "model.safetensors")
            file.parent.mkdir(exist_ok=True)
            model = getattr(transformers, kind).from_pretrained(repository)
            model.config.update(settings)
            module = Flat(model, list(feed), outputs).eval()
            inputs = {name: torch.from_numpy(array) for name, array in feed.items()}
            if traced:
                write_onnx(module, inputs, outputs, {}, file)
            else:
                torch.onnx.export(module, tuple(inputs.values()), file, input_names=list(feed))
        return file

    return export


def test_minilm(device):
    repository = "Xenova/all-MiniLM-L6-v2"
    feeds = [tokenise(repository, SENTENCES[start:]) for start in range(2)]
    matches(download(repository, "onnx/model.onnx"), device, *feeds)


def test_quantised_minilm(device):
    repository = "Xenova/all-MiniLM-L6-v2"
    matches(
        download(repository, "onnx/model_quantized.onnx"), device, tokenise(repository, SENTENCES)
    )


@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_minilm_as_onnx_runtime_optimises_it(name, tmp_path, device):
    repository = "Xenova/all-MiniLM-L6-v2"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = model = str(tmp_path / "model.onnx")
    onnxruntime.InferenceSession(download(repository, f"onnx/{name}.onnx"), options)
    assert any(node.domain == "com.microsoft" for node in onnx.load(model).graph.node)
    matches(model, device, tokenise(repository, SENTENCES))


def test_minilm_in_4_bits_stays_small(tmp_path, device):
    quantiser = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
    repository, model = "Xenova/all-MiniLM-L6-v2", tmp_path / "model.onnx"
    original = download(repository, "onnx/model.onnx")
    with_int4 = onnx.version_converter.convert_version(onnx.load(original), 21)
    job = quantiser.MatMulNBitsQuantizer(
        with_int4, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    job.process()
    job.model.save_model_to_file(str(model))
    held = pumice.Device(device)
    session = pumice.InferenceSession(model, device=held)
    feed = tokenise(repository, SENTENCES)
    (expected,) = onnxruntime_session(model).run(None, feed)
    assert relative_error(session.run(None, feed)[0], expected) <= 1e-3
    assert (
        max(counters(held).host_bytes, counters(held).device_bytes)
        < Path(original).stat().st_size / 3
    )


def piper_voice():
    """The model, its input for "hello world" with no noise, and its sample rate."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    config = json.loads(Path(download("rhasspy/piper-voices", f"{name}.json")).read_text("utf-8"))
    phonemes = "h\u0259l\u02c8o\u028a w\u02c8\u025c\u02d0ld."
    ids = [config["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    feed = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32([0, 1, 0]),
    }
    return download("rhasspy/piper-voices", name), feed, config["audio"]["sample_rate"]


def test_piper(device):
    model, feed, rate = piper_voice()
    (sound,) = matches(model, device, feed)
    assert sound.size > rate / 2


def test_kokoro(tmp_path, device):
    """It takes the phases of a spectrum's empty bins, which are noise even from one setting of
    ONNX Runtime to another. So the sound is compared with that spectrum given."""
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    ids = np.array([[0, 50, 83, 54, 156, 57, 135, 0]])
    feed = {"input_ids": ids, "style": floats(1, 256) / 10, "speed": np.float32([1.5])}
    (sound,) = pumice.InferenceSession(path, device=device).run(None, feed)
    assert np.isfinite(sound).all()

    model, spectrum = onnx.load(path), "/decoder/decoder/generator/Concat_3_output_0"
    model.graph.output.add(name=spectrum)
    expected, feed[spectrum] = onnxruntime_session(model.SerializeToString()).run(None, feed)
    assert sound.shape == expected.shape
    model.graph.output.pop()
    model.graph.input.append(onnx.helper.make_tensor_value_info(spectrum, 1, None))
    next(node for node in model.graph.node if spectrum in node.output).output[0] = "unread"
    matches(model.SerializeToString(), device, feed)


def test_ocr_detector(device):
    page = printed("Pumice floats", (320, 160), (40, 60))
    (text_map,) = matches(ocr_model("det"), device, page)
    assert text_map[0, 0, 80, 120] > 0.9
    assert text_map[0, 0, :40].max() < 0.1


def test_ocr_recogniser(device):
    model = ocr_model("rec")
    lines = [printed("stone", (136, 48), (8, 4)), printed("Pumice2024", (240, 48), (8, 4))]
    (scores,) = matches(model, device, *lines)
    alphabet = pumice.InferenceSession(model, device="cpu").get_modelmeta().custom_metadata_map
    symbols = ["", *alphabet["character"].splitlines(), ""]
    best = scores[0].argmax(1)
    assert "".join(symbols[k] for k in best[np.diff(best, prepend=0) != 0]) == "Pumice2024"


def test_vit(exported, shared, device):
    feed = {"pixel_values": pixels(Image.open(shared / "photos/coffee.jpg"), (224, 224), HALVES)}
    model = exported("google/vit-base-patch16-224", "ViTForImageClassification", feed, ["logits"])
    (logits,) = matches(model, device, feed)
    assert logits.argmax() == 967  # espresso


def test_bert_from_the_default_exporter(exported, device):
    repository = "google-bert/bert-base-uncased"
    feed = tokenise(repository, SENTENCES)
    outputs = ["last_hidden_state", "pooler_output"]
    matches(exported(repository, "BertModel", feed, outputs, traced=False), device, feed)


def test_detr(exported, shared, device):
    pytest.importorskip("timm")
    feed = {"pixel_values": pixels(Image.open(shared / "photos/chelsea.jpg"), (336, 224), IMAGENET)}
    outputs = ["logits", "pred_boxes"]
    model = exported("facebook/detr-resnet-50", "DetrForObjectDetection", feed, outputs)
    logits, _ = matches(model, device, feed)
    assert 17 in logits[0].argmax(1)  # a cat


def test_whisper(exported, transformers, device):
    """It hears the second word that the Piper voice says."""
    voice, phonemes, rate = piper_voice()
    sound = onnxruntime_session(voice).run(None, phonemes)[0].ravel()
    sound = np.interp(np.arange(0, sound.size, rate / 16000), np.arange(sound.size), sound)
    repository = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(
        repository, language="en", task="transcribe"
    )
    feed = {
        "input_features": processor(sound, sampling_rate=16000, return_tensors="np").input_features,
        "decoder_input_ids": np.array([processor.tokenizer(" Hello").input_ids[:-1]]),
    }
    model = exported(
        repository,
        "WhisperForConditionalGeneration",
        feed,
        ["logits"],
        traced=False,
        use_cache=False,
    )
    (logits,) = matches(model, device, feed)
    assert processor.decode(logits[0, -1].argmax()).strip().lower() == "world"


def test_distilgpt2_generates_the_same_tokens(build, transformers, device):
    from bench.decoder import export_decoder, generate

    repository, model = "distilbert/distilgpt2", build / "real-models/distilgpt2.onnx"
    prompt = tokenise(repository, ["The volcano threw out stones that"])["input_ids"][0]
    if not model.exists():
        model.parent.mkdir(exist_ok=True)
        export_decoder(transformers.GPT2LMHeadModel.from_pretrained(repository), model)
    session = pumice.InferenceSession(model, device=device)
    names = [output.name for output in session.get_outputs()[1:]]
    caches = [{name: pumice.Tensor(session.device) for name in names} for _ in range(2)]

    steps = zip(
        generate(session, prompt, caches), generate(onnxruntime_session(model), prompt), strict=True
    )
    for (token, logits), (expected_token, expected) in islice(steps, 50):
        assert token == expected_token
        assert relative_error(logits, expected) <= 1e-3
