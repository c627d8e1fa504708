"""Running the web server, worker and scheduler together, as `loose-ends serve` does."""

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
from loose_ends.ops import listen_address, parent_watch
from loose_ends.ops.listen_address import Address
from loose_ends.ops.secret_key.guards import require_others_to_hold_key, require_right_key
from loose_ends.ops.supervisor import Child, Supervisor
from reviewers.installation import first_sign_in


def serve(
    *,
    host: str = "127.0.0.1",
    port: int,
    workers: int = 1,
    extra_children: Sequence[Child] = (),
    environment: Mapping[str, str] | None = None,
    prepare: Callable[[], None] | None = None,
    ready: Callable[[], None] | None = None,
) -> None:
    """Migrate, then run web, worker, scheduler and `extra_children` until Ctrl-C or SIGTERM.

    `environment` is added to that of every child. `prepare` runs after migrating, before any child starts.
    `ready` runs once the web server accepts connections, instead of printing the usual banner.
    """
    with suppress(KeyboardInterrupt), _lock_data_dir() as children_lock:
        address = listen_address.prepare(host, port)
        prepare_database()
        if prepare:
            prepare()
        web = Child("web", [f"--host={address.ip}", f"--port={port}", f"--workers={workers}"])
        children = [web, Child("worker"), Child("scheduler"), *extra_children]
        with Supervisor(children, environment or {}, settings.EMBEDDED_DATABASE, children_lock) as supervisor:
            while not address.accepts_connections():
                supervisor.restart_stopped()
                time.sleep(0.05)
            if ready:
                ready()
            else:
                print_banner(address)
            disconnect()
            while True:
                supervisor.restart_stopped()
                time.sleep(0.2)


def print_banner(address: Address) -> None:
    lines = [f"Loose Ends is running at {settings.BASE_URL}"]
    if sign_in := first_sign_in():
        lines += ["Sign in with:", f"  Email:    {sign_in.email}", f"  Password: {sign_in.password}"]
    if address.needs_base_url:
        lines.append("To reach it from other machines, set LOOSE_ENDS_BASE_URL to the address they will use.")
    print("\n".join(lines), flush=True)


def prepare_database() -> None:
    """Migrate, and refuse to go on with a secret key that would leave secrets unreadable."""
    call_command("migrate", verbosity=0)
    require_right_key()
    require_others_to_hold_key()


def migrate_unless_supervised() -> None:
    if not parent_watch.is_supervised():
        prepare_database()


def disconnect() -> None:
    """Close this process's database connections, before it forks or goes idle."""
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]


@contextmanager
def _lock_data_dir() -> Iterator[BinaryIO]:
    """Refuse a second `serve` on the data directory, and yield the lock that child processes inherit."""
    try:
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        serve_lock = file_locks.try_lock(settings.DATA_DIR / "serve.lock", seconds=0.5)
    except OSError as error:
        raise unusable_data_dir(settings.DATA_DIR, error) from error
    running = SetupError(
        f"Loose Ends is already running on {settings.DATA_DIR}. Stop it, or set another LOOSE_ENDS_DATA_DIR."
    )
    if not serve_lock:
        raise running
    with serve_lock:
        # The children of a killed `serve` may still be finishing their work, and holding the port.
        children_lock = file_locks.try_lock(
            settings.DATA_DIR / "parts.lock", seconds=2 * parent_watch.GRACE_SECONDS
        )
        if not children_lock:
            raise running
        with children_lock:
            yield children_lock
