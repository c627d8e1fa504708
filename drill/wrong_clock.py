"""python -m drill.wrong_clock FILE MODULE ...: runs a module with a wall clock that is off by FILE's seconds.

The file is read five times a second, so the clock can jump while the process works.
"""

import os
import runpy
import sys
import threading
import time
from pathlib import Path


def _follow(file: Path) -> None:
    # It would import pytest for its fixture, which takes longer than all the rest of an agent's start.
    sys.modules["pytest"] = None  # type: ignore[assignment]
    import time_machine  # noqa: PLC0415

    clock, offset = time_machine.travel(time.time()).start(), 0.0

    def read() -> None:
        nonlocal offset
        wanted = float(file.read_text())
        clock.shift(wanted - offset)
        offset = wanted

    def keep_reading() -> None:
        while True:
            time.sleep(0.2)
            read()

    def start() -> None:
        threading.Thread(target=keep_reading, daemon=True).start()

    time.time()  # The clock ticks from its first reading.
    read()
    start()
    os.register_at_fork(after_in_child=start)


if __name__ == "__main__":
    _follow(Path(sys.argv.pop(1)))
    module = sys.argv.pop(1)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
