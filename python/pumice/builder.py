"""Making a model in code, from ONNX's operators and from other models."""

import ctypes
import numbers
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _elements, _native
from ._native import OUT, STATUS, c_array, declare, encoded, fields, lib, optional, strings
from .errors import InvalidArgumentError
from .model import Model, Source, as_model

FLOAT, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS = range(1, 9)  # pumice_attribute_kind


class NativeArray(ctypes.Structure):
    _fields_ = fields(data=c_void_p, shape=POINTER(c_int64), rank=c_int32, type=c_int)


class NativeAttribute(ctypes.Structure):
    _fields_ = fields(name=c_char_p, data=c_void_p, count=c_uint32, kind=c_int)


class _Node(_native.Options):
    _fields_ = fields(
        size=c_size_t,
        op_type=c_char_p,
        domain=c_char_p,
        opset=c_int64,
        name=c_char_p,
        inputs=POINTER(c_int32),
        input_count=c_size_t,
        attributes=POINTER(NativeAttribute),
        attribute_count=c_size_t,
        output_count=c_size_t,
        output_names=POINTER(c_char_p),
    )


class _CallOptions(_native.Options):
    _fields_ = fields(size=c_size_t, input_names=POINTER(c_char_p), prefix=c_char_p)


declare("pumice_builder_create", STATUS, c_void_p, OUT)
declare("pumice_builder_free", None, c_void_p)
declare("pumice_builder_status", STATUS, c_void_p)
declare("pumice_builder_finish", STATUS, c_void_p, OUT)
declare("pumice_builder_input", c_int32, c_void_p, c_char_p, c_int, c_void_p, c_int32)
declare("pumice_builder_constant", c_int32, c_void_p, c_char_p, c_int, c_void_p, c_int32, c_void_p)
declare("pumice_builder_declare", None, c_void_p, c_int32, c_int, c_void_p, c_int32)
declare("pumice_builder_output", None, c_void_p, c_char_p, c_int32)
declare("pumice_builder_name", c_char_p, c_void_p, c_int32)
declare("pumice_builder_find", c_int32, c_void_p, c_char_p)
declare("pumice_builder_node", c_int32, c_void_p, POINTER(_Node), c_void_p)
declare(
    "pumice_builder_call",
    c_int32,
    *(c_void_p, c_void_p, c_void_p, c_size_t, POINTER(_CallOptions), c_void_p),
)


@dataclass(frozen=True)
class Value:
    """A value of one builder's graph. A lowering's inputs have their `dtype` and `shape`."""

    builder: "Builder" = field(repr=False)
    id: int = field(repr=False)
    name: str
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] | None = None


def _constant_array(value: Any) -> _elements.Array:
    """Python's own floats become float32, as they do in an attribute."""
    array = _elements.as_array(value)
    untyped = not hasattr(value, "dtype") and array.dtype == np.float64
    return array.astype(np.float32) if untyped else array


def _describe(array: _elements.Array, kept: list[Any]) -> NativeArray:
    number = _elements.number_of(array.dtype)
    kept.append(memory := _elements.stored(array, number))
    return NativeArray(memory.ctypes.data, c_array(c_int64, array.shape), array.ndim, number)


def _attribute(name: str, value: Any, kept: list[Any]) -> NativeAttribute:
    """What it points to is added to `kept`."""
    if isinstance(value, Model):
        return NativeAttribute(encoded(name), value.handle._as_parameter_, 1, GRAPH)
    single = not isinstance(value, list | tuple)
    items = [value] if single else value
    data: Any
    if isinstance(value, np.ndarray):
        data, kind = _describe(value, kept), TENSOR
    elif isinstance(value, str):
        data, kind = ctypes.create_string_buffer(encoded(value)), STRING
    elif all(isinstance(item, numbers.Integral) for item in items):
        data, kind = np.array(items, np.int64), INT if single else INTS
    elif all(isinstance(item, numbers.Real) for item in items):
        data, kind = np.array(items, np.float32), FLOAT if single else FLOATS
    elif all(isinstance(item, str) for item in items):
        data, kind = strings(items), STRINGS
    else:
        raise InvalidArgumentError(f'attribute "{name}" cannot be {value!r}')
    kept.append(data)
    address = data.ctypes.data if isinstance(data, np.ndarray) else ctypes.addressof(data)
    return NativeAttribute(encoded(name), address, len(items), kind)


def _declaration(dtype: DTypeLike, shape: Sequence[int | str | None] | None) -> tuple[Any, ...]:
    dims = [-1 if size is None or isinstance(size, str) else size for size in shape or ()]
    rank = -1 if shape is None else len(dims)
    return _elements.number_of(np.dtype(dtype)), c_array(c_int64, dims), rank


