"""Finds a smashed stack backwards from the end, with a shadow stack: `python smashed_stack.py FILE PROCESS`."""

import sys

import sysemu
from sysemu import Event, Lazy


def is_corrupted(ret: Event, shadow: Lazy[list[int] | None]) -> Event | None:
    """A return is corrupted if the stack no longer holds the return addresses of the call or return before it."""
    expected = shadow.force()
    return ret if expected and ret.read_retaddrs() != expected else None


def find_smashing_write(execution: sysemu.Execution, process: str) -> Event | None:
    """The write that last changed a return address."""
    calls, returns = execution.all_calls(process=process), execution.all_returns(process=process)
    shadow_stacks = calls.merge(None, returns).map(lambda event: event.after.read_retaddrs())
    corrupted = returns.trailing_merge(is_corrupted, shadow_stacks).filter(lambda ret: ret is not None)
    last = corrupted.get_before(execution.end)
    if last is None:
        return None

    # The overrun is among the writes since the stack was last whole, and is the one that changes its return addresses.
    ret, whole = returns.get_at(last.time), shadow_stacks.get_before(last.time)
    assert ret and whole
    above = execution.watchpoints(ret.value.registers["rsp"], "w", length=256, process=process)
    smashing = above.slice(whole.time + 1, last.time).filter(lambda write: write.after.read_retaddrs() != whole.value)
    first = smashing.get_after(whole.time)
    return first.value if first else None


if __name__ == "__main__":
    write = find_smashing_write(sysemu.open(sys.argv[1]), sys.argv[2])
    for frame in write.backtrace() if write else []:
        print(frame["function"], f"at {frame['file']}:{frame['line']}" if frame["file"] else f"in {frame['module']}")
