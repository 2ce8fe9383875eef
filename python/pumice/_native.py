"""The C library: where it is, and the declarations of pumice.h."""

import ctypes
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from numbers import Integral
from pathlib import Path
from typing import Any

from . import errors


def _find() -> str:
    if chosen := os.environ.get("PUMICE_LIBRARY"):
        return chosen
    suffix = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    package = Path(__file__).resolve().parent
    places = [folder / f"libpumice.{suffix}" for folder in (package, package.parents[1] / "build")]
    for place in places:
        if place.exists():
            return str(place)
    raise ImportError(f"found neither {places[0]} nor {places[1]}: run make, or set PUMICE_LIBRARY")


LIBRARY = _find()
lib = ctypes.CDLL(LIBRARY)


def fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class Error(ctypes.Structure):
    _fields_ = fields(status=c_int, message=c_char * 1020)


class DeviceInfo(ctypes.Structure):
    _fields_ = fields(
        id=c_char_p,
        name=c_char_p,
        driver=c_char_p,
        matrix_tier=c_char_p,
        memory_bytes=c_uint64,
        kind=c_int,
    )


class ValueInfo(ctypes.Structure):
    _fields_ = fields(
        name=c_char_p, shape=POINTER(c_int64), dim_names=POINTER(c_char_p), rank=c_int32, type=c_int
    )


class Options(ctypes.Structure):
    def __init__(self, **values: Any) -> None:
        super().__init__(ctypes.sizeof(self), **values)
        for name, value in values.items():  # ctypes wraps a number that does not fit
            if (
                isinstance(held := getattr(self, name), int)
                and isinstance(value, Integral)
                and held != value
            ):
                raise errors.InvalidArgumentError(f"{name} cannot be {value}")


class DeviceOptions(Options):
    _fields_ = fields(
        size=c_size_t,
        id=c_char_p,
        cache_directory=c_char_p,
        allocator=c_void_p,
        threads=c_size_t,
        log=c_void_p,
        log_user=c_void_p,
        max_host_bytes=c_uint64,
        max_gpu_bytes=c_uint64,
    )


class LoadOptions(Options):
    _fields_ = fields(
        size=c_size_t,
        allocator=c_void_p,
        weights_directory=c_char_p,
        find_weights=c_void_p,
        weights_user=c_void_p,
        max_nodes=c_uint64,
        max_nesting=c_uint64,
        max_expanded_bytes=c_uint64,
    )


class Operator(Options):
    _fields_ = fields(
        size=c_size_t,
        op_type=c_char_p,
        domain=c_char_p,
        lower=c_void_p,
        compute=c_void_p,
        user=c_void_p,
    )


Cancelled = ctypes.CFUNCTYPE(c_int, c_void_p)


class SessionOptions(Options):
    _fields_ = fields(
        size=c_size_t,
        progress=c_void_p,
        progress_user=c_void_p,
        precision=c_int,
        tuning=c_int,
        storage=c_int,
        reserved=c_int32,
        output_names=POINTER(c_char_p),
        output_count=c_size_t,
        fp32_nodes=POINTER(c_char_p),
        fp32_node_count=c_size_t,
        operators=POINTER(Operator),
        operator_count=c_size_t,
        cancelled=Cancelled,
        cancelled_user=c_void_p,
        max_tensor_bytes=c_uint64,
        max_rank=c_uint64,
        cancel_interval_ns=c_uint64,
        max_operations=c_uint64,
    )


DeviceVisitor = ctypes.CFUNCTYPE(None, c_void_p, POINTER(DeviceInfo))

# Stands for the result of a function that gives a status, and takes an error as its last argument.
STATUS = object()


def declare(name: str, result: Any, *arguments: Any) -> None:
    function = getattr(lib, name)
    function.restype = c_int if result is STATUS else result
    function.argtypes = (*arguments, POINTER(Error)) if result is STATUS else arguments


def accessor(name: str, result: Any) -> Any:
    """A function of one object that never waits. It keeps the GIL, which is much the quicker."""
    return ctypes.PYFUNCTYPE(result, c_void_p)((name, lib))


OUT = POINTER(c_void_p)

