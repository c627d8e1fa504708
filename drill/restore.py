"""Backs the installation up, lets it work on, loses it, and restores it into a new database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from drill.site import Site
from harness.waiting import wait_until

_DATABASE = "restored"
_ESCALATIONS = "SELECT id::text, key FROM escalations_escalation"
_DECISIONS = "SELECT id::text, started_at IS NOT NULL FROM escalations_remediation"


@dataclass
class Forgotten:
    """What the old database had and the restored one lacks."""

    # Each escalation's key, by its id.
    escalations: dict[str, str] = field(default_factory=dict)
    decisions: set[str] = field(default_factory=set)
    starts: set[str] = field(default_factory=set)


class Restore:
    def __init__(self, site: Site) -> None:
        self._site, self._backup = site, site.folder / "backup.zip"
        self.forgotten = Forgotten()

    def back_up(self) -> None:
        self._site.command("backup", str(self._backup))

    @contextmanager
    def losing_the_database(self) -> Iterator[None]:
        """Follow docs/how-to/back-up-and-restore.md, once there is something since the backup to lose."""
        site = self._site
        wait_until(lambda: not site.shop.waiting(), "the agents to take their orders")
        for process in site.processes.values():
            process.kill()
        yield
        with site.connect() as old:
            escalations, decisions = dict(old.execute(_ESCALATIONS)), dict(old.execute(_DECISIONS))
            old.execute(f"CREATE DATABASE {_DATABASE} TEMPLATE template0")
        site.use_database(_DATABASE)
        site.command("restore", str(self._backup))
        with site.connect() as new:
            kept, kept_decisions = dict(new.execute(_ESCALATIONS)), dict(new.execute(_DECISIONS))
        self.forgotten = Forgotten(
            escalations={id: key for id, key in escalations.items() if id not in kept},
            decisions=decisions.keys() - kept_decisions.keys(),
            starts={id for id, is_started in decisions.items() if is_started and not kept_decisions.get(id)},
        )
        for process in site.processes.values():
            process.start()
