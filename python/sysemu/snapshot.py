"""A machine at one moment of a recording."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from . import _native
from .errors import QueryError
from .reports import Finding, Frame

_NUMBER_SIZES = (1, 2, 4, 8)
_FLOAT_FORMATS = {4: "<f", 8: "<d"}


class Process(NamedTuple):
    """A process of a Linux guest."""

    pid: int
    name: str


class Access(NamedTuple):
    """A load or a store. `old` is what a store replaced."""

    write: bool
    address: int
    physical: int
    data: bytes
    old: bytes


class Snapshot:
    """The machine at one moment. It holds no state: each question seeks there."""

    def __init__(self, cursor: _native.Cursor, at: _native.Instant) -> None:
        self._cursor = cursor
        self._at = at

    @cached_property
    def time(self) -> int:
        """How many instructions have run."""
        return self._cursor.moment(self._at)[0]

    @cached_property
    def pc(self) -> int:
        """The address of the next instruction."""
        return self._cursor.moment(self._at)[2]

    @property
    def seconds(self) -> float:
        """Guest time since power-on."""
        return self._cursor.moment(self._at)[1]

    @cached_property
    def registers(self) -> Mapping[str, int]:
        """Every register, by name."""
        return {name: int.from_bytes(data, "little") for name, data, _ in self._cursor.registers(self._at)}

    @property
    def arguments(self) -> list[int]:
        """A function's arguments, in order, at its first instruction."""
        return self._cursor.arguments(self._at)

    @property
    def process(self) -> Process | None:
        """The process that runs, in a Linux guest."""
        return Process(*self._running[1:]) if self._running else None

    @property
    def thread(self) -> int | None:
        """The ID of the thread that runs, in a Linux guest."""
        return self._running[0] if self._running else None

    @cached_property
    def _running(self) -> tuple[int, int, str] | None:
        return self._cursor.running(self._at)

    def read_memory(self, place: int | str, length: int | None = None, *, physical: bool = False) -> bytes:
        """The bytes of a variable, at `"PID:ADDRESS"`, or at a pointer of the running code.

        The address of a finding is `physical`.
        """
        return self._read(place, length, physical)[0]

    def read_var(self, name: str, *, signed: bool | None = None) -> Any:
        """A parameter, or a local or global variable: an `int` or a `float`, or the `bytes` of anything else.

        Without debug information, whatever has the size of a number is an unsigned one, unless `signed` is true.
        """
        data, kind = self._cursor.variable(self._at, name)
        if kind == "float":
            return struct.unpack(_FLOAT_FORMATS[len(data)], data)[0] if len(data) in _FLOAT_FORMATS else data
        if kind == "bytes" or (kind is None and len(data) not in _NUMBER_SIZES):
            return data
        return int.from_bytes(data, "little", signed=kind == "signed" if signed is None else signed)

    def address_of(self, name: str) -> int:
        """The address by which the running code knows a variable or a function."""
        return self._cursor.address_of(self._at, name)

    def read_retaddrs(self) -> list[int]:
        """Where each call that is under way will return to, innermost first."""
        return self._cursor.return_addresses(self._at)

    def backtrace(self) -> list[Frame]:
        """The call stack with names, innermost first."""
        frames: list[Frame] = json.loads(self._cursor.call_stack(self._at))
        return frames

    def tags(self, place: int | str, length: int | None = None, *, physical: bool = False) -> list[frozenset[str]]:
        """The taint labels of each byte that `read_memory` gives."""
        return self._labels(self._read(place, length, physical)[1])

    def register_tags(self, name: str) -> list[frozenset[str]]:
        """The taint labels of each byte of a register, lowest first."""
        by_name = {register: tags for register, _, tags in self._cursor.registers(self._at)}
        if name not in by_name:
            raise QueryError(f"no register is called {name!r}; the keys of `registers` are their names")
        return self._labels(by_name[name])

    def where_tainted(self) -> list[Finding]:
        """Every tainted range. Raises `Error` if nothing is ever tainted, as an empty list would then prove nothing."""
        findings: list[Finding] = json.loads(self._cursor.where_tainted(self._at))
        return findings

    def _read(self, place: int | str, length: int | None, physical: bool) -> tuple[bytes, bytes]:
        if isinstance(place, int) and not physical:
            data, tags = self._cursor.read_at(self._at, place, length)
        else:
            data, tags = self._cursor.read(self._at, str(place), length)
        if length is not None and len(data) < length:
            raise QueryError(f"only {len(data)} of the {length} bytes at {place} are in RAM at that moment")
        return data, tags

    def _labels(self, tags: bytes) -> list[frozenset[str]]:
        return [frozenset(names) for names in self._cursor.labels(self._at, tags)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(time={self.time}, pc={self.pc:#x})"


class Event(Snapshot):
    """The moment just before an instruction that a trace matched. Its own attributes need no replay."""

    def __init__(self, cursor: _native.Cursor, time: int, pc: int, target: int, access: Access | None) -> None:
        super().__init__(cursor, cursor.instruction(time))
        self.time = time
        self.pc = pc
        self.target = target
        """The address that runs next: where a call or a return goes."""
        self.access = access
        """The access that a watchpoint or `taint_writes` matched."""

    @property
    def after(self) -> Snapshot:
        """The moment just after the instruction."""
        return Snapshot(self._cursor, self._cursor.instruction(self.time + 1))
