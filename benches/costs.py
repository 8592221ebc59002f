#!/usr/bin/env python3
"""Measures what recording and taint cost, and how both scale, on the ready Linux guest."""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import guest
import measure

# In the ready guest, /bin is the host's.
WORKLOADS = {
    name: line.replace("/bin/", "/busybox/")
    for name, line in measure.read_workloads(Path(__file__).with_name("workloads.txt")).items()
}
DATA_WORKLOADS = {name: WORKLOADS[name] for name in ("sha256", "gzip", "sort")}
TYPE_SECRET = ["taint off", 'send "read -s secret\\n"', "sleep 50ms"]
TYPE_SECRET += ["taint on", 'send "correct horse\\n"', "taint off"]
# The shell that holds the secret then waits for another, so that no workload inherits its heap.
NEW_SHELL = ['send "/busybox/busybox sh\\n"', "sleep 200ms"]
# Queries are spread evenly over each recording, its boot included.
MOMENTS = 100


class Bench:
    def __init__(self, sysemu: str, folder: Path, runs: int) -> None:
        self.sysemu, self.folder, self.runs = sysemu, folder, runs
        self.text, self.recording = folder / "text", folder / "bench.rec"
        self.text.write_text(guest.sample_text())
        self.opening = TYPE_SECRET + NEW_SHELL

    def shell(self, command: str, workloads: dict[str, str], *options: str, taint: str = "") -> measure.Run:
        """Runs or records `workloads` in the guest's shell. Unless their data is the secret, one is typed first."""
        steps = [] if workloads is DATA_WORKLOADS else list(self.opening)
        for name, line in {"ready": f"PATH=/busybox; cd /tmp; cp {self.text} .", **workloads}.items():
            # The quotes keep the echo of the command from looking like its end.
            steps += ["send " + json.dumps(f"{line}; echo @do''ne {name}\n"), f'wait "@done {name}" 3600s']
        # The script would otherwise end in the middle of that last line now and then.
        steps.append("sleep 10ms")
        script = self.folder / "script"
        script.write_text("\n".join(steps))
        arguments = [command, "--cpu", "x86-64", "--console", "serial", "--script", str(script), *options]
        arguments += ["--include", str(self.text), *(["--taint", taint] if taint else [])]
        arguments += ["-o", str(self.recording), "--force"] if command == "record" else []
        return measure.run([self.sysemu, *arguments])

    def compare(self, title: str, workloads: dict[str, str], *ways: tuple[str, str]) -> None:
        """Prints how much longer each workload takes the second way, each a command and a taint source."""
        rounds = [[self.shell(command, workloads, taint=taint) for command, taint in ways] for _ in range(self.runs)]
        ratios = {
            name: statistics.median(other.steps[name] / base.steps[name] for base, other in rounds)
            for name in workloads
        }
        each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        peak = max(other.peak_megabytes for _, other in rounds)
        print(f"{title}: {statistics.geometric_mean(ratios.values()):.2f}x ({each}); peak {peak:.0f} MB")

    def recording_cost(self) -> None:
        self.compare("record over run", WORKLOADS, ("run", ""), ("record", ""))

    def idle_taint(self) -> None:
        self.compare("taint, secret untouched", WORKLOADS, ("record", ""), ("record", "serial"))

    def inherited_taint(self) -> None:
        """Each workload is forked from the shell that holds the secret, and uses the page that it lies in."""
        usual, self.opening = self.opening, TYPE_SECRET
        self.compare("taint, secret's page in use", WORKLOADS, ("record", ""), ("record", "serial"))
        self.opening = usual

    def full_taint(self) -> None:
        self.compare("taint, all data", DATA_WORKLOADS, ("record", ""), ("record", f"file:{self.text}"))

    def scaling(self) -> None:
        """The long run keeps the host busy for about a minute."""
        once = self.shell("run", WORKLOADS).seconds
        self.describe("short", self.repeated(max(1, round(6 / once))))
        self.describe("ten times the RAM", self.repeated(max(1, round(6 / once))), "--memory", "2560M")
        self.describe("ten times as long", self.repeated(10 * max(1, round(6 / once))))
        for command in (["replay"], ["replay", "--verify"], ["query", "--lifetime"]):
            run = measure.run([self.sysemu, *command, self.recording])
            print(f"  {' '.join(command)}: {run.seconds:.1f} s on {run.cpu_seconds / run.seconds:.1f} cores")
        for seconds in (1, 600):
            self.describe(f"idle for {seconds} s", {"idle": f"sleep {seconds}"})

    def repeated(self, times: int) -> dict[str, str]:
        return {f"{name}{index}": line for index in range(times) for name, line in WORKLOADS.items()}

    def describe(self, title: str, workloads: dict[str, str], *options: str) -> None:
        run = self.shell("record", workloads, *options, taint="serial")
        length = json.loads(measure.run([self.sysemu, "info", self.recording, "--json"]).output)["seconds"]
        moments = [f"t={length * (step + 0.5) / MOMENTS:.4f}s" for step in range(MOMENTS)]
        megabytes = self.recording.stat().st_size / 2**20
        print(f"{title}: {run.seconds:.1f} s, peak {run.peak_megabytes:.0f} MB, file {megabytes:.1f} MB")
        for query in (["--where-tainted"], ["--where-tainted", "--no-writers"]):
            times = [measure.run([self.sysemu, "query", self.recording, *query, t]).seconds for t in moments]
            print(f"  query {' '.join(query)}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


MEASURES: dict[str, Callable[[Bench], None]] = {
    "recording": Bench.recording_cost,
    "idle-taint": Bench.idle_taint,
    "inherited-taint": Bench.inherited_taint,
    "full-taint": Bench.full_taint,
    "scaling": Bench.scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sysemu", required=True, help="the binary to measure")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=MEASURES, action="append")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.sysemu, Path(folder), args.runs)
        bench.shell("run", {})  # fills the boot cache
        for name in args.only or MEASURES:
            MEASURES[name](bench)


if __name__ == "__main__":
    main()