class Builder:
    """Makes a `Model`. After an exception from the library, it can only be dropped.

    Where a value is expected, None leaves it out, and an array, a list or a number is a constant.
    """

    def __init__(self) -> None:
        free = lib.pumice_builder_free
        self._handle: _native.Handle | None = _native.create(lib.pumice_builder_create, free, None)
        self._parts: list[Model] = []

    def input(
        self, name: str, dtype: DTypeLike, shape: Sequence[int | str | None] | None = None
    ) -> Value:
        """The model's next input. A size that is no number is open, and so is a shape of None."""
        declared = _declaration(dtype, shape)
        return self._value(lib.pumice_builder_input(self._handle, encoded(name), *declared))

    def constant(self, values: Any, name: str | None = None) -> Value:
        kept: list[Any] = []
        array = _describe(_constant_array(values), kept)
        described = array.type, array.shape, array.rank, array.data
        return self._value(lib.pumice_builder_constant(self._handle, optional(name), *described))

    def op(self, op_type: str, /, *inputs: Any, **options: Any) -> Value:
        """The first output of `node`."""
        return self.node(op_type, *inputs, **options)[0]

    def node(
        self,
        op_type: str,
        /,
        *inputs: Any,
        outputs: int | Sequence[str] = 1,
        domain: str = "",
        opset: int = 0,
        name: str = "",
        **attributes: Any,
    ) -> list[Value]:
        """Adds an operator. `outputs` is their number, or their names."""
        count = outputs if isinstance(outputs, int) else len(outputs)
        if count < 1 or isinstance(outputs, str):
            raise InvalidArgumentError(f"outputs is {outputs!r}: give a count or a list of names")
        kept: list[Any] = []
        described = [_attribute(*entry, kept) for entry in attributes.items()]
        self._parts += [value for value in attributes.values() if isinstance(value, Model)]
        node = _Node(
            op_type=encoded(op_type),
            domain=encoded(domain),
            opset=opset,
            name=encoded(name),
            inputs=self._ids(inputs),
            input_count=len(inputs),
            attributes=c_array(NativeAttribute, described),
            attribute_count=len(described),
            output_count=count,
        )
        if not isinstance(outputs, int):
            node.output_names = strings(outputs)
        ids = (c_int32 * count)()
        lib.pumice_builder_node(self._handle, node, ids)
        return [self._value(number) for number in ids]

    def call(
        self,
        model: Source | Model,
        inputs: Sequence[Any] | Mapping[str, Any] = (),
        *,
        prefix: str = "",
        weights_directory: str | os.PathLike[str] | None = None,
    ) -> list[Value]:
        """Adds a whole model, and gives its outputs.

        A mapping may name weights too, and replaces them. An input that gets no value becomes an
        input of the new model.
        """
        model = as_model(model, weights_directory)
        self._parts.append(model)
        options = _CallOptions(prefix=optional(prefix or None))
        if isinstance(inputs, Mapping):
            options.input_names = strings(inputs)
            inputs = list(inputs.values())
        given, ids = self._ids(inputs), (c_int32 * len(model.outputs))()
        lib.pumice_builder_call(self._handle, model.handle, given, len(given), options, ids)
        return [self._value(number) for number in ids]

    def find(self, name: str) -> Value:
        """Any value of the graph, those of the models that were called included."""
        if number := lib.pumice_builder_find(self._handle, encoded(name)):
            return self._value(number)
        raise InvalidArgumentError(f'the graph has no value named "{name}"')

    def output(
        self,
        name: str,
        value: Any,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | str | None] | None = None,
    ) -> None:
        """The model's next output. ONNX requires its `dtype` and `shape` if the model is saved."""
        number = self._ids([value])[0]
        if dtype is not None:
            lib.pumice_builder_declare(self._handle, number, *_declaration(dtype, shape))
        lib.pumice_builder_output(self._handle, encoded(name), number)
        _native.call(lib.pumice_builder_status, self._handle)

    def finish(self) -> Model:
        model = Model(
            _native.create(lib.pumice_builder_finish, lib.pumice_model_free, self._handle)
        )
        model.parts = self._parts
        return model

    def _value(self, number: int) -> Value:
        _native.call(lib.pumice_builder_status, self._handle)
        return Value(self, number, _native.text(lib.pumice_builder_name(self._handle, number)))

    def _ids(self, values: Sequence[Any]) -> Any:
        if any(isinstance(value, Value) and value.builder is not self for value in values):
            raise InvalidArgumentError("a value belongs to another builder")
        own = [v if v is None or isinstance(v, Value) else self.constant(v) for v in values]
        return c_array(c_int32, [value.id if value else 0 for value in own])
