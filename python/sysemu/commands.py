"""Recording and auditing. The library reads the keywords as it reads the command's options, so each option is one."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native, execution
from .reports import Finding

Word = str | bytes | int | os.PathLike[str]
Option = Word | bool | Sequence[Word] | Mapping[str, Word] | None
"""`True` is a switch, a list repeats the option, a dictionary repeats `NAME=VALUE`, and `False` and `None` omit it."""
Secret = str | bytes


@dataclass(frozen=True, repr=False)
class Audit:
    """What a program left of a secret."""

    verdict: str
    """`"clean"`, `"leak"` or `"inconclusive"`."""
    findings: list[Finding]
    report: dict[str, Any]
    """All that `sysemu audit --json` prints."""
    text: str = field(default="", compare=False)
    """What `sysemu audit` prints."""

    def assert_clean(self) -> None:
        """Raises an `AssertionError` that holds the report, unless the verdict is clean."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if self.verdict != "clean":
            raise AssertionError(f"the audit's verdict is {self.verdict}\n\n{self.text}")

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Audit: {self.verdict}, {sum(bool(finding.get('counted')) for finding in self.findings)} counted>"


def record(path: str | os.PathLike[str], *, steps: str | None = None, **options: Option) -> execution.Execution:
    """Does what `sysemu record` does, and opens the recording. `steps` is the text of a script."""
    _native.record([*_flags({"output": path, **options})], steps)
    return execution.open(path)


def audit(
    program: Word,
    *arguments: Word,
    secret: Secret | Sequence[Secret] | None = None,
    steps: str | None = None,
    **options: Option,
) -> Audit:
    """Does what `sysemu audit` does. `steps` is the text of a script. The secret appears on no command line."""
    __tracebackhide__ = True  # pytest prints the arguments of each frame that it shows.
    secrets = [secret] if isinstance(secret, Secret) else secret or []
    if not any(way.startswith(b"file:") for way in _values(options.get("via"))):
        secrets = [_without_line_end(_bytes(one)) for one in secrets]
    words = [*_flags({"secret": secrets, **options}), b"--", *map(_bytes, [program, *arguments])]
    document, text = _native.audit(words, steps)
    report = json.loads(document)
    return Audit(report["verdict"], report["findings"], report, text)


def _flags(options: Mapping[str, Option]) -> Iterator[bytes]:
    for name, option in options.items():
        flag = b"--" + name.rstrip("_").replace("_", "-").encode()
        values = _values(option)
        if option is True:
            yield flag
        elif name == "policy" and values:
            # The command takes one policy, with commas between its rules.
            yield flag + b"=" + b",".join(values)
        else:
            yield from (flag + b"=" + value for value in values)


def _values(option: Option) -> list[bytes]:
    if option is None or isinstance(option, bool):
        return []
    if isinstance(option, Mapping):
        return [_bytes(name) + b"=" + _bytes(value) for name, value in option.items()]
    if isinstance(option, Sequence) and not isinstance(option, str | bytes):
        return [_bytes(word) for word in option]
    return [_bytes(option)]


def _bytes(word: Word) -> bytes:
    return os.fsencode(str(word) if isinstance(word, int) else word)


def _without_line_end(secret: bytes) -> bytes:
    """Text that was read from a file ends in a line end, which is no part of the secret. A binary key stays exact."""
    try:
        text = secret.decode()
    except UnicodeDecodeError:
        return secret
    return text[:-1].removesuffix("\r").encode() if text.endswith("\n") else secret
