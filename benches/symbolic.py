#!/usr/bin/env python3
"""Times `sysemu explore --reach` beside angr, on the same binaries and to the same functions.

Each cell has the median wall time of the whole command, and its CPU time with its children and threads. Both tools search
on one thread. An answer counts only if the program prints the function's name for it on the host.
Run it with a Python that has angr.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "tests/programs/symbolic"

RUNS = 3

# The source, the size of its input, the function, and what that prints.
TARGETS = [
    ("checksum", 12, "unlock", "open"),
    ("gates", 8, "keyword", "keyword"),
    ("gates", 8, "table", "table"),
    ("gates", 8, "number", "number"),
    ("gates", 8, "piped", "piped"),
]

ANGR = """
import sys, angr, claripy
program, size, function, output = sys.argv[1:]
project = angr.Project(program, auto_load_libs=False)
data = claripy.BVS("input", 8 * int(size))
state = project.factory.full_init_state(stdin=angr.SimFileStream(name="stdin", content=data, has_end=True))
search = project.factory.simulation_manager(state)
search.explore(find=project.loader.find_symbol(function).rebased_addr)
open(output, "wb").write(search.found[0].solver.eval(data, cast_to=bytes))
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], program: Path, cases: Path, expected: str, limit: int) -> str:
    runs = []
    for _ in range(RUNS):
        for old in cases.glob("*"):
            old.unlink()
        started, before = time.monotonic(), cpu_seconds()
        subprocess.run(["timeout", str(limit), *command], capture_output=True, check=False)
        runs.append((time.monotonic() - started, cpu_seconds() - before))
    seconds, cpu = map(statistics.median, zip(*runs, strict=True))
    for case in cases.glob("reach*.input"):
        if subprocess.run([program], input=case.read_bytes(), capture_output=True, check=False).stdout.split() == [
            expected.encode()
        ]:
            return f"{seconds:.2f} s ({cpu:.2f})"
    return f"no answer in {seconds:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", default="target/release/sysemu")
    parser.add_argument("--limit", type=int, default=120, help="seconds on the wall clock for each command")
    options = parser.parse_args()
    print("| Program | Function | sysemu | angr |\n|---|---|---|---|")
    for name, size, function, expected in TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            program, ours, theirs = (Path(folder) / part for part in (name, "sysemu", "angr"))
            theirs.mkdir()
            subprocess.run(["gcc", "-O2", "-g", "-DLIBRARY", PROGRAMS / f"{name}.c", "-o", program], check=True)
            # The first run of a build boots the guest for the cache.
            subprocess.run([options.sysemu, "run", "--memory", "256M", "--", "true"], check=True)
            explore = [options.sysemu, "explore", "--jobs", "1", "--input", f"stdin:{size}", "--reach", function]
            commands = {
                ours: [*explore, "--cases", str(ours), "--", str(program)],
                theirs: [sys.executable, "-c", ANGR, str(program), str(size), function, str(theirs / "reach.input")],
            }
            cells = [measure(command, program, cases, expected, options.limit) for cases, command in commands.items()]
            print(f"| {name}.c | `{function}` | {cells[0]} | {cells[1]} |", flush=True)


if __name__ == "__main__":
    main()
