"""Recording and auditing. Both run the command in a process of its own, so every option of it is a keyword here."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import execution
from ._native import Error
from .reports import Finding

Word = str | int | os.PathLike[str]
Option = Word | bool | Sequence[Word] | None
"""`True` is a switch, a list repeats the option, and `False` and `None` leave it out."""

_ERROR_STATUS = 2
# Unlike `-m sysemu`, this does not let a `random.py` in the working folder stand in for Python's own.
_LAUNCHER = f"""
import sys
sys.path = [*filter(None, sys.path), {str(Path(__file__).parents[1])!r}]
from sysemu.__main__ import main
sys.exit(main())
"""


@dataclass(frozen=True)
class Audit:
    """What a program left of a secret."""

    verdict: str
    """`"clean"`, `"leak"` or `"inconclusive"`."""
    findings: list[Finding]
    report: dict[str, Any]
    """All that `sysemu audit --json` prints."""


def record(path: str | os.PathLike[str], *, steps: str | None = None, **options: Option) -> execution.Execution:
    """Runs `sysemu record`, and opens the recording. `steps` is the text of a script."""
    _run("record", {"output": path, **options}, {"script": steps}, [])
    return execution.open(path)


def audit(
    program: Word, *arguments: Word, secret: str | bytes | None = None, steps: str | None = None, **options: Option
) -> Audit:
    """Runs `sysemu audit`. `steps` is the text of a script. The secret is passed in a file, not on a command line."""
    report = _run("audit", options, {"secret_file": secret, "script": steps}, ["--", program, *arguments])
    return Audit(report["verdict"], report["findings"], report)


def _flags(options: Mapping[str, Option]) -> Iterator[str]:
    for name, option in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if option is True:
            yield flag
        elif isinstance(option, Sequence) and not isinstance(option, str):
            words = [_text(word) for word in option]
            # The command takes one policy, with commas between its rules.
            yield from (f"{flag}={word}" for word in ([",".join(words)] if words and name == "policy" else words))
        elif option is not None and option is not False:
            yield f"{flag}={_text(option)}"


def _text(word: Word) -> str:
    return str(word) if isinstance(word, int) else os.fspath(word)


def _run(
    command: str, options: Mapping[str, Option], files: Mapping[str, str | bytes | None], rest: Sequence[Word]
) -> dict[str, Any]:
    """Runs a command, with each of `files` written out as the value of its option. Returns its report."""
    with tempfile.TemporaryDirectory() as folder:
        written = {name: Path(folder, name) for name, content in files.items() if content is not None}
        for name, path in written.items():
            content = files[name] or b""
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        words = [command, "--json", *_flags(options), *_flags(written), *map(_text, rest)]
        line = [sys.executable, "-c", _LAUNCHER, *words]
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode == _ERROR_STATUS or not done.stdout:
        # The guest's console comes first, on the same stream.
        message = done.stderr.decode(errors="replace").rpartition("error: ")[2].strip()
        raise Error(message or f"sysemu {command} ended with status {done.returncode}")
    return dict(json.loads(done.stdout))
