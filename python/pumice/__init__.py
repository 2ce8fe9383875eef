"""pumice runs ONNX and MNN models on any GPU through Vulkan, or on the CPU."""

from . import _native
from .builder import Builder, Value
from .compatibility import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from .custom import Operator
from .device import Device, DeviceInfo, list_devices
from .errors import (
    CancelledError,
    DeviceError,
    DeviceLostError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitExceededError,
    OutOfMemoryError,
    UnsupportedError,
)
from .frames import with_frames
from .model import Model, ModelMetadata, NodeArg
from .session import InferenceSession
from .tensor import Tensor
from .training import Trainer, gradient, save_model

__version__ = _native.text(_native.lib.pumice_version())

__all__ = [
    "Builder",
    "CancelledError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DeviceLostError",
    "Error",
    "ExecutionMode",
    "FileError",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitExceededError",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "OutOfMemoryError",
    "RunOptions",
    "SessionOptions",
    "Tensor",
    "Trainer",
    "UnsupportedError",
    "Value",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "gradient",
    "list_devices",
    "save_model",
    "set_default_logger_severity",
    "with_frames",
]
