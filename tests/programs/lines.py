"""Keeps a secret twice, in a second thread and in a function whose name is not ASCII."""

import os
import threading

kept: list[object] = []


def lösen(secret: bytes) -> None:
    for _ in range(2):
        pass

    kept.append(
        b"<" + secret,
    )


def work() -> None:
    secret = os.read(0, 64)
    lösen(secret)
    kept.append(secret)


thread = threading.Thread(target=work)
thread.start()
thread.join()
os._exit(0)
