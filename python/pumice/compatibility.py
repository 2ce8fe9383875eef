"""The names that scripts written for ONNX Runtime commonly use beside InferenceSession."""

import enum
from collections.abc import Sequence
from typing import Any

from .device import list_devices

CPU_PROVIDER = "CPUExecutionProvider"
VULKAN_PROVIDER = "VulkanExecutionProvider"

Providers = Sequence[str | tuple[str, Any]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """`intra_op_num_threads` sets the threads. Any other setting is accepted, and has no effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.enable_cpu_mem_arena = True
        self.enable_mem_pattern = True
        self.enable_profiling = False
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.optimized_model_filepath = ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect: the keys name ONNX Runtime's internals."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: each run is planned for its own shapes."""


class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that have these options.

    Any other setting is accepted, and has no effect.
    """

    terminate = False


def device_for(providers: Providers | None) -> str:
    """A script that asks for the CPU alone gets it; any other gets the best device."""
    names = {entry if isinstance(entry, str) else entry[0] for entry in providers or ()}
    return "cpu" if names == {CPU_PROVIDER} else "auto"


def providers_of(on_gpu: bool) -> list[str]:
    return [VULKAN_PROVIDER, CPU_PROVIDER] if on_gpu else [CPU_PROVIDER]


def get_device() -> str:
    """Whether this machine has a real GPU: "GPU" or "CPU"."""
    real = any(info.kind not in ("cpu", "software gpu") for info in list_devices())
    return "GPU" if real else "CPU"


def get_available_providers() -> list[str]:
    return providers_of(get_device() == "GPU")


def get_all_providers() -> list[str]:
    return providers_of(on_gpu=True)


def set_default_logger_severity(level: int) -> None:
    """Has no effect: pumice prints nothing."""


def disable_telemetry_events() -> None:
    """Has no effect: pumice sends nothing."""
