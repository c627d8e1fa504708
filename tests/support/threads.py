"""Makes calls race each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def at_once(count, call):
    """Return the results of `call(0)`, `call(1)` and so on, released together in threads of their own."""
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        try:
            return call(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
