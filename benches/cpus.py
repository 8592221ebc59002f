#!/usr/bin/env python3
"""Times work on one guest CPU and on two, under `sysemu record` and under multi-threaded QEMU.

Needs two host cores, and what x86.py needs. Every run must print the same result, and each recording must verify.
"""

import argparse
import re
import statistics
import struct
import subprocess
import tempfile
from pathlib import Path

import guest
import measure

HERE = Path(__file__).parent
COMMAND_LINE = guest.COMMAND_LINE.replace("acpi=off noapic nolapic ", "")
PREAMBLE_BYTES = 16
FRAME_HEADER_BYTES = 13


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def commands(sysemu: str, initrd: Path, cpus: int) -> dict[str, list[str]]:
    kernel = guest.kernel_and_busybox()[0]
    qemu = (
        f"qemu-system-x86_64 -accel tcg,thread=multi -smp {cpus} -m 512 -nodefaults -nic none -display none "
        f"-no-reboot -serial stdio -cpu qemu64 -M pc -kernel {kernel} -initrd {initrd} -append"
    )
    ours = (
        f"{sysemu} record --cpus {cpus} --cpu x86-64 --memory 512M --kernel {kernel} --initrd {initrd} "
        f"-o {initrd}.rec --force --append"
    )
    return {f"qemu {cpus}": [*qemu.split(), COMMAND_LINE], f"sysemu {cpus}": [*ours.split(), COMMAND_LINE]}


def log_bytes(recording: Path) -> int:
    """The size of the frames of its input log, which here holds nothing but the order of the CPUs."""
    data, at, total = recording.read_bytes(), PREAMBLE_BYTES, 0
    while at < len(data):
        kind, length = struct.unpack_from("<cI", data, at)
        total += FRAME_HEADER_BYTES + length if kind in b"LZ" else 0
        at += FRAME_HEADER_BYTES + length
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", required=True)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    compiler = Path(output_of("cc", "-print-prog-name=cc1").strip())
    libraries = [Path(name) for name in re.findall(r"(/\S+) \(", output_of("ldd", compiler))]
    source = output_of("cc", "-E", HERE / "kinds.c")
    with tempfile.TemporaryDirectory() as folder:
        initrd, threads = Path(folder, "initrd"), Path(folder, "threads")
        subprocess.run(["cc", "-O2", "-static", "-pthread", HERE / "threads.c", "-o", threads], check=True)
        workloads = {
            "apart": f"{threads} apart",
            "build": f"seq 6 | xargs -P2 -I@ {compiler} -quiet -O2 /source.i -o /tmp/@.s; cat /tmp/*.s | md5sum",
            "together": f"{threads} together",
        }
        runners = commands(args.sysemu, initrd, 1) | commands(args.sysemu, initrd, 2)
        print(f"{'seconds':10}" + "".join(f"{name:>10}" for name in runners) + f"{'log, kB':>10}")
        for name, command in workloads.items():
            script = f'echo @done boot\necho "@result $({command})"; echo @done work'
            guest.write_initrd(initrd, script, {"source.i": source}, [threads, compiler, *libraries])
            # The runners take turns, so that a slow minute of the host slows all alike.
            rounds = [[measure.run(["timeout", "900", *it], None) for it in runners.values()] for _ in range(args.runs)]
            results = {tuple(re.findall("@result .+", run.output)) for runs in rounds for run in runs}
            seconds = [statistics.median(run.steps["work"] for run in runs) for runs in zip(*rounds, strict=True)]
            if len(results) != 1 or results == {()}:
                raise SystemExit(f"{name}: the results are empty or differ: {results}")
            measure.run([args.sysemu, "replay", f"{initrd}.rec", "--verify"])
            log = log_bytes(Path(f"{initrd}.rec")) / 1000
            print(f"{name:10}" + "".join(f"{took:10.2f}" for took in seconds) + f"{log:10.1f}", flush=True)


if __name__ == "__main__":
    main()
