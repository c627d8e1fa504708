"""Pausing Python's garbage collector for work that builds very many objects and keeps them to its end."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Look for reference cycles only after the block. Each look inside it would walk all that it has built.

    The collector belongs to the process. Every block that ends turns it on again, even if another is
    running, so overlapping blocks cannot keep it off.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