declare("pumice_version", c_char_p)
declare("pumice_type_bits", c_size_t, c_int)
declare("pumice_device_list", STATUS, DeviceVisitor, c_void_p)
declare("pumice_device_open", STATUS, POINTER(DeviceOptions), OUT)
declare("pumice_device_free", None, c_void_p)
declare("pumice_model_load", STATUS, c_char_p, POINTER(LoadOptions), OUT)
declare("pumice_model_load_memory", STATUS, c_char_p, c_size_t, POINTER(LoadOptions), OUT)
declare("pumice_model_free", None, c_void_p)
declare("pumice_model_input_count", c_size_t, c_void_p)
declare("pumice_model_output_count", c_size_t, c_void_p)
declare("pumice_model_input", POINTER(ValueInfo), c_void_p, c_size_t)
declare("pumice_model_output", POINTER(ValueInfo), c_void_p, c_size_t)
declare("pumice_model_property", c_char_p, c_void_p, c_char_p)
declare("pumice_model_metadata_count", c_size_t, c_void_p)
declare("pumice_model_metadata_key", c_char_p, c_void_p, c_size_t)
declare("pumice_model_metadata_value", c_char_p, c_void_p, c_size_t)
declare("pumice_tensor_create", STATUS, c_int, c_char_p, c_size_t, c_char_p, OUT)
declare("pumice_tensor_free", None, c_void_p)
declare("pumice_tensor_read", STATUS, c_void_p, c_void_p, c_size_t)
declare("pumice_tensor_write", STATUS, c_void_p, c_void_p, c_size_t)
declare("pumice_session_create", STATUS, c_void_p, c_void_p, POINTER(SessionOptions), OUT)
declare("pumice_session_free", None, c_void_p)
declare("pumice_session_prepare", STATUS, c_void_p, c_char_p, c_size_t)
declare("pumice_session_run", STATUS, c_void_p, c_char_p, c_size_t, OUT, c_size_t)
declare("pumice_session_device", POINTER(DeviceInfo), c_void_p)

_EXCEPTIONS: Mapping[int, type[errors.Error]] = {
    1: errors.InvalidArgumentError,
    2: errors.InvalidModelError,
    3: errors.UnsupportedError,
    4: errors.FileError,
    5: errors.OutOfMemoryError,
    6: errors.LimitExceededError,
    7: errors.DeviceError,
    8: errors.DeviceLostError,
    9: errors.CancelledError,
}


def exception(status: int, error: Error) -> errors.Error:
    return _EXCEPTIONS.get(status, errors.Error)(error.message.decode(errors="replace"))


def call(function: Any, *arguments: Any) -> None:
    """Calls a function that gives a status, and raises what it reports."""
    error = Error()
    if status := function(*arguments, error):
        raise exception(status, error)


class Handle:
    """Owns an object of the library, and can be passed in its place."""

    __slots__ = ("_as_parameter_", "_free")

    def __init__(self, address: int, free: Any) -> None:
        self._as_parameter_ = address
        self._free = free

    def __del__(self) -> None:
        # Within a cycle, another object's finaliser may still use this one. That must only raise.
        address = self._as_parameter_
        del self._as_parameter_
        self._free(address)


def create(function: Any, free: Any, *arguments: Any) -> Handle:
    out = c_void_p()
    call(function, *arguments, out)
    return Handle(out.value or 0, free)


def c_array(element: Any, items: Sequence[Any]) -> Any:
    return (element * len(items))(*items)


def strings(values: Iterable[str]) -> Any:
    return c_array(c_char_p, [encoded(value) for value in values])


def text(value: bytes | None) -> str:
    """Bytes that are not UTF-8 survive the way back through `encoded`."""
    return (value or b"").decode(errors="surrogateescape")


def encoded(value: str) -> bytes:
    return without_nul(value.encode(errors="surrogateescape"))


def optional(value: str | None) -> bytes | None:
    return None if value is None else encoded(value)


def path_bytes(path: str | os.PathLike[str] | None) -> bytes | None:
    return None if path is None else without_nul(os.fsencode(path))


def without_nul(value: bytes) -> bytes:
    if b"\0" in value:
        raise errors.InvalidArgumentError(f"{value!r} has a NUL character")
    return value


def choice(what: str, value: str, choices: Sequence[str]) -> int:
    """The number of a C enum's value, whose names are `choices`."""
    if value not in choices:
        raise errors.InvalidArgumentError(f"{what} is {value!r}: use {', '.join(choices)}")
    return choices.index(value)
