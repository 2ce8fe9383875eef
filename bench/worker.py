"""Processes that get ready side by side and then work in turn. One may crash without harm."""

import contextlib
import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class WorkerError(Exception):
    """The worker raised, died or ran out of time."""


def _attempt(job: Callable[..., Any], *arguments: object) -> tuple[Any, str | None]:
    try:
        return job(*arguments), None
    except Exception as error:  # whatever it is, it goes to the report
        return None, f"{type(error).__name__}: {error}"


def _serve(pipe: Connection, parents_end: Connection, prepare: Callable[[], Any]) -> None:
    parents_end.close()  # so that this process ends when its parent does
    job, failure = _attempt(prepare)
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send((None, failure))
        while job is not None:
            pipe.send(_attempt(job, *pipe.recv()))


class Worker:
    """A process that calls `prepare` at once. What that returns, if anything, answers `ask`.

    It is forked, to share this process's imports. So this process must never start threads in
    PyTorch, or touch a GPU.
    """

    def __init__(self, prepare: Callable[[], Any], timeout: float) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, far_end = context.Pipe()
        arguments = (far_end, self._pipe, prepare)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        far_end.close()
        self._timeout = timeout
        self._ready = False
        self._failure: str | None = None

    def wait(self) -> str | None:
        """Waits until it is ready, and returns why it is not if it never will be."""
        if not self._ready:
            self._ready = True
            _, self._failure = self._receive()
        return self._failure

    def ask(self, *arguments: object) -> Any:  # whatever the worker returns
        failure = self.wait()
        if failure is None:
            with contextlib.suppress(ConnectionError):  # if it has died, _receive says how
                self._pipe.send(arguments)
            result, failure = self._receive()
        if failure is not None:
            raise WorkerError(failure)
        return result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> tuple[Any, str | None]:
        try:
            if self._pipe.poll(self._timeout):
                reply: tuple[Any, str | None] = self._pipe.recv()
                return reply
            self._failure = f"no answer in {self._timeout:g} s"
            self.stop()
        except (EOFError, ConnectionError):
            self._process.join()
            self._failure = f"the process ended with status {self._process.exitcode}"
        return None, self._failure
