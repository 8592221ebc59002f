#!/usr/bin/env python3
"""Measures what every recording of a program costs: its start beside QEMU's boot, and its size."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import guest
import measure
import x86

# It builds, encodes and sorts rows until so many seconds of the guest's time have passed.
BUSY_PYTHON = """
import json, sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    rows = [{'id': i, 'name': 'n%d' % (i * 7919 % 10007)} for i in range(20000)]
    sorted(json.loads(json.dumps(rows)), key=lambda row: row['name'])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", required=True, help="the binary to measure")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="of busy Python, in guest time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        initrd, recording = Path(folder, "initrd"), Path(folder, "run.rec")

        def record(*command: str) -> measure.Run:
            recording.unlink(missing_ok=True)
            return measure.run([args.sysemu, "record", "-o", recording, "--", *command])

        guest.write_initrd(initrd, "echo @done boot", {})
        boot = statistics.median(measure.run(x86.commands(None, initrd)["qemu"]).steps["boot"] for _ in range(args.runs))
        record("true")  # fills the boot cache
        runs = [record("true") for _ in range(args.runs)]
        seconds, size = statistics.median(run.seconds for run in runs), recording.stat().st_size / 1e6
        print(f"true: {seconds:.2f} s, {size:.1f} MB, peak {runs[0].peak_megabytes:.0f} MB")
        print(f"qemu boots in {boot:.2f} s, which is {boot / seconds:.1f} times as long")

        run = record("/usr/bin/python3", "-c", BUSY_PYTHON, str(args.seconds))
        size = recording.stat().st_size / 1e6
        print(f"{args.seconds} s of Python: {run.seconds:.1f} s, {size:.0f} MB, peak {run.peak_megabytes:.0f} MB")
        length = json.loads(measure.run([args.sysemu, "info", recording, "--json"]).output)["seconds"]
        moments = [f"t={length * (step + 0.5) / 20:.4f}s" for step in range(20)]
        times = [measure.run([args.sysemu, "query", recording, "--processes", at]).seconds for at in moments]
        print(f"  a query takes {statistics.median(times):.2f} s, and at most {max(times):.2f} s")


if __name__ == "__main__":
    main()
