"""Devices: listing them and opening one."""

import functools
import os
from dataclasses import dataclass
from typing import Any

from . import _native
from ._native import lib

_KINDS = ("cpu", "discrete gpu", "integrated gpu", "virtual gpu", "software gpu")


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    name: str
    driver: str
    matrix_tier: str
    memory_bytes: int
    kind: str


def describe(info: _native.DeviceInfo) -> DeviceInfo:
    names = map(_native.text, (info.id, info.name, info.driver, info.matrix_tier))
    device_id, name, driver, tier = names
    return DeviceInfo(device_id, name, driver, tier, info.memory_bytes, _KINDS[info.kind])


def list_devices() -> list[DeviceInfo]:
    """The CPU, then each Vulkan device."""
    found: list[DeviceInfo] = []
    visit = _native.DeviceVisitor(lambda _, info: found.append(describe(info.contents)))
    _native.call(lib.pumice_device_list, visit, None)
    return found


class Device:
    """A processor with its threads, compiled kernels and caches. Sessions may share it.

    `id` is "auto", "cpu", "vulkan" or "vulkan:N". `threads` of 0 uses every processor. `cache` is
    the folder for shaders and tuning results; "" keeps nothing on disk. It and its sessions hold at
    most `max_host_bytes` and `max_gpu_bytes`, unless these are 0.
    """

    _max_host_bytes = _max_gpu_bytes = 0  # for a pickle that has none

    def __init__(
        self,
        id: str = "auto",
        *,
        threads: int = 0,
        cache: str | os.PathLike[str] | None = None,
        max_host_bytes: int = 0,
        max_gpu_bytes: int = 0,
    ) -> None:
        self.id = id
        self._max_host_bytes, self._max_gpu_bytes = max_host_bytes, max_gpu_bytes
        self._threads, self._cache = threads, _native.path_bytes(cache)
        self._handle = self._open(self._options())

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_handle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._handle = self._open(self._options())

    def _options(self) -> _native.DeviceOptions:
        return _native.DeviceOptions(
            id=_native.encoded(self.id),
            cache_directory=self._cache,
            threads=self._threads,
            max_host_bytes=self._max_host_bytes,
            max_gpu_bytes=self._max_gpu_bytes,
        )

    def _open(self, options: _native.DeviceOptions) -> _native.Handle:
        return _native.create(lib.pumice_device_open, lib.pumice_device_free, options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"


@functools.cache
def _opened(id: str, threads: int, cache: str | None, process: int) -> Device:
    return Device(id, threads=threads, cache=cache)


def as_device(
    device: str | Device, threads: int = 0, cache: str | os.PathLike[str] | None = None
) -> Device:
    """Opens a device that is given by its id once for each process, since that takes long."""
    if isinstance(device, Device):
        return device
    return _opened(device, threads, None if cache is None else os.fspath(cache), os.getpid())
