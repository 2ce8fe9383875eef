"""Sessions, with the interface of ONNX Runtime's."""

import ctypes
import os
import struct
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _elements, _native, compatibility
from ._native import lib
from .device import Device, DeviceInfo, as_device, describe
from .errors import InvalidArgumentError
from .model import Model, ModelMetadata, NodeArg, Source
from .tensor import Tensor, adopt, borrow

Feed = Mapping[str, Any]

# How many lists of intermediate values a session stays ready to return.
_KEPT_SELECTIONS = 4


def _strings(values: Sequence[str]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(values))(*map(_native.encoded, values))


def _input_array(name: str, value: Any, number: int) -> _elements.Array:
    if value is None:
        raise InvalidArgumentError(f'input "{name}" is None, but every input must be given')
    try:
        return _elements.as_array(value, number)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(f'input "{name}" is no array: {error}') from error


class InferenceSession:
    """An ONNX or MNN model, made ready for a device. Threads may share it, and take turns."""

    def __init__(
        self,
        path_or_bytes: Source,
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
        }
        self._model = Model(path_or_bytes, weights_directory)
        self.device = as_device(device or compatibility.device_for(providers), threads, cache)
        self._handle = self._open(())
        self._output_names = [output.name for output in self._model.outputs]
        self._positions = {name: index for index, name in enumerate(self._output_names)}
        self._selections: dict[tuple[str, ...], _native.Handle] = {}
        self._lock = threading.Lock()

    def get_inputs(self) -> list[NodeArg]:
        return list(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._model.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model.metadata()

    def get_providers(self) -> list[str]:
        return compatibility.providers_of(self.device_info.kind != "cpu")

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
        if not output_names or all(name in self._positions for name in names):
            handle, positions, count = self._handle, self._positions, len(self._output_names)
        else:
            selection = tuple(dict.fromkeys(names))
            positions = {name: index for index, name in enumerate(selection)}
            handle, count = self._select(selection), len(selection)

        outputs = (ctypes.c_void_p * count)()
        results: list[Any] = [None] * count
        for name, tensor in (into or {}).items():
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
        types = self._model.input_types
        if feed.keys() != types.keys():
            problems = [f'input "{name}" is missing' for name in types if name not in feed]
            problems += [f'the model has no input "{name}"' for name in feed if name not in types]
            raise InvalidArgumentError("; ".join(problems))

        tensors: list[int] = []
        borrowed: list[tuple[int, _elements.Array]] = []
        try:
            for name, number in types.items():
                if isinstance(value := feed[name], Tensor):
                    tensors.append(value._handle._as_parameter_)
                else:
                    borrowed.append(borrow(_input_array(name, value, number)))
                    tensors.append(borrowed[-1][0])
            inputs = struct.pack(f"{len(tensors)}P", *tensors)
            with self._lock:
                _native.call(function, handle, inputs, len(tensors), *arguments)
        finally:
            for tensor, _ in borrowed:
                lib.pumice_tensor_free(tensor)
