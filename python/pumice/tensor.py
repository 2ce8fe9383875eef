"""Tensors that stay in a device's memory, and the way between arrays and the library's tensors."""

import ctypes
import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _elements, _native
from ._elements import Array
from ._native import lib
from .device import Device, as_device

_OPTIONS = struct.Struct("NPPP")  # pumice_tensor_options


def _create(number: int, shape: tuple[int, ...], data: int = 0, device: int = 0) -> int:
    """Packs its own structs, which is faster than ctypes: every input of a run comes this way."""
    out = ctypes.c_void_p()
    dims = struct.pack(f"{len(shape)}q", *shape)
    options = _OPTIONS.pack(_OPTIONS.size, data, device, 0)
    _native.call(lib.pumice_tensor_create, number, dims, len(shape), options, out)
    return out.value or 0


def _shape_of(tensor: _native.Handle | int) -> tuple[int, ...]:
    return tuple(lib.pumice_tensor_shape(tensor)[: lib.pumice_tensor_rank(tensor)])


def borrow(array: Array) -> tuple[int, Array]:
    """A tensor to be freed, over the array's elements; and the array that must outlive it."""
    number = _elements.number_of(array.dtype)
    memory = _elements.stored(array, number)
    return _create(number, array.shape, memory.ctypes.data), memory


class _Memory:
    """Lets NumPy use a host tensor's memory, and frees the tensor when it is done."""

    __slots__ = ("__array_interface__", "tensor")
    free = lib.pumice_tensor_free

    def __init__(self, tensor: int, typestr: str, shape: tuple[int, ...]) -> None:
        self.tensor = tensor
        data = (lib.pumice_tensor_data(tensor), False)
        self.__array_interface__ = {"version": 3, "typestr": typestr, "shape": shape, "data": data}

    def __del__(self) -> None:
        self.free(self.tensor)


def adopt(tensor: int) -> Array:
    """The array that takes over a host tensor, without a copy."""
    number, shape = lib.pumice_tensor_type(tensor), _shape_of(tensor)
    if typestr := _elements.TYPESTRS.get(number):
        return np.asarray(_Memory(tensor, typestr, shape))
    data = np.asarray(_Memory(tensor, "|u1", (lib.pumice_tensor_bytes(tensor),)))
    return _elements.loaded(data, number, shape)


class Tensor:
    """An array in a device's memory, so that one run's output can be the next one's input.

    It starts as a copy of `values`, or empty. As an output it takes the result's type and shape.
    """

    def __init__(self, device: str | Device, values: ArrayLike | None = None) -> None:
        self.device = as_device(device)
        array = np.empty(0, np.float32) if values is None else _elements.as_array(values)
        number = _elements.number_of(array.dtype)
        tensor = _create(number, array.shape, device=self.device._handle._as_parameter_)
        self._handle = _native.Handle(tensor, lib.pumice_tensor_free)
        memory = _elements.stored(array, number)
        _native.call(lib.pumice_tensor_write, self._handle, memory.ctypes.data, memory.nbytes)

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self._handle)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _elements.dtype_of(lib.pumice_tensor_type(self._handle))

    def numpy(self) -> Array:
        """A copy in host memory."""
        data = np.empty(lib.pumice_tensor_bytes(self._handle), np.uint8)
        _native.call(lib.pumice_tensor_read, self._handle, data.ctypes.data, data.nbytes)
        return _elements.loaded(data, lib.pumice_tensor_type(self._handle), self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.device!r}, {self.dtype}{list(self.shape)})"
