"""pumice as an `onnx.backend`. Unlike the rest of the package, it needs `onnx`.

`device` is ONNX's "CPU", or anything that InferenceSession takes, as are the other options.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from .device import Device, as_device
from .errors import DeviceError, InvalidArgumentError, UnsupportedError
from .session import InferenceSession


def _device(device: str | Device) -> Device:
    return as_device(device.lower() if isinstance(device, str) else device)


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name or in order, or a lone one."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [value.name for value in self.session.get_inputs()]
            if len(values) != len(names):
                raise InvalidArgumentError(f"the model has {len(names)} inputs, got {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = base.namedtupledict("Outputs", [arg.name for arg in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


def prepare(model: onnx.ModelProto, device: str | Device = "CPU", **options: Any) -> BackendRep:
    data = model.SerializeToString()
    return BackendRep(InferenceSession(data, device=_device(device), **options))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str | Device = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any],
    device: str | Device = "CPU",
    outputs_info: Any = None,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, in the newest opset by default. `inputs` has none for a name left out."""
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    version = opset_version or (1 if node.domain else onnx.defs.onnx_opset_version())
    model = helper.make_model(
        helper.make_graph([node], node.op_type, declared, outputs),
        opset_imports=[helper.make_opsetid(node.domain, version)],
    )
    return run_model(model, feed, device, **options)


def is_compatible(model: onnx.ModelProto, device: str | Device = "CPU", **options: Any) -> bool:
    """Whether pumice has all of the model's operators, and can pass its inputs and outputs."""
    try:
        prepare(model, device, **options)
    except UnsupportedError:
        return False
    return True


def supports_device(device: str) -> bool:
    try:
        _device(device)
    except (DeviceError, InvalidArgumentError):
        return False
    return True
