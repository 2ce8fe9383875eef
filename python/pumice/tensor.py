"""Tensors that stay in a device's memory, and the way between arrays and the library's tensors."""

import ctypes
import functools
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _elements, _native
from ._elements import Array
from ._native import lib
from .device import Device, as_device
from .errors import InvalidArgumentError

_OPTIONS = struct.Struct("NPPPQ")  # pumice_tensor_options
_NO_BYTES = ctypes.c_char * 0

# Copying an array up to this size takes less time than a new tensor does.
_COPIED_BYTES = 32768

_type = _native.accessor("pumice_tensor_type", ctypes.c_int)
_rank = _native.accessor("pumice_tensor_rank", ctypes.c_size_t)
_dims = _native.accessor("pumice_tensor_shape", ctypes.POINTER(ctypes.c_int64))
_bytes = _native.accessor("pumice_tensor_bytes", ctypes.c_size_t)
_data = _native.accessor("pumice_tensor_data", ctypes.c_void_p)
_free_host_tensor = _native.accessor("pumice_tensor_free", None)


@functools.lru_cache
def _packed(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"{len(shape)}q", *shape)


def _address(memory: Any) -> int:
    if memory.flags.writeable and memory.dtype.isbuiltin == 1:  # the quicker way has conditions
        return ctypes.addressof(_NO_BYTES.from_buffer(memory))
    return int(memory.ctypes.data)


def _create(
    number: int, shape: tuple[int, ...], data: int = 0, device: int = 0, flags: int = 0
) -> int:
    """Packs its own structs, which is faster than ctypes: a run's large inputs come this way."""
    out = ctypes.c_void_p()
    options = _OPTIONS.pack(_OPTIONS.size, data, device, 0, flags)
    _native.call(lib.pumice_tensor_create, number, _packed(shape), len(shape), options, out)
    return out.value or 0


def _shape_of(tensor: _native.Handle | int) -> tuple[int, ...]:
    return tuple(_dims(tensor)[: _rank(tensor)])


class Borrowed:
    """A host tensor over an array's elements, which keeps them alive."""

    __slots__ = ("address", "memory")
    free = _free_host_tensor

    def __init__(self, array: Array) -> None:
        self.address = 0
        number = _elements.number_of(array.dtype)
        self.memory = _elements.stored(array, number)
        self.address = _create(number, array.shape, _address(self.memory))

    def __del__(self) -> None:
        address, self.address = self.address, 0  # as a Handle does
        self.free(address)


class Input:
    """Makes a tensor of what each run gives for one of a model's inputs. One run at a time."""

    def __init__(self, name: str, number: int) -> None:
        self.name, self.number = name, number
        self.copy: Borrowed | None = None  # of the last small array, for the next one like it

    def tensor(self, value: Any, held: list[Borrowed]) -> int:
        """The tensor's address. Adds to `held` what must outlive the run."""
        if type(value) is not np.ndarray:
            if isinstance(value, Tensor):
                return value._handle._as_parameter_
            value = self._array(value)
        if copy := self.copy:
            memory = copy.memory
            if value.shape == memory.shape and value.dtype == memory.dtype:
                memory[...] = value
                return copy.address
        if value.nbytes <= _COPIED_BYTES and value.dtype.kind in "biuf":
            self.copy = Borrowed(value.copy())
            return self.copy.address
        held.append(Borrowed(value))
        return held[-1].address

    def _array(self, value: Any) -> Array:
        if value is None:
            raise InvalidArgumentError(
                f'input "{self.name}" is None, but every input must be given'
            )
        try:
            return _elements.as_array(value, self.number)
        except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
            raise InvalidArgumentError(f'input "{self.name}" is no array: {error}') from error


