"""Setting up Django and the garbage collector in a new process."""

import gc
import os

import django

from loose_ends.core import logs


def set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "loose_ends.config.settings"
    # At Python's default of 700, garbage collection takes a fifth of the start-up time.
    gc.set_threshold(20_000)
    django.setup()
    logs.log_uncaught_exceptions()


def freeze_loaded_objects() -> None:
    """Exempt everything loaded so far from garbage collection, and collect the rest often.

    Python puts a full collection off until the heap has grown by a quarter, so closed connections and
    finished work would pile up for hours.
    """
    gc.freeze()
    gc.collect()
    gc.set_threshold(5000, 2, 2)
