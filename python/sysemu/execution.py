"""A recording, as a source of snapshots and traces."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from . import _native
from .errors import QueryError
from .lazy import Lazy
from .snapshot import Access, Event, Snapshot
from .trace import Trace


class Execution:
    """A recorded run. Times are instruction counts; in a network, those of one mote.

    Each trace can be narrowed to a `process`, by its ID or its name, or be of another `mote`. Making a trace replays
    nothing, and asking for the same one again gives the same object, with all that it has found.
    """

    def __init__(self, path: Path, cursor: _native.Cursor) -> None:
        self.path = path
        self._cursor = cursor
        self._motes: dict[int, Execution] = {}
        self._traces: dict[tuple[object, ...], Trace[Event]] = {}

    @property
    def start(self) -> int:
        """The time at which the recorded run began: after the cached boot of Linux, or after `--from`."""
        return self._cursor.start()

    @property
    def end(self) -> int:
        """The time at which the recording ends."""
        return self._cursor.end()

    @property
    def replayed_instructions(self) -> int:
        """How many instructions traces and snapshots have run again so far, `where_tainted` aside."""
        return self._cursor.replayed_instructions() + sum(mote.replayed_instructions for mote in self._motes.values())

    def info(self) -> dict[str, Any]:
        """What `sysemu info --json` prints."""
        return dict(json.loads(self._cursor.info()))

    def mote(self, mote: int) -> Execution:
        """The same recording, seen from the mote with this ID."""
        if mote not in self._motes:
            self._motes[mote] = Execution(self.path, self._cursor.of_mote(mote))
        return self._motes[mote]

    def get_at(self, time: int | str) -> Snapshot:
        """The machine at an instruction count, or at a time such as `"2.5s"`, `"end"` or `"MARK+2s"`."""
        return Snapshot(self._cursor, self._cursor.resolve(str(time)))

    def breakpoints(
        self, function: str | int, *, process: int | str | None = None, mote: int | None = None
    ) -> Trace[Event]:
        """Each entry into a function of the kernel or of any program, or each visit to a virtual address."""
        return self._trace("breakpoints", function, None, process, mote)

    def syscalls(
        self, name: str | None = None, *, process: int | str | None = None, mote: int | None = None
    ) -> Trace[Event]:
        """Each system call, or each with this name."""
        return self._trace("syscalls", name, None, process, mote)

    def watchpoints(
        self,
        place: int | str,
        rw: Literal["r", "read", "w", "write", "rw"] = "w",
        *,
        length: int | None = None,
        physical: bool = False,
        process: int | str | None = None,
        mote: int | None = None,
    ) -> Trace[Event]:
        """Each access to a global variable or an address, which is virtual unless it is said to be `physical`."""
        if physical and process is not None:
            raise QueryError("a physical address belongs to no process; filter the trace by its events' process")
        return self._trace(f"watch {rw}", str(place) if physical else place, length, process, mote)

    def all_calls(self, *, process: int | str | None = None, mote: int | None = None) -> Trace[Event]:
        """Each call instruction. Those of a process leave out the kernel's."""
        return self._trace("calls", None, None, process, mote)

    def all_returns(self, *, process: int | str | None = None, mote: int | None = None) -> Trace[Event]:
        """Each return instruction. Those of a process leave out the kernel's."""
        return self._trace("returns", None, None, process, mote)

    def taint_writes(
        self, label: str | None = None, *, process: int | str | None = None, mote: int | None = None
    ) -> Trace[Event]:
        """Each store of a byte with this taint label, or with any."""
        return self._trace("taint writes", label, None, process, mote)

    def _trace(
        self, kind: str, subject: int | str | None, length: int | None, process: int | str | None, mote: int | None
    ) -> Trace[Event]:
        if mote is not None:
            return self.mote(mote)._trace(kind, subject, length, process, None)
        key = (kind, subject, length, process)
        if key not in self._traces:
            search = _native.Search(self._cursor, *key)
            self._traces[key] = Trace(range(self.end), partial(_explore, self._cursor, search))
        return self._traces[key]


def _explore(cursor: _native.Cursor, search: _native.Search, times: range) -> tuple[range, Mapping[int, Lazy[Event]]]:
    start, last = sorted((times[0], times[-1]))
    covered, events = search.step(start, last + 1, times.step > 0)
    return times[:covered], {
        time: Lazy(partial(Event, cursor, time, pc, target, Access(*access) if access else None))
        for time, pc, target, access in events
    }


def open(
    path: str | os.PathLike[str],
    *,
    taint: str | Sequence[str] | None = None,
    policy: str | Sequence[str] | None = None,
    declassify: str | Sequence[str] = (),
    mote: int | None = None,
) -> Execution:
    """Opens a recording. The options are those of `sysemu query`, and default to those that it was made with."""
    functions = [declassify] if isinstance(declassify, str) else declassify
    return Execution(Path(path), _native.Cursor(path, _joined(taint), _joined(policy), functions, mote))


def _joined(words: str | Sequence[str] | None) -> str | None:
    return words if words is None or isinstance(words, str) else ",".join(words)
