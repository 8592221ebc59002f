"""What goes wrong. Each message is the one that the command would print."""

from __future__ import annotations


class Error(Exception):
    """A recording, a question or a command failed."""


class UsageError(Error):
    """An option is unknown, has a malformed value, or does not go with another."""


class FileError(Error):
    """A file cannot be read or written."""


class OutputError(Error):
    """An output would replace an input, or a file for which `force=True` is needed."""


class GuestError(Error):
    """A kernel or a firmware is unusable, or the Linux guest cannot be had."""


class RecordingError(Error):
    """A recording is damaged, is no recording, or is from a newer release."""


class QueryError(Error):
    """A question names a moment, a place or a function that the recording lacks."""


class ScriptError(Error):
    """A step of a script is miswritten, or failed."""

    line: int

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line
