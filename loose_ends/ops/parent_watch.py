"""Ends a process when the one that started it is gone, even if that one was killed outright."""

import os
import signal
import threading
import time
from multiprocessing.connection import wait

# The descriptor of a pipe that only the supervisor can write to. It reads as closed once that has died.
VARIABLE = "_LOOSE_ENDS_LIFELINE"

# Time for a part to finish the work in hand; a callback takes at most ten seconds.
GRACE_SECONDS = 20


def is_supervised() -> bool:
    return VARIABLE in os.environ


def follow_supervisor() -> None:
    follow(int(os.environ[VARIABLE]))


def follow(descriptor: int) -> None:
    def watch() -> None:
        wait([descriptor])
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="lifeline", daemon=True).start()