class _Memory:
    """Lets NumPy use a host tensor's memory, and frees the tensor when it is done."""

    __slots__ = ("__array_interface__", "tensor")
    free = _free_host_tensor

    def __init__(self, tensor: int) -> None:
        self.tensor = tensor

    def array(self, number: int, data: int, dims: list[int]) -> Array:
        typestr = _elements.TYPESTRS.get(number)
        self.__array_interface__ = {
            "version": 3,
            "typestr": typestr or "|u1",
            "shape": tuple(dims) if typestr else (_bytes(self.tensor),),
            "data": (data, False),
        }
        array = np.asarray(self)
        return array if typestr else _elements.loaded(array, number, tuple(dims))

    def __del__(self) -> None:
        self.free(self.tensor)


class Outputs:
    """Makes arrays of the tensors that each run gives. One run at a time.

    A large result's array takes over its tensor. A small one is copied, and its tensor stays for
    the next run.
    """

    def __init__(self, count: int) -> None:
        self._tensors = (ctypes.c_void_p * count)()
        self._kept: list[tuple[Any, Array, _Memory] | None] = [None] * count

    def tensors(self, given: Mapping[int, "Tensor"]) -> Any:
        """What a run takes as its outputs."""
        if not given:
            return self._tensors
        tensors = type(self._tensors).from_buffer_copy(self._tensors)
        for index, tensor in given.items():
            tensors[index] = tensor._handle._as_parameter_
        return tensors

    def results(self, tensors: Any, given: Mapping[int, "Tensor"]) -> list[Any]:
        results: list[Any] = []
        for index, tensor in enumerate(tensors[:]):
            if index in given:
                results.append(given[index])
                continue
            layout = _type(tensor), _data(tensor), _dims(tensor)[: _rank(tensor)]
            kept = self._kept[index]
            if kept and kept[0] == layout:
                results.append(kept[1].copy())
            else:
                results.append(self._adopt(index, tensor, layout))
        return results

    def _adopt(self, index: int, tensor: int, layout: tuple[int, int, list[int]]) -> Array:
        # In this order, an interruption at any point leaves no freed tensor for the next run.
        kept = self._kept[index]
        self._tensors[index] = None
        self._kept[index] = None
        memory = kept[2] if kept else _Memory(tensor)
        array = memory.array(*layout)
        if array.nbytes > _COPIED_BYTES or layout[0] not in _elements.TYPESTRS:
            return array
        self._kept[index] = layout, array, memory
        self._tensors[index] = tensor
        return array.copy()


def read(tensor: _native.Handle | int) -> Array:
    """A copy of a tensor's elements, wherever they live."""
    data = np.empty(_bytes(tensor), np.uint8)
    _native.call(lib.pumice_tensor_read, tensor, data.ctypes.data, data.nbytes)
    return _elements.loaded(data, _type(tensor), _shape_of(tensor))


class Tensor:
    """An array in a device's memory, so that one run's output can be the next one's input.

    It starts as a copy of `values`, or empty. As an output it takes the result's type and shape.
    A pinned one is in host memory that the device can reach, and never grows.
    """

    def __init__(
        self, device: str | Device, values: ArrayLike | None = None, *, pinned: bool = False
    ) -> None:
        self.pinned = pinned
        self.device = as_device(device)
        array = np.empty(0, np.float32) if values is None else _elements.as_array(values)
        number = _elements.number_of(array.dtype)
        tensor = _create(
            number, array.shape, device=self.device._handle._as_parameter_, flags=pinned
        )
        self._handle = _native.Handle(tensor, lib.pumice_tensor_free)
        memory = _elements.stored(array, number)
        _native.call(lib.pumice_tensor_write, self._handle, memory.ctypes.data, memory.nbytes)

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self._handle)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _elements.dtype_of(_type(self._handle))

    def numpy(self) -> Array:
        """A copy in host memory."""
        return read(self._handle)

    def view(self) -> Array:
        """A pinned tensor's own memory, in its present type and shape."""
        if not self.pinned or _type(self._handle) in _elements.PACKED_BITS:
            raise InvalidArgumentError("only a pinned Tensor of whole bytes has a view")
        memory: Any = (ctypes.c_char * _bytes(self._handle)).from_address(_data(self._handle))
        memory.owner = self
        return np.frombuffer(memory, self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InvalidArgumentError("a Tensor reaches host memory only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.device!r}, {self.dtype}{list(self.shape)})"
