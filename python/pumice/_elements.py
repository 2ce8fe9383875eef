"""Element types, and the way between NumPy's arrays and the library's bytes."""

import functools
import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import lib
from .errors import InvalidArgumentError, UnsupportedError

Array = NDArray[Any]

# By pumice_type: the names in NumPy or ml_dtypes, and in ONNX Runtime.
_NAMES = {
    1: ("float32", "float"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("float64", "double"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8_e4m3fn", "float8e4m3fn"),
    18: ("float8_e4m3fnuz", "float8e4m3fnuz"),
    19: ("float8_e5m2", "float8e5m2"),
    20: ("float8_e5m2fnuz", "float8e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4_e2m1fn", "float4e2m1"),
    24: ("float8_e8m0fnu", "float8e8m0"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
}

# For the array interface: the types that NumPy has itself.
TYPESTRS = {number: np.dtype(name).str for number, (name, _) in _NAMES.items() if number <= 13}

# The widths of the types that share a byte. NumPy gives each element a byte of its own.
PACKED_BITS = {number: bits for number in _NAMES if (bits := lib.pumice_type_bits(number)) < 8}


def onnx_name(number: int) -> str:
    return f"tensor({_NAMES[number][1] if number in _NAMES else 'undefined'})"


@functools.cache
def dtype_of(number: int) -> np.dtype[Any]:
    name = _NAMES[number][0]
    if number in TYPESTRS:
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise UnsupportedError(f"NumPy has no {name}: install a recent ml_dtypes") from None
    return np.dtype(scalar)


@functools.cache
def number_of(dtype: np.dtype[Any]) -> int:
    for number, (name, _) in _NAMES.items():
        if name == dtype.name:
            return number
    raise InvalidArgumentError(f"an array of {dtype} cannot be a tensor")


def as_array(value: Any, number: int = 0) -> Array:
    """Lists and Python's numbers take the type `number`, if given. Arrays keep their own."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    if number and not hasattr(value, "dtype"):
        return np.asarray(value, dtype_of(number))
    return np.asarray(value)


def stored(array: Array, number: int) -> Array:
    """An array whose memory holds the elements as the library wants them; `array` if it does."""
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if number not in PACKED_BITS:
        return array
    bits = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, bitorder="little")
    return np.packbits(bits[:, : PACKED_BITS[number]], bitorder="little")


def loaded(data: Array, number: int, shape: tuple[int, ...]) -> Array:
    """The array that these bytes of the library's stand for."""
    if width := PACKED_BITS.get(number):
        bits = np.unpackbits(data, count=math.prod(shape) * width, bitorder="little")
        data = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
    return data.view(dtype_of(number)).reshape(shape)
