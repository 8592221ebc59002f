#!/usr/bin/env python3
"""Times gdb's `reverse-stepi` far into a recording of Linux, under sysemu and under QEMU.

Needs gdb, qemu-system-x86, qemu-utils, lz4 and cpio. QEMU has the one snapshot that it takes as it starts to record.
Times are taken on the host, between two lines that gdb prints.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import guest
import measure
import x86

REPEATS = 100


def done(name: str) -> str:
    return f"echo {measure.MARKER}{name}\\n"


def gdb_arguments(commands: list[str]) -> list[str]:
    return ["-batch", "-nx", *(word for command in commands for word in ("-ex", command))]


def time_sysemu(sysemu: str, recording: str, title: str, count: int, approach: list[str]) -> float:
    """Opens the recording at `count`, runs `approach`, and steps back. Returns the seconds of the first step."""
    commands = [*approach, "monitor stats", done("ready"), "reverse-stepi", done("first"), "monitor stats"]
    commands += [done("between"), f"reverse-stepi {REPEATS}", done("repeated"), "monitor stats"]
    run = measure.run([sysemu, "debug", recording, f"t={count}", "--", *gdb_arguments(commands)])
    ready, first, repeated = (int(text.replace(",", "")) for text in re.findall(r"Replayed ([\d,]+)", run.output))
    print(
        f"sysemu, {title} ({run.steps['ready']:.2f} s): "
        f"first step {run.steps['first'] * 1000:.1f} ms, {first - ready:,} instructions replayed; "
        f"each of {REPEATS} more {run.steps['repeated'] * 1000 / REPEATS:.1f} ms, "
        f"{(repeated - first) // REPEATS:,} instructions"
    )
    return run.steps["first"]


def time_qemu(command: list[str], folder: Path, count: int) -> float:
    """Records, replays up to `count`, and steps back once. Returns the seconds of that step."""
    snapshots, socket = folder / "snapshots.qcow2", folder / "gdb"
    measure.run(["qemu-img", "create", "-f", "qcow2", snapshots, "1M"])

    def in_mode(mode: str) -> list[str]:
        log = f"shift=auto,rr={mode},rrfile={folder}/qemu.rr,rrsnapshot=start"
        return [*command, "-drive", f"file={snapshots},if=none,id=snapshots", "-icount", log]

    measure.run(in_mode("record"))
    replay = [*in_mode("replay"), "-S", "-gdb", f"unix:{socket},server=on,wait=off"]
    with subprocess.Popen(replay, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as qemu:
        try:
            while not socket.exists() and qemu.poll() is None:
                time.sleep(0.1)
            commands = ["set remotetimeout 600", f"target remote {socket}", f"monitor replay_break {count}", "continue"]
            commands += [done("ready"), "reverse-stepi", done("first"), "monitor info replay", "kill"]
            run = measure.run(["gdb", *gdb_arguments(commands)])
        finally:
            qemu.kill()
    if f"instruction count = {count - 1}" not in run.output:
        raise SystemExit(f"QEMU did not step back from instruction {count}:\n{run.output}")
    print(f"qemu: first step {run.steps['first']:.2f} s")
    return run.steps["first"]


def time_conditions(sysemu: str, folder: Path) -> None:
    """Runs through 100,000 calls in each direction, without a breakpoint and with one whose condition never holds."""
    program, recording = folder / "calls", folder / "calls.rec"
    source = "volatile int sum; void add(int n) { sum += n; } int main() { for (int n = 0; n < 100000; n++) add(n); }"
    program.with_suffix(".c").write_text(source)
    measure.run(["cc", "-g", program.with_suffix(".c"), "-o", program])
    measure.run([sysemu, "record", "-o", recording, "--", program])
    for title, breakpoints in {"no breakpoint": [], "100,000 false hits": ["break add if n < 0"]}.items():
        commands = [*breakpoints, done("ready"), "reverse-continue", done("back"), "continue", done("forth")]
        steps = measure.run([sysemu, "debug", recording, "--", *gdb_arguments(commands)]).steps
        print(f"sysemu, {title}: backwards {steps['back']:.2f} s, forwards {steps['forth']:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", required=True, help="the binary to measure")
    parser.add_argument("--instructions", type=int, default=1_600_000_000, help="how far into the run")
    parser.add_argument("--no-qemu", action="store_true")
    args = parser.parse_args()
    workloads = measure.read_workloads(Path(__file__).with_name("workloads.txt"))
    with tempfile.TemporaryDirectory() as folder:
        initrd = Path(folder) / "initrd"
        guest.write_initrd(initrd, "\n".join(workloads.values()), {"text": guest.sample_text()})
        commands = x86.commands(args.sysemu, initrd)
        measure.run(commands["sysemu"])
        ways = {"opened there": [], "run on to a breakpoint": ["tbreak do_exit", "continue"]}
        ours = [time_sysemu(args.sysemu, f"{initrd}.rec", title, args.instructions, way) for title, way in ways.items()]
        time_conditions(args.sysemu, Path(folder))
        if not args.no_qemu:
            theirs = time_qemu(commands["qemu"], Path(folder), args.instructions)
            print("sysemu's share of QEMU's time:", ", ".join(f"1/{theirs / seconds:.0f}" for seconds in ours))


if __name__ == "__main__":
    main()
