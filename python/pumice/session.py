"""Sessions, with the interface of ONNX Runtime's."""

import ctypes
import os
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _native, compatibility
from ._native import lib
from .custom import Operator, declare_operators
from .device import Device, DeviceInfo, as_device, describe
from .errors import InvalidArgumentError
from .model import Model, ModelMetadata, NodeArg, Source, as_model
from .tensor import Borrowed, Input, Tensor, adopt

Feed = Mapping[str, Any]

# How many lists of intermediate values a session stays ready to return.
_KEPT_SELECTIONS = 4


def _strings(values: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*map(_native.encoded, values))


def check_feed(model: Model, feed: Feed) -> None:
    types = model.input_types
    if feed.keys() != types.keys():
        problems = [f'input "{name}" is missing' for name in types if name not in feed]
        problems += [f'the model has no input "{name}"' for name in feed if name not in types]
        raise InvalidArgumentError("; ".join(problems))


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
        disabled_optimizers: Iterable[str] = (),
    ) -> None:
        if isinstance(device, Device) and (threads or cache is not None):
            raise InvalidArgumentError("give threads and cache to the Device instead")
        if sess_options and not threads:
            threads = max(sess_options.intra_op_num_threads, 0)
        self._options = {
            "precision": _native.choice("precision", precision, ("fp32", "fp16")),
            "tuning": _native.choice("tuning", tuning, ("off", "quick", "full")),
            "storage": _native.choice("storage", storage, ("auto", "buffer", "image")),
            "fp32_nodes": _strings(fp32_nodes),
            "fp32_node_count": len(fp32_nodes),
            "operators": declare_operators(operators),
            "operator_count": len(operators),
        }
        self._model = as_model(path_or_bytes, weights_directory)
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
        }
        self._handle = self._open(())
        self._inputs = [Input(*entry) for entry in self._model.input_types.items()]
        self._pack = struct.Struct(f"{len(self._inputs)}P").pack
        self._output_names = [output.name for output in self._model.outputs]
        self._positions = {name: index for index, name in enumerate(self._output_names)}
        self._selections: dict[tuple[str, ...], _native.Handle] = {}
        self._lock = threading.Lock()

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
        with self._lock:
            return describe(lib.pumice_session_device(self._handle).contents)

    def prepare(self, input_feed: Feed) -> None:
        """Compiles and tunes kernels that are specialised to the shapes of these inputs."""
        self._call(lib.pumice_session_prepare, self._handle, input_feed)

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
        names = output_names or self._output_names
        if not output_names or self._positions.keys() >= set(names):
            handle, positions, count = self._handle, self._positions, len(self._output_names)
        else:
            selection = tuple(dict.fromkeys(names))
            positions = {name: index for index, name in enumerate(selection)}
            handle, count = self._select(selection), len(selection)

        outputs = (ctypes.c_void_p * count)()
        results: list[Any] = [None] * count
        for name, tensor in into.items() if into else ():
            if name not in positions:
                raise InvalidArgumentError(f'"{name}" in `into` is not among the outputs')
            results[positions[name]] = tensor
            outputs[positions[name]] = tensor._handle._as_parameter_

        self._call(lib.pumice_session_run, handle, input_feed, outputs, count)
        for index, address in enumerate(outputs[:]):
            if address and results[index] is None:
                results[index] = adopt(address)
        return [results[positions[name]] for name in names]

    def _open(self, output_names: Sequence[str]) -> _native.Handle:
        options = _native.SessionOptions(
            **self._options, output_names=_strings(output_names), output_count=len(output_names)
        )
        return _native.create(
            lib.pumice_session_create,
            lib.pumice_session_free,
            self.device._handle,
            self._model.handle,
            options,
        )

    def _select(self, names: tuple[str, ...]) -> _native.Handle:
        with self._lock:
            handle = self._selections.pop(names, None) or self._open(names)
            self._selections[names] = handle
            if len(self._selections) > _KEPT_SELECTIONS:
                del self._selections[next(iter(self._selections))]
            return handle

    def _call(self, function: Any, handle: _native.Handle, feed: Feed, *arguments: Any) -> None:
        """Calls a function that takes a session and its inputs first."""
        check_feed(self._model, feed)
        held: list[Borrowed] = []
        with self._lock:
            tensors = [each.tensor(feed[each.name], held) for each in self._inputs]
            _native.call(function, handle, self._pack(*tensors), len(tensors), *arguments)
