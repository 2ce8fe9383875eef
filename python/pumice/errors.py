"""The exceptions that pumice raises: one for each status of the C API."""


class Error(Exception):
    """The base of them all. The message names the cause."""


class InvalidArgumentError(Error, ValueError):
    """A bad call, or inputs that do not fit the model."""


class InvalidModelError(Error):
    """The file breaks the rules of its format."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond this library or this device."""


class FileError(Error, OSError):
    """A file could not be read."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has no memory left."""


class LimitExceededError(Error):
    """Past a stated limit of size or nesting."""


class DeviceError(Error):
    """No such device, or its driver failed."""


class DeviceLostError(DeviceError):
    """The device stopped working. Open a new `Device`, and new sessions on it."""


class CancelledError(Error):
    """The run was ended by `RunOptions.terminate`."""
