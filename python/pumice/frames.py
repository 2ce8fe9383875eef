"""Feeding a model with a camera's frames."""

from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_size_t, c_void_p
from typing import Any, Literal

import numpy as np

from . import _native
from ._native import OUT, STATUS, c_array, choice, declare, fields, lib
from .errors import InvalidArgumentError
from .model import Model, Source, as_model


class _Options(_native.Options):
    _fields_ = fields(
        size=c_size_t,
        input=c_char_p,
        format=c_int,
        yuv=c_int,
        region=c_int32 * 4,
        width=c_int32,
        height=c_int32,
        filter=c_int,
        warp=c_int,
        channels=c_int,
        layout=c_int,
        mean=POINTER(c_float),
        scale=POINTER(c_float),
    )


declare("pumice_model_with_frames", STATUS, c_void_p, POINTER(_Options), OUT)

_FORMATS = ("rgb", "bgr", "grey", "rgba", "bgra", "nv12", "nv21")


def _per_channel(name: str, numbers: float | Sequence[float]) -> Any:
    if np.shape(numbers) not in ((), (1,), (3,)):
        raise InvalidArgumentError(f"{name} needs one number, or three")
    return c_array(c_float, np.broadcast_to(numbers, 3).tolist())


def with_frames(
    model: Source | Model,
    format: Literal["rgb", "bgr", "grey", "rgba", "bgra", "nv12", "nv21"] = "rgb",
    *,
    input: str | None = None,
    yuv: Literal["bt601", "bt601_limited", "bt709", "bt709_limited"] = "bt601",
    region: tuple[int, int, int, int] = (0, 0, 0, 0),
    width: int = 0,
    height: int = 0,
    filter: Literal["bilinear", "nearest", "antialias"] = "bilinear",
    warp: Literal["none", "black", "edge"] = "none",
    channels: Literal["rgb", "bgr", "grey"] = "rgb",
    layout: Literal["auto", "nchw", "nhwc"] = "auto",
    mean: float | Sequence[float] = 0,
    scale: float | Sequence[float] = 1,
) -> Model:
    """A model like this one, whose input takes uint8 frames of any size. See docs/frames.md."""
    model = as_model(model)
    options = _Options(
        input=_native.optional(input),
        format=choice("format", format, _FORMATS),
        yuv=choice("yuv", yuv, ("bt601", "bt601_limited", "bt709", "bt709_limited")),
        region=tuple(region),
        width=width,
        height=height,
        filter=choice("filter", filter, ("bilinear", "nearest", "antialias")),
        warp=choice("warp", warp, ("none", "black", "edge")),
        channels=choice("channels", channels, _FORMATS[:3]),
        layout=choice("layout", layout, ("auto", "nchw", "nhwc")),
        mean=_per_channel("mean", mean),
        scale=_per_channel("scale", scale),
    )
    wrapped = Model(
        _native.create(lib.pumice_model_with_frames, lib.pumice_model_free, model.handle, options)
    )
    wrapped.parts = [model]
    return wrapped
