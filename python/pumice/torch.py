"""Any model as a PyTorch module that autograd can differentiate. Needs PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from ._elements import Array
from .builder import Builder, Value
from .errors import InvalidArgumentError, UnsupportedError
from .model import Model, Source, as_model
from .session import InferenceSession
from .training import Trainer, gradient

# Which arguments need a gradient, and each output's type if it has one.
_Request = tuple[tuple[bool, ...], tuple[np.dtype[Any] | None, ...]]


class Module(torch.nn.Module):  # type: ignore[misc]
    """Takes the model's inputs in order, and gives its output, or a tuple if it has several.

    The initializers named in `weights` become parameters; True takes those that a Trainer would.
    `options` are InferenceSession's. Tensors cross through host memory, and the backward pass
    computes the forward one again.
    """

    def __init__(
        self, model: Source | Model, *, weights: Sequence[str] | bool = False, **options: Any
    ) -> None:
        super().__init__()
        self._model, self._options = as_model(model, options.get("weights_directory")), options
        values = self._read_weights(weights) if weights else {}
        self.weight_names = list(values)
        self.weights = torch.nn.ParameterList(map(torch.from_numpy, values.values()))
        self._names = [*self._model.input_types, *self.weight_names]
        self._forward: InferenceSession | None = None
        self._backward: dict[_Request, InferenceSession] = {}

    def forward(self, *inputs: torch.Tensor) -> Any:
        if len(inputs) != len(self._model.inputs):
            expected = len(self._model.inputs)
            raise InvalidArgumentError(f"the model has {expected} inputs, but got {len(inputs)}")
        outputs = _Function.apply(self, *inputs, *self.weights)
        return outputs[0] if len(outputs) == 1 else outputs

    def _read_weights(self, weights: Sequence[str] | bool) -> dict[str, Array]:
        names = None if isinstance(weights, bool) else weights
        operators = self._options.get("operators", ())
        return Trainer(self._model, weights=names, device="cpu", operators=operators).weights()

    def _begin(self, arguments: Sequence[Array]) -> tuple[Builder, list[Value]]:
        """A graph that takes the weights as inputs too, and the model's outputs in it."""
        b = Builder()
        given = zip(self.weight_names, arguments[len(self._model.inputs) :], strict=True)
        weights = {name: b.input(name, array.dtype, array.shape) for name, array in given}
        return b, b.call(self._model, weights)

    def _run_forward(self, arguments: Sequence[Array]) -> list[Array]:
        if self._forward is None:
            b, outputs = self._begin(arguments)
            for index, output in enumerate(outputs):
                b.output(f"torch/output{index}", output)
            self._forward = InferenceSession(b.finish(), **self._options)
        return self._forward.run(None, dict(zip(self._names, arguments, strict=True)))

    def _open_backward(self, arguments: Sequence[Array], request: _Request) -> InferenceSession:
        wanted, seed_types = request
        b, outputs = self._begin(arguments)
        sums = [
            b.op("ReduceSum", b.op("Mul", output, b.input(f"torch/seed{index}", dtype)), keepdims=0)
            for index, (output, dtype) in enumerate(zip(outputs, seed_types, strict=True))
            if dtype is not None
        ]
        total = b.op("Sum", *(b.op("CastLike", each, sums[0]) for each in sums))
        names = [name for name, needed in zip(self._names, wanted, strict=True) if needed]
        for index, value in enumerate(gradient(total, [b.find(name) for name in names])):
            b.output(f"torch/gradient{index}", value)
        return InferenceSession(b.finish(), **self._options)

    def _run_backward(
        self, arguments: Sequence[Array], wanted: Sequence[bool], seeds: Sequence[Array | None]
    ) -> list[Array]:
        request = tuple(wanted), tuple(None if seed is None else seed.dtype for seed in seeds)
        if request not in self._backward:
            self._refuse_randomness(arguments)
            self._backward[request] = self._open_backward(arguments, request)
        feed = dict(zip(self._names, arguments, strict=True))
        feed |= {f"torch/seed{index}": seed for index, seed in enumerate(seeds) if seed is not None}
        return self._backward[request].run(None, feed)

    def _refuse_randomness(self, arguments: Sequence[Array]) -> None:
        pairs = zip(self._run_forward(arguments), self._run_forward(arguments), strict=True)
        if any(first.tobytes() != second.tobytes() for first, second in pairs):
            raise UnsupportedError(
                "the model draws random numbers, and its backward pass would draw others: "
                "give them as an input"
            )


def _arrays(tensors: Sequence[torch.Tensor]) -> list[Array]:
    return [tensor.numpy(force=True) for tensor in tensors]


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, module: Module, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.module = module
        ctx.save_for_backward(*arguments)
        ctx.set_materialize_grads(False)
        place = arguments[0].device if arguments else None
        outputs = module._run_forward(_arrays(arguments))
        return tuple(torch.as_tensor(output, device=place) for output in outputs)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        arguments, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        given = [None if seed is None else seed.numpy(force=True) for seed in seeds]
        if all(seed is None for seed in given):
            return (None,) * (1 + len(arguments))
        gradients = iter(ctx.module._run_backward(_arrays(arguments), wanted, given))
        return None, *(
            torch.as_tensor(next(gradients), device=argument.device) if needed else None
            for argument, needed in zip(arguments, wanted, strict=True)
        )
