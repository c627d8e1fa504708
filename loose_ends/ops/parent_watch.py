"""Stopping a process when its parent exits, even if the parent was killed with SIGKILL."""

import os
import signal
import threading
import time
from multiprocessing.connection import wait

# Holds the read end of a pipe whose only writer is the supervisor, so it closes when the supervisor dies.
VARIABLE = "_LOOSE_ENDS_SUPERVISOR_PIPE"

# How long a stopping process has to finish its current work. A callback takes at most ten seconds.
GRACE_SECONDS = 20


def is_supervised() -> bool:
    return VARIABLE in os.environ


def exit_with_supervisor() -> None:
    exit_when_closed(int(os.environ[VARIABLE]))


def exit_when_closed(descriptor: int) -> None:
    """Start a thread that stops this process when the other end of a pipe is closed."""

    def watch() -> None:
        wait([descriptor])
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
