"""Heartbeats, which each process writes straight to the database so that they survive a broker outage."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Self

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone
from django.utils.crypto import salted_hmac

from escalations.models import Heartbeat
from escalations.monitoring import counters
from escalations.monitoring.failing_work import failing_steps
from escalations.monitoring.processes import ProcessKind

logger = logging.getLogger(__name__)

BEAT_SECONDS = 5
_FORGET_AFTER = timedelta(minutes=2)
_SHARED = ("SECRET_KEY", "BASE_URL", "BROKER_URL", "CALLBACK_ALLOW", "RESULT_TIMEOUT", "REDACT_FIELDS")
KEY_VARIABLE, _OTHER_KEYS = "LOOSE_ENDS_SECRET_KEY", "other keys"


@dataclass
class _Sweeps:
    """When this process last began and finished a sweep, by its monotonic clock."""

    begun: float | None = None
    finished: float | None = None
    seconds: float | None = None


_sweeps = _Sweeps()


@contextmanager
def timed_sweep() -> Iterator[None]:
    _sweeps.begun = begun = time.monotonic()
    yield
    _sweeps.finished = finished = time.monotonic()
    _sweeps.seconds = finished - begun


def note_skipped_sweep() -> None:
    """Count a sweep as begun, so that earlier ones that never finish are not taken for a lost broker."""
    _sweeps.begun = time.monotonic()


def variable_digests() -> dict[str, str]:
    """Return a digest of each setting that all processes must share, so that `doctor` can compare them.

    The digests are keyed with the secret key, so they do not help anyone to guess the broker's password.
    """
    macs = {name: salted_hmac(name, str(getattr(settings, name)), algorithm="sha256") for name in _SHARED}
    return {f"LOOSE_ENDS_{name}": mac.hexdigest()[:12] for name, mac in macs.items()}


def key_digest(secret_key: str) -> str:
    """Return what `variable_digests` gives for the secret key, in a process that has this one."""
    return salted_hmac("SECRET_KEY", secret_key, secret_key, algorithm="sha256").hexdigest()[:12]


def keys_held_by(process: Heartbeat) -> set[str]:
    """Return the digests of the secret keys with which a process can open sealed values."""
    return {process.variables[KEY_VARIABLE], *process.variables.get(_OTHER_KEYS, "").split()}


def database_time() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement_timestamp()")
        now: datetime = cursor.fetchone()[0]
    return now


class HeartbeatThread:
    """Writes this process's heartbeat every few seconds, in a background thread."""

    def __init__(self, part: ProcessKind) -> None:
        self._started = time.monotonic()
        other_keys = " ".join(map(key_digest, settings.SECRET_KEY_FALLBACKS))
        self._row = Heartbeat(
            id=uuid.uuid4(),
            part=part,
            host=socket.gethostname(),
            pid=os.getpid(),
            version=version("loose-ends"),
            variables=variable_digests() | {_OTHER_KEYS: other_keys},
        )
        self._is_saved = False
        self._failing = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Write a last heartbeat, but wait only briefly, so that a hung database cannot block the exit."""
        self._stopping.set()
        self._thread.join(3)

    def beat(self, *, stopped: bool = False) -> None:
        asked = timezone.now()
        now, here, ticks = database_time(), timezone.now(), time.monotonic()
        row = self._row
        row.at, row.stopped = now, stopped
        # Any database time between our two readings means no offset: a slow query is not clock skew.
        row.clock_ahead = min(max(now, asked), here) - now
        row.started_at = now - timedelta(seconds=ticks - self._started)
        if _sweeps.begun:
            row.sweep_begun_at = now - timedelta(seconds=ticks - _sweeps.begun)
        if _sweeps.finished:
            row.swept_at = now - timedelta(seconds=ticks - _sweeps.finished)
        row.sweep_seconds, row.failing_steps = _sweeps.seconds, failing_steps()
        if not self._is_saved:
            # Pages read the whole table, so a process that keeps restarting must not fill it.
            Heartbeat.objects.filter(part=row.part, at__lt=now - _FORGET_AFTER).delete()
        row.save()
        self._is_saved = True
        counters.save()

    def _run(self) -> None:
        connection.allows_wrong_clock = True  # type: ignore[attr-defined]
        self._beat_or_warn(stopped=False)
        while not self._stopping.wait(BEAT_SECONDS):
            self._beat_or_warn(stopped=False)
        self._beat_or_warn(stopped=True)

    def _beat_or_warn(self, *, stopped: bool) -> None:
        try:
            self.beat(stopped=stopped)
        except Error as error:
            if not self._failing:
                logger.warning("Could not record a heartbeat: %s", str(error).partition("\n")[0])
            self._failing = True
        else:
            self._failing = False
        finally:
            connection.close()
