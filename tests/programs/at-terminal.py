"""Plays a person at the interactive shell that its arguments start."""

import os
import pty
import select
import sys
import termios

PATIENCE_SECONDS = 300


def expect(terminal: int, text: str) -> None:
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], PATIENCE_SECONDS)[0], f"no {text!r} in {seen!r}"
        seen += os.read(terminal, 1)


def main() -> None:
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (30, 90))
        os.execvp(sys.argv[1], sys.argv[1:])
    for keys, answer in [("", "# "), ("stty sizx\x7fe\r", "30 90"), ("sh -c 'echo $((6 * 7)); cat'\r", "42")]:
        os.write(terminal, keys.encode())
        expect(terminal, answer)
    termios.tcsetwinsize(terminal, (40, 100))
    for keys, answer in [("\x03", "# "), ("echo status $?\r", "status 130"), ("stty size; exit 5\r", "40 100")]:
        os.write(terminal, keys.encode())
        expect(terminal, answer)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 5


if __name__ == "__main__":
    main()
