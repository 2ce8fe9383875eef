"""Gradients, training on a device, and saving the result."""

import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_size_t, c_uint32, c_void_p, pointer
from typing import Any, Literal

from . import _native
from ._elements import Array
from ._native import OUT, STATUS, declare, fields, lib
from ._running import Feed, Runner
from .builder import Value
from .custom import Operator
from .device import Device, as_device
from .errors import InvalidArgumentError
from .model import Model, Source, as_model
from .tensor import Input, read

_FLOAT32, _INT64 = 1, 7  # pumice_type


class _TrainerOptions(_native.Options):
    _fields_ = fields(
        size=c_size_t,
        output_name=c_char_p,
        weight_names=POINTER(c_char_p),
        weight_count=c_size_t,
        session=POINTER(_native.SessionOptions),
        loss=c_int,
        optimiser=c_int,
        momentum=c_float,
        square_decay=c_float,
        epsilon=c_float,
        weight_decay=c_float,
        batch_statistics=c_uint32,
        reserved=c_uint32,
    )


declare("pumice_builder_gradient", c_int32, c_void_p, c_int32, c_void_p, c_size_t, c_void_p)
declare("pumice_trainer_create", STATUS, c_void_p, c_void_p, POINTER(_TrainerOptions), OUT)
declare("pumice_trainer_free", None, c_void_p)
declare("pumice_trainer_step", STATUS, c_void_p, c_char_p, c_size_t, c_float, POINTER(c_float))
declare("pumice_trainer_weight_count", c_size_t, c_void_p)
declare("pumice_trainer_weight_name", c_char_p, c_void_p, c_size_t)
declare("pumice_trainer_weight", c_void_p, c_void_p, c_size_t)
declare("pumice_trainer_model", STATUS, c_void_p, OUT)
declare("pumice_model_save", STATUS, c_void_p, c_char_p)


def gradient(y: Value, xs: Sequence[Value]) -> list[Value]:
    """Adds to y's builder the gradient of the sum of y's elements by each of `xs`.

    They count as independent: no gradient passes through one of them to another.
    """
    builder, ids = y.builder, (c_int32 * len(xs))()
    lib.pumice_builder_gradient(builder._handle, y.id, builder._ids(xs), len(xs), ids)
    _native.call(lib.pumice_builder_status, builder._handle)
    return [builder._value(number) for number in ids]


def save_model(model: Source | Model, path: str | os.PathLike[str]) -> None:
    """Writes one ONNX file, whole or not at all."""
    model = as_model(model)
    _native.call(lib.pumice_model_save, model.handle, _native.path_bytes(path))


class Trainer:
    """A model's weights and an optimiser's state, in a device's memory.

    The loss is taken of `output`, which may be any value of the model and by default is its first
    output. `weights` names the initializers to train; by default, all that look like weights. Zero
    selects the default of each of the optimiser's numbers. Threads may share it, and take turns.
    """

    def __init__(
        self,
        model: Source | Model,
        *,
        loss: Literal["output", "cross_entropy", "squared_error"] = "output",
        output: str | None = None,
        weights: Sequence[str] | None = None,
        optimiser: Literal["sgd", "adam"] = "sgd",
        momentum: float = 0,
        square_decay: float = 0,
        epsilon: float = 0,
        weight_decay: float = 0,
        batch_statistics: bool = False,
        device: str | Device = "auto",
        precision: Literal["fp32", "fp16"] = "fp32",
        tuning: Literal["off", "quick", "full"] = "off",
        operators: Sequence[Operator] = (),
        max_tensor_bytes: int = 0,
        max_rank: int = 0,
        max_operations: int = 0,
    ) -> None:
        if weights is not None and (isinstance(weights, str) or not len(weights)):
            raise InvalidArgumentError(f"weights is {weights!r}: give a list of names, or None")
        self._model, self.device = as_model(model), as_device(device)
        limits = {
            "max_tensor_bytes": max_tensor_bytes,
            "max_rank": max_rank,
            "max_operations": max_operations,
        }
        self._runner = Runner(self._model, precision, tuning, operators, **limits)
        names = _native.strings(weights or ())
        options = _TrainerOptions(
            output_name=_native.optional(output),
            weight_names=names,
            weight_count=len(names),
            session=pointer(self._runner.options()),
            loss=_native.choice("loss", loss, ("output", "cross_entropy", "squared_error")),
            optimiser=_native.choice("optimiser", optimiser, ("sgd", "adam")),
            momentum=momentum,
            square_decay=square_decay,
            epsilon=epsilon,
            weight_decay=weight_decay,
            batch_statistics=batch_statistics,
        )
        create, free = lib.pumice_trainer_create, lib.pumice_trainer_free
        self._handle = _native.create(
            create, free, self.device._handle, self._model.handle, options
        )
        self._targets = Input("targets", _INT64 if loss == "cross_entropy" else _FLOAT32)

    def step(self, input_feed: Feed, targets: Any = None, *, rate: float) -> float:
        """Takes one step at this learning rate, and gives the loss from before it."""
        loss = c_float()
        self._call(lib.pumice_trainer_step, input_feed, targets, rate, loss)
        return loss.value

    def weights(self) -> dict[str, Array]:
        """A copy of what training changes: the trained weights, then the running statistics."""
        name_of, tensor_of = lib.pumice_trainer_weight_name, lib.pumice_trainer_weight
        with self._runner.lock:
            return {
                _native.text(name_of(self._handle, index)): read(tensor_of(self._handle, index))
                for index in range(lib.pumice_trainer_weight_count(self._handle))
            }

    def model(self) -> Model:
        """The model that was given, with a copy of the weights as they are now."""
        with self._runner.lock:
            handle = _native.create(lib.pumice_trainer_model, lib.pumice_model_free, self._handle)
        model = Model(handle)
        model.parts = [self._model]
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `model()` as one ONNX file, whole or not at all."""
        save_model(self.model(), path)

    def _call(self, function: Any, feed: Feed, targets: Any, *arguments: Any) -> None:
        """Calls a function that takes a trainer and a step's inputs first."""
        last = None if targets is None else (self._targets, targets)
        with self._runner.lock:
            self._runner.call(function, self._handle, feed, arguments, last=last)
