"""Tensors that stay in a device's memory, and the way between arrays and the library's tensors."""

import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _elements, _native
from ._elements import Array
from ._native import lib
from .device import Device, as_device


def _create(number: int, shape: tuple[int, ...], options: _native.TensorOptions) -> _native.Handle:
    dims = struct.pack(f"{len(shape)}q", *shape)
    return _native.create(
        lib.pumice_tensor_create, lib.pumice_tensor_free, number, dims, len(shape), options
    )


def _shape_of(tensor: _native.Handle | int) -> tuple[int, ...]:
    return tuple(lib.pumice_tensor_shape(tensor)[: lib.pumice_tensor_rank(tensor)])


def borrow(array: Array) -> tuple[_native.Handle, Array]:
    """A tensor over the array's elements, and the array that must live as long as it is used."""
    number = _elements.number_of(array.dtype)
    memory = _elements.stored(array, number)
    return _create(number, array.shape, _native.TensorOptions(data=memory.ctypes.data)), memory


class _Memory(_native.Handle):
    """Lets NumPy use a host tensor's memory, and free the tensor when it is done."""

    __slots__ = ("__array_interface__",)
    __array_interface__: dict[str, Any]


def adopt(address: int) -> Array:
    """The array that takes over a host tensor, without a copy."""
    memory = _Memory(address, lib.pumice_tensor_free)
    memory.__array_interface__ = {
        "version": 3,
        "typestr": "|u1",
        "shape": (lib.pumice_tensor_bytes(address),),
        "data": (lib.pumice_tensor_data(address), False),
    }
    return _elements.loaded(np.asarray(memory), lib.pumice_tensor_type(address), _shape_of(address))


class Tensor:
    """An array in a device's memory, so that one run's output can be the next one's input.

    It starts as a copy of `values`, or empty. As an output it takes the result's type and shape.
    """

    def __init__(self, device: str | Device, values: ArrayLike | None = None) -> None:
        self.device = as_device(device)
        array = np.empty(0, np.float32) if values is None else _elements.as_array(values)
        number = _elements.number_of(array.dtype)
        options = _native.TensorOptions(device=self.device._handle._as_parameter_)
        self._handle = _create(number, array.shape, options)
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
