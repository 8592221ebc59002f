#!/usr/bin/env python3
"""Checks that the cost of a network grows no faster than the network.

It asks `--where-tainted` and `--lifetime` of 16 and of 64 motes, and gives a sensor file of 1 MB to 10 and to 160.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import run

SENSOR_FILE_BYTES = 1 << 20


def median_run(command: Sequence[str | Path], runs: int) -> tuple[float, float]:
    """Its seconds of CPU, and its peak megabytes."""
    results = [run(command) for _ in range(runs)]
    return statistics.median(each.cpu_seconds for each in results), results[0].peak_megabytes


def queries(sysemu: str, recording: Path, runs: int) -> None:
    for motes in (16, 64):
        network = ["--firmware", "example:broadcast", "--motes", str(motes), "--for", "2s", "--taint", "adc"]
        record: list[str | Path] = [sysemu, "record", *network, "-o", recording, "--force"]
        recorded, _ = median_run(record, runs)
        print(f"{motes:3} motes, record          {recorded:6.2f} s of CPU, {recording.stat().st_size / 1e6:.2f} MB on disk")
        for question in ("--where-tainted", "--lifetime"):
            seconds, megabytes = median_run([sysemu, "query", recording, question], runs)
            print(f"{motes:3} motes, {question:15} {seconds:6.2f} s of CPU, {megabytes:4.0f} MB:", end=" ")
            print(f"{seconds / recorded:.1f}x the recording")


def sensors(sysemu: str, recording: Path, runs: int) -> None:
    readings, values = recording.with_name("light.csv"), random.Random(1)
    with readings.open("w") as file:
        file.write("time (us),light\n")
        time = 0
        while file.tell() < SENSOR_FILE_BYTES:
            file.write(f"{time},{values.randrange(1024)}\n")
            time += 1000
    for motes in (10, 160):
        network = ["--firmware", "example:sense", "--motes", str(motes), "--sensor", f"light={readings}", "--for", "10s"]
        seconds, megabytes = median_run([sysemu, "record", *network, "-o", recording, "--force"], runs)
        print(f"{motes:3} motes, a sensor file   {seconds:6.2f} s of CPU, {megabytes:4.0f} MB,", end=" ")
        print(f"{recording.stat().st_size / 1e6:.2f} MB on disk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", required=True, help="the binary to measure")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in (queries, sensors):
            benchmark(args.sysemu, Path(folder, "motes.rec"), args.runs)


if __name__ == "__main__":
    main()
