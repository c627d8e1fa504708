"""A whole installation in one command."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from loose_ends.core import file_locks
from loose_ends.core.environment import unusable_data_dir
from loose_ends.core.errors import SetupError
from loose_ends.ops import parent_watch
from loose_ends.ops.listen_address import Address, claim
from loose_ends.ops.supervisor import Part, Supervisor
from reviewers.installation import first_sign_in


def serve(
    *,
    host: str = "127.0.0.1",
    port: int,
    workers: int = 1,
    extra_parts: Sequence[Part] = (),
    environment: Mapping[str, str] | None = None,
    prepare: Callable[[], None] | None = None,
    ready: Callable[[], None] | None = None,
) -> None:
    """Migrate, then run web, worker, scheduler and `extra_parts` until Ctrl-C or SIGTERM.

    `environment` is added to that of every part. `prepare` runs after migrating, before any part starts.
    `ready` runs once the web server accepts connections, in place of the usual greeting.
    """
    with suppress(KeyboardInterrupt), _sole_server() as held:
        address = claim(host, port)
        call_command("migrate", verbosity=0)
        if prepare:
            prepare()
        web = Part("web", [f"--host={address.ip}", f"--port={port}", f"--workers={workers}"])
        parts = [web, Part("worker"), Part("scheduler"), *extra_parts]
        with Supervisor(parts, environment or {}, settings.EMBEDDED_DATABASE, held) as supervisor:
            while not address.accepts_connections():
                supervisor.tend()
                time.sleep(0.05)
            if ready:
                ready()
            else:
                greet(address)
            disconnect()
            while True:
                supervisor.tend()
                time.sleep(0.2)


def greet(address: Address) -> None:
    lines = [f"Loose Ends is running at {settings.BASE_URL}"]
    if sign_in := first_sign_in():
        lines += ["Sign in with:", f"  Email:    {sign_in.email}", f"  Password: {sign_in.password}"]
    if address.needs_base_url:
        lines.append("To reach it from other machines, set LOOSE_ENDS_BASE_URL to the address they will use.")
    print("\n".join(lines), flush=True)


def migrate_unless_supervised() -> None:
    if not parent_watch.is_supervised():
        call_command("migrate", verbosity=0)


def disconnect() -> None:
    """Give up this process's database connections, before it forks or settles down to wait."""
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


@contextmanager
def _sole_server() -> Iterator[BinaryIO]:
    try:
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        sole = file_locks.try_lock(settings.DATA_DIR / "serve.lock", seconds=0.5)
    except OSError as error:
        raise unusable_data_dir(settings.DATA_DIR, error) from error
    running = SetupError(
        f"Loose Ends is already running on {settings.DATA_DIR}. Stop it, or set another LOOSE_ENDS_DATA_DIR."
    )
    if not sole:
        raise running
    with sole:
        # The parts of a `serve` that was killed may still be finishing, and holding the port.
        held = file_locks.try_lock(settings.DATA_DIR / "parts.lock", seconds=2 * parent_watch.GRACE_SECONDS)
        if not held:
            raise running
        with held:
            yield held
