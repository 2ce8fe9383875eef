"""Operators that the application defines."""

import ctypes
import dataclasses
import math
import traceback
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from . import _elements, _native, builder
from ._native import c_array, declare, fields, lib, text
from .builder import Builder, NativeArray, NativeAttribute


@dataclasses.dataclass(frozen=True)
class Operator:
    """For a session's `operators`. It has one of the two functions.

    `lower(builder, *values, **attributes)` spells it in other operators, and so runs on any device.
    `compute(*arrays, **attributes)` computes it on the host. An input that is left out is None.
    Each returns the output, or a tuple or list of them.
    """

    op_type: str
    domain: str = ""
    lower: Callable[..., Any] | None = dataclasses.field(default=None, kw_only=True)
    compute: Callable[..., Any] | None = dataclasses.field(default=None, kw_only=True)


class _Use(ctypes.Structure):
    _fields_ = fields(
        inputs=POINTER(NativeArray),
        input_count=c_size_t,
        attributes=POINTER(NativeAttribute),
        attribute_count=c_size_t,
        output_count=c_size_t,
        opset=c_int64,
    )


_USE, _VALUES, _ERROR = POINTER(_Use), POINTER(c_int32), POINTER(_native.Error)
_Lower = ctypes.CFUNCTYPE(c_int, c_void_p, _USE, c_void_p, _VALUES, _VALUES, _ERROR)
_Compute = ctypes.CFUNCTYPE(c_int, c_void_p, _USE, c_void_p, _ERROR)
_INVALID_ARGUMENT = 1

declare("pumice_results_reserve", c_void_p, c_void_p, c_size_t, c_int, c_void_p, c_int32)


def _copy_of(array: NativeArray) -> _elements.Array | None:
    """A copy, since the function may keep it."""
    if not array.type:
        return None
    shape = tuple(array.shape[: array.rank])
    data = np.empty((math.prod(shape) * lib.pumice_type_bits(array.type) + 7) // 8, np.uint8)
    ctypes.memmove(data.ctypes.data, array.data, data.nbytes)
    return _elements.loaded(data, array.type, shape)


def _value_of(attribute: NativeAttribute) -> Any:
    def items(element: Any) -> list[Any]:
        return list(ctypes.cast(attribute.data, POINTER(element))[: attribute.count])

    if attribute.kind == builder.STRING:
        return text(ctypes.string_at(attribute.data))
    if attribute.kind == builder.STRINGS:
        return [text(item) for item in items(c_char_p)]
    if attribute.kind == builder.TENSOR:
        return _copy_of(NativeArray.from_address(attribute.data))
    values = items(c_float if attribute.kind in (builder.FLOAT, builder.FLOATS) else c_int64)
    return values[0] if attribute.kind in (builder.FLOAT, builder.INT) else values


def _apply(function: Callable[..., Any], use: _Use, *arguments: Any) -> Sequence[Any]:
    """Outputs that the node does not take are dropped."""
    attributes = {text(one.name): _value_of(one) for one in use.attributes[: use.attribute_count]}
    results = function(*arguments, **attributes)
    if results is None:
        raise TypeError("the function returned None")
    return (results if isinstance(results, tuple | list) else [results])[: use.output_count]


def _lower(
    function: Callable[..., Any], use: _Use, address: int, inputs: Any, outputs: Any
) -> Builder:
    lent = Builder.__new__(Builder)
    lent._handle, lent._parts = _native.Handle(address, lambda _: None), []
    values = [
        dataclasses.replace(
            lent._value(inputs[index]),
            dtype=_elements.dtype_of(array.type),
            shape=tuple(array.shape[: array.rank]),
        )
        if array.type
        else None
        for index, array in enumerate(use.inputs[: use.input_count])
    ]
    try:
        for index, number in enumerate(lent._ids(_apply(function, use, lent, *values))):
            outputs[index] = number
    finally:
        lent._handle = None  # the function may have kept it
    return lent


def _compute(function: Callable[..., Any], use: _Use, results: int) -> None:
    inputs = map(_copy_of, use.inputs[: use.input_count])
    for index, array in enumerate(map(_elements.as_array, _apply(function, use, *inputs))):
        number, shape = _elements.number_of(array.dtype), c_array(c_int64, array.shape)
        memory = _elements.stored(array, number)
        if place := lib.pumice_results_reserve(results, index, number, shape, array.ndim):
            ctypes.memmove(place, memory.ctypes.data, memory.nbytes)


def _callback(
    kind: Any,
    adapter: Callable[..., Any],
    function: Callable[..., Any] | None,
    interruptions: list[BaseException],
) -> Any:
    """The address of a C function, which keeps that function alive."""
    kept = None  # the library reads the weights of the models that a lowering called afterwards

    def call(_: Any, use: Any, *arguments: Any) -> int:
        nonlocal kept
        try:
            kept = adapter(function, use.contents, *arguments[:-1])
        except BaseException as failure:  # nothing can be raised through the library
            if not isinstance(failure, Exception):
                interruptions.append(failure)
            frames = traceback.extract_tb(failure.__traceback__)
            theirs = next((frame for frame in frames if frame.filename != __file__), None)
            place = f"{theirs.name} raised " if theirs else ""
            message = f"{place}{type(failure).__name__}: {failure}".encode(errors="replace")
            arguments[-1].contents.message = message[:900]
            return _INVALID_ARGUMENT
        return 0

    return ctypes.cast(kind(call), c_void_p) if function else None


def declare_operators(operators: Sequence[Operator], interruptions: list[BaseException]) -> Any:
    """The array for pumice_session_options, which must outlive the session.

    A KeyboardInterrupt or its like from one of the functions is added to `interruptions`.
    """
    functions = [
        (
            _callback(_Lower, _lower, one.lower, interruptions),
            _callback(_Compute, _compute, one.compute, interruptions),
        )
        for one in operators
    ]
    rows = [
        _native.Operator(
            op_type=_native.encoded(one.op_type),
            domain=_native.encoded(one.domain),
            lower=lower,
            compute=compute,
        )
        for one, (lower, compute) in zip(operators, functions, strict=True)
    ]
    array = c_array(_native.Operator, rows)
    array.functions = functions
    return array
