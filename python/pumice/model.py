"""A loaded model, and what it says of itself."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _elements, _native
from ._native import lib, text
from .errors import UnsupportedError

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An open dimension is its name, or None."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _describe(info: _native.ValueInfo) -> NodeArg:
    shape: list[int | str | None] = [
        info.shape[axis] if info.shape[axis] >= 0 else text(info.dim_names[axis]) or None
        for axis in range(info.rank)
    ]
    return NodeArg(text(info.name), _elements.onnx_name(info.type), shape)


class Model:
    """A loaded or built model. Sessions and builders may share one.

    A file past one of the limits is refused; 0 selects the default in docs/limits.md.
    """

    def __init__(
        self,
        source: Source | _native.Handle,
        weights_directory: str | os.PathLike[str] | None = None,
        *,
        max_nodes: int = 0,
        max_nesting: int = 0,
        max_expanded_bytes: int = 0,
    ) -> None:
        self._limits: dict[str, Any] = {
            "max_nodes": max_nodes,
            "max_nesting": max_nesting,
            "max_expanded_bytes": max_expanded_bytes,
        }
        self.weights_directory = weights_directory and Path(weights_directory).absolute()
        self.source: bytes | Path | None = None  # None for a model that was built
        self.parts: list[Model] = []  # that it was built from, whose bytes it uses
        options = _native.LoadOptions(
            weights_directory=_native.path_bytes(weights_directory), **self._limits
        )
        free = lib.pumice_model_free
        if isinstance(source, _native.Handle):
            self.handle = source
        elif isinstance(source, bytes | bytearray | memoryview):
            self.source = data = bytes(source)  # the library uses the weights in place
            load = lib.pumice_model_load_memory
            self.handle = _native.create(load, free, data, len(data), options)
        else:
            self.source = Path(source).absolute()
            path = _native.path_bytes(source)
            self.handle = _native.create(lib.pumice_model_load, free, path, options)

        inputs = [
            lib.pumice_model_input(self.handle, index).contents
            for index in range(lib.pumice_model_input_count(self.handle))
        ]
        self.inputs = [_describe(info) for info in inputs]
        self.input_types: dict[str, int] = {text(info.name): info.type for info in inputs}
        self.outputs = [
            _describe(lib.pumice_model_output(self.handle, index).contents)
            for index in range(lib.pumice_model_output_count(self.handle))
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.source is None:
            raise UnsupportedError("a model that was built in code cannot be pickled")
        return functools.partial(Model, **self._limits), (self.source, self.weights_directory)

    def metadata(self) -> ModelMetadata:
        def stated(key: bytes) -> str:
            return text(lib.pumice_model_property(self.handle, key))

        return ModelMetadata(
            producer_name=stated(b"producer_name"),
            graph_name=stated(b"graph_name"),
            domain=stated(b"domain"),
            description=stated(b"description"),
            graph_description=stated(b"graph_description"),
            version=int(stated(b"version") or 0),
            custom_metadata_map={
                text(lib.pumice_model_metadata_key(self.handle, index)): text(
                    lib.pumice_model_metadata_value(self.handle, index)
                )
                for index in range(lib.pumice_model_metadata_count(self.handle))
            },
        )


def as_model(
    source: Source | Model, weights_directory: str | os.PathLike[str] | None = None
) -> Model:
    return source if isinstance(source, Model) else Model(source, weights_directory)
