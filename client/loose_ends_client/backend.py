"""Read, save and lock one agent's journal records, and hold the transport and clock used with them."""

import contextvars
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from types import MappingProxyType

from .claim_requests import ClaimRequests
from .clock import Clock
from .errors import Busy, UncertainOwner, Unreachable, UsageError
from .journal import Journal, locking
from .journal_metadata import update_open_index
from .ownership import Owners, Ownership
from .record import Guarding, Json, Record
from .transport import Transport
from .values import pack, unpack

logger = logging.getLogger("loose_ends_client")

_SECONDS_BETWEEN_ASKING_THE_TIME = 60
_OURS = (Ownership.OURS, Ownership.PRESUMED_OURS)


@dataclass(frozen=True)
class _Entry:
    """A record, with its key in the journal and whether it belongs to this agent."""

    key: str
    ownership: Ownership
    record: Record


# The records that this context has locked, by (id of the backend, record key).
_held: contextvars.ContextVar[Mapping[tuple[int, str], _Entry]] = contextvars.ContextVar(
    "held", default=MappingProxyType({})
)


@dataclass
class Backend:
    transport: Transport
    journal: Journal
    clock: Clock
    secret_fields: tuple[str, ...]
    # Returns the current server URL and agent token.
    credentials: Callable[[], tuple[str, str]] = lambda: ("", "")
    claims: ClaimRequests = field(default_factory=ClaimRequests)
    _unanswered_at: float | None = None
    _owners: Owners | None = None
    _warned_of: set[str] = field(default_factory=set)

    @property
    def owners(self) -> Owners:
        owners, (url, token) = self._owners, self.credentials()
        if owners is None or (owners.journal, owners.url, owners.token) != (self.journal, url, token):
            self.transport.verify_settings()
            owners = self._owners = Owners(
                self.journal,
                url,
                token,
                ask=lambda: self.transport.request("GET", "/agent"),
                elapsed=lambda: self.clock.elapsed(),
            )
        return owners

    def follow_clock(self) -> None:
        """Synchronize the clock with the server. Call this before sending a time. Raises Unreachable."""
        self.transport.follow_clock()
        # If the server sends no Date header, local times are used, and cannot be corrected once sent.
        self.clock.has_followed = True

    def try_to_follow_clock(self) -> None:
        """Synchronize the clock if possible. In an outage, try only once a minute, to avoid delays."""
        failed = self._unanswered_at
        if failed is None or self.clock.elapsed() - failed > _SECONDS_BETWEEN_ASKING_THE_TIME:
            try:
                self.follow_clock()
            except (Unreachable, UsageError):
                self._unanswered_at = self.clock.elapsed()

    def read(self, key: str) -> Record:
        """Return this agent's record, or an empty one. Raises UncertainOwner if its owner is unclear."""
        return self._find(key).record

    def read_at(self, journal_key: str) -> Record | None:
        """Return the record stored under this exact journal key, if it belongs to this agent."""
        entry = self._entry(journal_key)
        if entry and entry.ownership == Ownership.UNCERTAIN and journal_key not in self._warned_of:
            self._warned_of.add(journal_key)
            logger.error("%s", _uncertain(entry.record.key, self.owners))
        return entry.record if entry and entry.ownership in _OURS else None

    def unfinished(self) -> Iterator[Record]:
        """Yield this agent's unfinished records, skipping any that cannot be read."""
        for journal_key in list(self.journal.unfinished()):
            try:
                record = self.read_at(journal_key)
            except (ValueError, TypeError):
                logger.exception("%s could not be read. It stays in the journal.", journal_key)
                continue
            if record:
                yield record

    def save(self, record: Record) -> None:
        entry = _held.get().get((id(self), record.key)) or self._find(record.key)
        was_listed, record.listed = record.listed, record.open_id
        if record.listed not in (None, was_listed):
            update_open_index(self.journal, {str(record.listed): entry.key})
        fields = {**vars(record), "guarding": record.guarding and vars(record.guarding)}
        fields["owner"] = self.owners.mark(entry.ownership)
        unfinished = record.has_mail or record.is_midway or record.instruction is not None
        self.journal.write(entry.key, pack(fields), unfinished=unfinished or record.is_watched)
        if was_listed and was_listed != record.listed:
            update_open_index(self.journal, {was_listed: None})

    @contextmanager
    def locked(self, key: str, *, wait: float, adopting: bool = False) -> Iterator[Record]:
        """Lock and yield this agent's record for a key. Raises Busy after `wait` seconds."""
        entry = self._find(key, adopting=adopting)
        if any(entry.key == each.key for each in _held.get().values()):
            raise (UsageError if wait else Busy)(
                f"{key} is being worked on by the very code that made this call. "
                "Return the evidence from the step or handler instead."
            )
        while True:
            with locking(self.journal, wanted := entry.key, wait=wait, name=key):
                entry = self._find(key, adopting=adopting)
                # If the keys differ, another agent took the free journal key meanwhile, so try again.
                if entry.key == wanted:
                    token = _held.set({**_held.get(), (id(self), key): entry})
                    try:
                        if entry.ownership == Ownership.PRESUMED_OURS:
                            # Save the owner now, so that the record stays ours whoever opens the journal
                            # later.
                            self.save(entry.record)
                        yield entry.record
                    finally:
                        _held.reset(token)
                    return

    def is_locked(self, record: Record) -> bool:
        """Return whether this exact object came from a `locked` block that is still open."""
        entry = _held.get().get((id(self), record.key))
        return entry is not None and entry.record is record

    def _find(self, key: str, *, adopting: bool = False) -> _Entry:
        """Find this agent's record. If several agents use one key, all but the first get numbered keys."""
        uncertain = None
        for number in count():
            journal_key = f"loose-ends/shared/{number}/{sha256(key.encode()).hexdigest()}" if number else key
            if (entry := self._entry(journal_key)) is None:
                break
            if entry.ownership in _OURS:
                return entry
            if entry.ownership == Ownership.UNCERTAIN:
                uncertain = uncertain or entry
        if uncertain and adopting:
            return _Entry(uncertain.key, Ownership.PRESUMED_OURS, uncertain.record)
        if uncertain:
            raise _uncertain(key, self.owners)
        return _Entry(journal_key, Ownership.OURS, Record(key))

    def _entry(self, journal_key: str) -> _Entry | None:
        owners, text = self.owners, self.journal.read(journal_key)
        if not text:
            return None
        fields: Json = unpack(text)
        ownership, guarding = owners.ownership_of(fields), fields.pop("guarding", None)
        fields.pop("owner", None)
        return _Entry(journal_key, ownership, Record(**fields, guarding=guarding and Guarding(**guarding)))


def _uncertain(key: str, owners: Owners) -> UncertainOwner:
    unasked = " Loose Ends has not yet said whose token this is, which may settle it." * (not owners.me.name)
    return UncertainOwner(
        f"The journal's record of {key} may be this agent's or another's, so nothing was run or sent. "
        f"If it is this agent's, call loose_ends.adopt({key!r}) once, or adopt() for all such records. "
        f"If not, set LOOSE_ENDS_JOURNAL to a journal of this agent's own.{unasked}"
    )
