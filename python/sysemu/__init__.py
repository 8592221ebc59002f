"""Scripted audits and time-travel debugging of whole systems."""

from ._native import VERSION as __version__
from .commands import Audit, audit, record
from .edithamt import EditHAMT
from .errors import Error, FileError, GuestError, OutputError, QueryError, RecordingError, ScriptError, UsageError
from .execution import Execution, open
from .lazy import Lazy
from .reports import Finding, Frame, Owner
from .snapshot import Access, Event, Process, Snapshot
from .trace import Item, Trace

__all__ = [
    "Access",
    "Audit",
    "EditHAMT",
    "Error",
    "Event",
    "Execution",
    "FileError",
    "Finding",
    "Frame",
    "GuestError",
    "Item",
    "Lazy",
    "OutputError",
    "Owner",
    "Process",
    "QueryError",
    "RecordingError",
    "ScriptError",
    "Snapshot",
    "Trace",
    "UsageError",
    "__version__",
    "audit",
    "open",
    "record",
]
