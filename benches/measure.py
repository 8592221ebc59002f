"""Runs a command, and measures it from the host."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MARKER = "@done "


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str
    # For each line `@done NAME` that it printed, the seconds since the one before.
    steps: dict[str, float]


def run(command: Sequence[str | Path], exit_status: int | None = 0) -> Run:
    """Ends the benchmark if `command` exits with another status, unless that is `None`."""
    lines: list[str] = []
    steps: dict[str, float] = {}
    started = last = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout
        for raw in child.stdout:
            line, now = raw.decode(errors="replace").strip(), time.monotonic()
            lines.append(line)
            if MARKER in line:
                steps[line.split()[-1]], last = now - last, now
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    output = "\n".join(lines)
    if exit_status not in (None, child.returncode):
        raise SystemExit(f"`{' '.join(map(str, command))}` exited with {child.returncode}:\n{output[-2000:]}")
    return Run(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output, steps)


def read_workloads(path: Path) -> dict[str, str]:
    """A shell command for each name."""
    return dict(line.split(None, 1) for line in path.read_text().splitlines())
