"""The journal's record of the calls made for each action, from which a repeat is told from a new call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from ...record import Json, Record
from ..store import LOCK_WAIT, Store
from .settings import Settings


@dataclass
class Entry:
    """One call of an action. It is a run of its own, and its times are by this machine's clock."""

    run: str
    tool: str
    # `Write.terms`, as asked for and after any edit.
    terms: list[str]
    is_claimed: bool = False
    ended_at: float | None = None
    # When the client was last sent the outcome, unless it had given up.
    told_at: float | None = None
    may_repeat: bool = False
    # The request for input with which the tool answered, if it did.
    interim: Json | None = None
    # If another journal has the call: "completed", "compensated", or the id of its escalation.
    elsewhere: str = ""
    # `Write.defaults`, with which an edit of the call is matched to its own action.
    defaults: Json = field(default_factory=dict)
    # The `Settings.id` of the gateway that made the call.
    settings: str = ""
    # The policy's `identity` for the tool at that time.
    identity: list[str] = field(default_factory=list)


@dataclass
class Action:
    _store: Store
    _record: Record
    entries: list[Entry] = field(default_factory=list)

    def find(self, run_id: str) -> Entry | None:
        return next((each for each in self.entries if each.run == run_id), None)

    def save(self) -> None:
        self._record.adapter = self._store.name
        self._record.kept = {"entries": [asdict(each) for each in self.entries]}
        self._store.backend.save(self._record)


class History:
    """An action's lock is held for the whole of a call, and is taken before the run's."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._prefix = store, settings, f"loose-ends/{store.name}"

    def now(self) -> float:
        # Not the server's time, which is known only to a second, and would reorder calls.
        return self._store.backend.clock.local().timestamp()

    @contextmanager
    def of(self, action: str, *, wait: float = LOCK_WAIT) -> Iterator[Action]:
        with self._store.backend.locked(f"{self._prefix}/action/{action}", wait=wait) as record:
            yield Action(self._store, record, [Entry(**each) for each in record.kept.get("entries", ())])

    def entry_of(self, run_id: str) -> Entry | None:
        """Read a call's entry without its action's lock."""
        kept = self._store.backend.read(f"{self._prefix}/action/{action_of(run_id)}").kept
        return next((Entry(**each) for each in kept.get("entries", ()) if each["run"] == run_id), None)

    def note_write(self, began: float) -> None:
        with self._store.backend.locked(self._latest_write(self._settings.id), wait=LOCK_WAIT) as record:
            if began > record.kept.get("began", 0):
                record.adapter, record.kept = self._store.name, {"began": began}
                self._store.backend.save(record)

    def has_written_since(self, moment: float, entry: Entry) -> bool:
        """A write that began earlier ran beside the call, and a client may be sending both again."""
        settings = entry.settings if self._settings.differ_from(entry.settings) else self._settings.id
        return bool(self._store.backend.read(self._latest_write(settings)).kept.get("began", 0) > moment)

    def _latest_write(self, settings: str) -> str:
        """A write to another account must not make a repeat look like a new call."""
        return f"{self._prefix}/latest-write{settings and f'/{settings}'}"


def action_of(run_id: str) -> str:
    return run_id.partition("-")[0]
