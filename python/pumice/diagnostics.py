"""Test modes, counters, profiles and checks against the reference. UNSTABLE: it may change."""

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int32, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _native
from ._native import OUT, STATUS, declare, fields, lib, text
from ._running import Feed
from .device import Device
from .session import InferenceSession
from .training import Trainer


class Counters(NamedTuple):
    """Totals over a device's sessions and tensors. The bytes are those held now."""

    shaders_compiled: int
    pipelines_created: int
    kernels_tuned: int
    validation_errors: int
    device_allocations: int
    device_bytes: int
    host_allocations: int
    host_bytes: int
    plans_made: int
    planning_nanoseconds: int


class Node(NamedTuple):
    name: str
    op_type: str


@dataclass(frozen=True)
class Dispatch:
    nodes: list[Node]
    kind: str
    sizes: str
    variant: str
    storage: str
    device: str
    fallback_reason: str | None
    microseconds: float
    flops: float
    bytes: float
    stage: int
    variant_count: int


@dataclass(frozen=True)
class CheckReport:
    """The first value with a finding, or else the one with the largest error."""

    finding: str | None  # "diverges" or "not finite"
    values_compared: int
    node_index: int
    node: Node
    value_name: str
    error: float
    tolerance: float


class Operator(NamedTuple):
    domain: str
    name: str
    since: int


class _Modes(ctypes.Structure):
    _fields_ = fields(
        reference=c_bool,
        guaranteed_limits=c_bool,
        validation=c_bool,
        matrices=c_int,
        dropped_barrier=c_int32,
        forced_variant=c_int32,
    )


class _Counters(ctypes.Structure):
    _fields_ = fields(**dict.fromkeys(Counters._fields, c_uint64))


class _Node(ctypes.Structure):
    _fields_ = fields(name=c_char_p, op_type=c_char_p)


class _Dispatch(ctypes.Structure):
    _fields_ = fields(
        nodes=POINTER(_Node),
        node_count=c_size_t,
        kind=c_char_p,
        sizes=c_char_p,
        variant=c_char_p,
        storage=c_char_p,
        device=c_char_p,
        fallback_reason=c_char_p,
        microseconds=c_double,
        flops=c_double,
        bytes=c_double,
        stage=c_int32,
        variant_count=c_int32,
    )


class _CheckReport(ctypes.Structure):
    _fields_ = fields(
        finding=c_int,
        values_compared=c_size_t,
        node_index=c_size_t,
        node=_Node,
        value_name=c_char_p,
        error=c_double,
        tolerance=c_double,
    )


class _Operator(ctypes.Structure):
    _fields_ = fields(domain=c_char_p, name=c_char_p, since=c_int32)


_DispatchVisitor = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_Dispatch))
_StageWriter = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_char_p)
_OperatorVisitor = ctypes.CFUNCTYPE(None, c_void_p, POINTER(_Operator))

declare("pumice_device_open_in_modes", STATUS, POINTER(_native.DeviceOptions), POINTER(_Modes), OUT)
declare("pumice_device_counters", _Counters, c_void_p)
declare("pumice_trainer_profile", STATUS, c_void_p, c_char_p, c_size_t, _DispatchVisitor, c_void_p)
declare("pumice_session_profile", STATUS, c_void_p, c_char_p, c_size_t, _DispatchVisitor, c_void_p)
declare(
    "pumice_session_check", STATUS, c_void_p, c_char_p, c_size_t, c_double, POINTER(_CheckReport)
)
declare("pumice_session_dump", STATUS, c_void_p, c_char_p, c_size_t, _StageWriter, c_void_p)
declare("pumice_operator_list", None, _OperatorVisitor, c_void_p)


class DeviceInModes(Device):
    """A device in the test modes of pumice/diagnostics.h."""

    def __init__(
        self,
        id: str = "auto",
        *,
        threads: int = 0,
        cache: str | os.PathLike[str] | None = None,
        reference: bool = False,
        guaranteed_limits: bool = False,
        validation: bool = False,
        matrices: Literal["best", "khr", "off"] = "best",
        dropped_barrier: int = 0,
        forced_variant: int = 0,
    ) -> None:
        limit = _native.choice("matrices", matrices, ("best", "khr", "off"))
        self._modes = _Modes(
            reference, guaranteed_limits, validation, limit, dropped_barrier, forced_variant
        )
        super().__init__(id, threads=threads, cache=cache)

    def _open(self, options: _native.DeviceOptions) -> _native.Handle:
        open_device = lib.pumice_device_open_in_modes
        return _native.create(open_device, lib.pumice_device_free, options, self._modes)


@functools.cache
def reference() -> Device:
    """The plain evaluator that the back ends are checked against."""
    return DeviceInModes(reference=True)


def counters(device: Device) -> Counters:
    counted = lib.pumice_device_counters(device._handle)
    return Counters(*(getattr(counted, name) for name in Counters._fields))


def _node(node: _Node) -> Node:
    return Node(text(node.name), text(node.op_type))


def _dispatch(entry: _Dispatch) -> Dispatch:
    return Dispatch(
        nodes=[_node(node) for node in entry.nodes[: entry.node_count]],
        kind=text(entry.kind),
        sizes=text(entry.sizes),
        variant=text(entry.variant),
        storage=text(entry.storage),
        device=text(entry.device),
        fallback_reason=text(entry.fallback_reason) or None,
        microseconds=entry.microseconds,
        flops=entry.flops,
        bytes=entry.bytes,
        stage=entry.stage,
        variant_count=entry.variant_count,
    )


def profile(session: InferenceSession, input_feed: Feed) -> list[Dispatch]:
    """Each dispatch of one run, in order."""
    dispatches: list[Dispatch] = []
    visit = _DispatchVisitor(lambda _, entry: dispatches.append(_dispatch(entry.contents)))
    session._call(lib.pumice_session_profile, input_feed, visit, None)
    return dispatches


def profile_step(trainer: Trainer, input_feed: Feed, targets: Any = None) -> list[Dispatch]:
    """Each dispatch of one step, whose result is dropped."""
    dispatches: list[Dispatch] = []
    visit = _DispatchVisitor(lambda _, entry: dispatches.append(_dispatch(entry.contents)))
    trainer._call(lib.pumice_trainer_profile, input_feed, targets, visit, None)
    return dispatches


def check(session: InferenceSession, input_feed: Feed, tolerance: float = 0) -> CheckReport:
    """Compares each node with the reference. A tolerance of 0 is the precision's default."""
    report = _CheckReport()
    session._call(lib.pumice_session_check, input_feed, tolerance, report)
    return CheckReport(
        finding=(None, "diverges", "not finite")[report.finding],
        values_compared=report.values_compared,
        node_index=report.node_index,
        node=_node(report.node),
        value_name=text(report.value_name),
        error=report.error,
        tolerance=report.tolerance,
    )


def dump(session: InferenceSession, input_feed: Feed) -> list[tuple[str, str]]:
    """The text of each stage of a fresh plan: "primitives", "kernels" and "glsl"."""
    stages = ("primitives", "kernels", "glsl")
    texts: list[tuple[str, str]] = []
    write = _StageWriter(lambda _, stage, data: texts.append((stages[stage], text(data))))
    session._call(lib.pumice_session_dump, input_feed, write, None)
    return texts


def operators() -> list[Operator]:
    found: list[Operator] = []

    def add(info: _Operator) -> None:
        found.append(Operator(text(info.domain), text(info.name), info.since))

    lib.pumice_operator_list(_OperatorVisitor(lambda _, info: add(info.contents)), None)
    return sorted(found)
