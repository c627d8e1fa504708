"""Backs the installation up, lets it work on, loses it, and restores it into a new database."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from drill.site import Site
from harness.waiting import wait_until

_DATABASE = "restored"
_ESCALATIONS = "SELECT id::text, key FROM escalations_escalation"
_DECISIONS = """
SELECT decision.id::text, escalation.key FROM escalations_remediation decision
JOIN escalations_escalation escalation ON escalation.id = escalation_id
"""
_STARTS = f"{_DECISIONS} WHERE started_at IS NOT NULL"


@dataclass
class Forgotten:
    """What the old database had and the restored one lacks. Each maps an id to its escalation's key."""

    escalations: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)
    starts: dict[str, str] = field(default_factory=dict)


class Restore:
    def __init__(self, site: Site) -> None:
        self._site, self._backup = site, site.folder / "backup.zip"
        self.forgotten = Forgotten()
        # From the start of the backup to the end of the restore, by the monotonic clock.
        self.span = (0.0, 0.0)

    def back_up(self) -> None:
        self.span = (time.monotonic(), time.monotonic())
        self._site.command("backup", str(self._backup))

    @contextmanager
    def losing_the_database(self) -> Iterator[None]:
        """Follow docs/how-to/back-up-and-restore.md, once there is something since the backup to lose."""
        site = self._site
        wait_until(lambda: not site.shop.waiting(), "the agents to take their orders")
        for process in site.processes.values():
            process.kill()
        yield
        queries = (_ESCALATIONS, _DECISIONS, _STARTS)
        before = [set(site.execute(query)) for query in queries]
        site.execute(f"CREATE DATABASE {_DATABASE} TEMPLATE template0")
        site.use_database(_DATABASE)
        site.command("restore", str(self._backup))
        self.forgotten = Forgotten(
            *(dict(rows - set(site.execute(query))) for rows, query in zip(before, queries, strict=True))
        )
        self.span = (self.span[0], time.monotonic())
        for process in site.processes.values():
            process.start()
