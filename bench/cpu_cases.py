"""The models that the CPU back end is timed on."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench import minilm
from bench.cpu_engines import Case
from bench.workload import Array, Workload, with_test_data

LARGE = ["resnet50", "mobilenet_v2", "efficientnet_b0", "vit", "minilm"]
LOADED = ["resnet50", "bert"]
"""Those whose loading is measured apart."""
FLOAT_VERSIONS = {"mobilenet-v2-int8": "mobilenet_v2", "minilm-int8": "minilm"}
PRODUCT_SIZE = 1024
_TOKENS = 128


def default_names(shared: Path) -> list[str]:
    small = sorted(file.parent.name for file in shared.glob("*/model.onnx"))
    return [*LARGE, "minilm-int8", *small, "product-1024"]


def _product(path: Path) -> tuple[Path, dict[str, Array]]:
    shape = (PRODUCT_SIZE, PRODUCT_SIZE)
    x, weights = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    size = f"float[{PRODUCT_SIZE}, {PRODUCT_SIZE}]"
    graph = f"product ({size} x) => ({size} y) {{ y = MatMul(x, w) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path, {"x": x}


def _exported(name: str, workload: Workload) -> tuple[Path, dict[str, Array]]:
    if not workload.exists():
        from bench.export import export_network  # PyTorch takes seconds to import

        export_network(name, workload)
    return workload.model, workload.inputs(1)


def make_case(name: str, models: Path, shared: Path) -> Case:
    """Exports and conversions are kept under `models`."""
    if name in minilm.FILES:
        model, inputs = minilm.download(name), minilm.random_sentence(_TOKENS)
    elif name == "product-1024":
        model, inputs = _product(models / name / "model.onnx")
    elif (shared / name).is_dir():
        model, inputs = with_test_data(shared / name)
    else:
        model, inputs = _exported(name, Workload(models / name))
    outputs = [value.name for value in onnx.load(model).graph.output]
    return Case(name, model, inputs, outputs, models / name / "model.mnn")
