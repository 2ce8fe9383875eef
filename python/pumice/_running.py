"""What sessions and trainers share: their options, passing inputs, and ending a run early."""

import atexit
import os
import struct
import threading
import weakref
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from . import _native
from .compatibility import RunOptions
from .custom import Operator, declare_operators
from .errors import CancelledError, InvalidArgumentError
from .model import Model
from .tensor import Borrowed, Input

Feed = Mapping[str, Any]

# Each question takes the GIL, for which a busy thread makes it wait 5 ms.
_CANCEL_INTERVAL_NS = 100_000_000

_runners: weakref.WeakValueDictionary[int, "Runner"] = weakref.WeakValueDictionary()
_exiting_thread = 0


@atexit.register
def _end_the_runs_of_daemons() -> None:
    """Their callbacks would enter an interpreter that is gone."""
    global _exiting_thread
    _exiting_thread = threading.get_ident()
    for reference in _runners.valuerefs():
        # A child of fork has its parent's locks, but not the threads that would release them.
        if (runner := reference()) and runner.process == os.getpid():
            with runner.lock:
                pass


class _Watch:
    """Answers the library's question whether a run is cancelled."""

    def __init__(self) -> None:
        self.options: RunOptions | None = None
        self.raised: list[BaseException] = []  # within a callback, for the run to raise again

    def is_cancelled(self) -> bool:
        if self.raised:
            return True
        if _exiting_thread not in (0, threading.get_ident()):
            raise SystemExit  # which ends a thread in silence
        return self.options is not None and bool(self.options.terminate)

    def answers(self) -> Generator[bool, None, None]:
        """Signal handlers run as Python is entered. A function would be outside its `try` then."""
        while True:
            try:
                yield from iter(self.is_cancelled, None)
            except GeneratorExit:
                return
            except BaseException as interruption:
                self.raised.append(interruption)


class Runner:
    """Calls the library for one session or trainer. Whoever does that holds `lock`."""

    def __init__(
        self, model: Model, precision: str, tuning: str, operators: Sequence[Operator], **more: Any
    ) -> None:
        self.lock, self.process = threading.Lock(), os.getpid()
        self._names = model.input_types.keys()
        self._inputs = [Input(*entry) for entry in model.input_types.items()]
        self._error = _native.Error()
        self._watch = _Watch()
        next(answers := self._watch.answers())
        self._options = {
            "precision": _native.choice("precision", precision, ("fp32", "fp16")),
            "tuning": _native.choice("tuning", tuning, ("off", "quick", "full")),
            "operators": declare_operators(operators, self._watch.raised),
            "operator_count": len(operators),
            "cancelled": _native.Cancelled(answers.send),
            "cancel_interval_ns": _CANCEL_INTERVAL_NS,
            **more,
        }
        _runners[id(self)] = self

    def options(self, **more: Any) -> _native.SessionOptions:
        """The runner must outlive what is made with them."""
        return _native.SessionOptions(**self._options, **more)

    def call(
        self,
        function: Any,
        handle: _native.Handle,
        feed: Feed,
        arguments: Sequence[Any],
        options: RunOptions | None = None,
        last: tuple[Input, Any] | None = None,
    ) -> None:
        """Calls a function that takes `handle`, the inputs, their count and then `arguments`."""
        if feed.keys() != self._names:
            raise InvalidArgumentError(self._faults_of(feed))
        held: list[Borrowed] = []
        tensors = [each.tensor(feed[each.name], held) for each in self._inputs]
        if last:
            tensors.append(last[0].tensor(last[1], held))
        watch = self._watch
        watch.options = options
        watch.raised.clear()
        if (options is not None or _exiting_thread) and watch.is_cancelled():
            raise CancelledError("the run was cancelled")

        count = len(tensors)
        status = function(
            handle, struct.pack(f"{count}P", *tensors), count, *arguments, self._error
        )
        if watch.raised:
            raise watch.raised.pop()
        if status:
            raise _native.exception(status, self._error)

    def _faults_of(self, feed: Feed) -> str:
        faults = [f'input "{name}" is missing' for name in self._names if name not in feed]
        faults += [f'the model has no input "{name}"' for name in feed if name not in self._names]
        return "; ".join(faults)
