"""Sessions, with the interface of ONNX Runtime's."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from . import _native, compatibility
from ._native import lib
from ._running import Feed, Runner
from .custom import Operator
from .device import Device, DeviceInfo, as_device, describe
from .errors import InvalidArgumentError
from .model import Model, ModelMetadata, NodeArg, Source, as_model
from .tensor import Outputs, Tensor

# How many lists of intermediate values a session stays ready to return.
_KEPT_SELECTIONS = 4


class _Selection(NamedTuple):
    """A session of the library's, which gives one list of values."""

    handle: _native.Handle
    positions: dict[str, int]
    outputs: Outputs


class InferenceSession:
    """An ONNX or MNN model, made ready for a device. Threads may share it, and take turns."""

    def __init__(
        self,
        path_or_bytes: Source | Model,
        sess_options: compatibility.SessionOptions | None = None,
        providers: compatibility.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        device: str | Device | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        tuning: Literal["off", "quick", "full"] = "off",
        storage: Literal["auto", "buffer", "image"] = "auto",
        threads: int = 0,
        cache: str | os.PathLike[str] | None = None,
        fp32_nodes: Sequence[str] = (),
        weights_directory: str | os.PathLike[str] | None = None,
        operators: Sequence[Operator] = (),
        max_tensor_bytes: int = 0,
        max_rank: int = 0,
        max_operations: int = 0,
        disabled_optimizers: Iterable[str] = (),
    ) -> None:
        if isinstance(device, Device) and (threads or cache is not None):
            raise InvalidArgumentError("give threads and cache to the Device instead")
        if sess_options and not threads:
            threads = max(sess_options.intra_op_num_threads, 0)
        self._model = as_model(path_or_bytes, weights_directory)
        limits = {
            "max_tensor_bytes": max_tensor_bytes,
            "max_rank": max_rank,
            "max_operations": max_operations,
        }
        self._runner = Runner(
            self._model,
            precision,
            tuning,
            operators,
            storage=_native.choice("storage", storage, ("auto", "buffer", "image")),
            fp32_nodes=_native.strings(fp32_nodes),
            fp32_node_count=len(fp32_nodes),
            **limits,
        )
        device = device or compatibility.device_for(providers)
        self.device = as_device(device, threads, cache)
        self._arguments: dict[str, Any] = {  # that make this session again
            "path_or_bytes": self._model,
            "sess_options": sess_options,
            "device": device,
            "precision": precision,
            "tuning": tuning,
            "storage": storage,
            "threads": 0 if isinstance(device, Device) else threads,
            "cache": cache,
            "fp32_nodes": tuple(fp32_nodes),
            "operators": tuple(operators),
            **limits,
        }
        self._main = self._open(())
        self._selections: dict[tuple[str, ...], _Selection] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        InferenceSession.__init__(self, **arguments)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._model.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_providers(self) -> list[str]:
        return compatibility.providers_of(self.device_info.kind != "cpu")

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self.get_providers()}

    def get_session_options(self) -> compatibility.SessionOptions:
        return self._arguments["sess_options"] or compatibility.SessionOptions()

    def disable_fallback(self) -> None:
        """Has no effect: a session that fails never moves to another device."""

    @property
    def device_info(self) -> DeviceInfo:
        """What the session runs on. Under "auto", the first run settles it."""
        with self._runner.lock:
            return describe(lib.pumice_session_device(self._main.handle).contents)

    def prepare(
        self, input_feed: Feed, run_options: compatibility.RunOptions | None = None
    ) -> None:
        """Compiles and tunes kernels that are specialised to the shapes of these inputs."""
        self._call(lib.pumice_session_prepare, input_feed, options=run_options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: compatibility.RunOptions | None = None,
        *,
        into: Mapping[str, Tensor] | None = None,
    ) -> list[Any]:
        """Gives the named values of the main graph, or for None the model's outputs.

        Each is a new array, unless `into` has a Tensor for it, which is then filled and returned.
        """
        with self._runner.lock:
            handle, positions, outputs = self._select(output_names) if output_names else self._main
            given: dict[int, Tensor] = {}
            for name, tensor in into.items() if into else ():
                if name not in positions:
                    raise InvalidArgumentError(f'"{name}" in `into` is not among the outputs')
                if not isinstance(tensor, Tensor):
                    raise InvalidArgumentError(f'"{name}" in `into` needs a Tensor')
                given[positions[name]] = tensor
            tensors = outputs.tensors(given)
            arguments = tensors, len(tensors)
            self._runner.call(lib.pumice_session_run, handle, input_feed, arguments, run_options)
            results = outputs.results(tensors, given)
        return [results[positions[name]] for name in output_names] if output_names else results

    def _open(self, chosen: Sequence[str]) -> _Selection:
        options = self._runner.options(
            output_names=_native.strings(chosen), output_count=len(chosen)
        )
        create, free = lib.pumice_session_create, lib.pumice_session_free
        handle = _native.create(create, free, self.device._handle, self._model.handle, options)
        names = chosen or [output.name for output in self._model.outputs]
        positions = {name: index for index, name in enumerate(names)}
        return _Selection(handle, positions, Outputs(len(names)))

    def _select(self, output_names: Sequence[str]) -> _Selection:
        if self._main.positions.keys() >= set(output_names):
            return self._main
        names = tuple(dict.fromkeys(output_names))
        selection = self._selections.pop(names, None) or self._open(names)
        self._selections[names] = selection
        if len(self._selections) > _KEPT_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return selection

    def _call(
        self,
        function: Any,
        feed: Feed,
        *arguments: Any,
        options: compatibility.RunOptions | None = None,
    ) -> None:
        """Calls a function that takes a session and its inputs first."""
        with self._runner.lock:
            self._runner.call(function, self._main.handle, feed, arguments, options)
