"""Whose a record is, in a journal that several agents may share.

A record is saved with its agent's id, a digest of its name and the server's address. The journal's note
`agents` has the names that have used it, what the server said of tokens that name no agent, and what each
agent has adopted.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from .errors import Refused, Unreachable
from .identity import TOKEN_PREFIX, Identity, fingerprint_of, identity_in, name_digest
from .journal import Journal, SQLiteJournal
from .journal_metadata import changing_note, note_open, read_note
from .values import unpack

Json = dict[str, Any]

_SECONDS_BETWEEN_ASKING = 60
# Stands for the owner of the records that version 0.1.0 wrote, which have none.
_RELEASED = "0.1.0"


class Whose(Enum):
    OURS = auto()
    # Ours to work on, but not so surely that another agent may begin the same transaction afresh.
    PRESUMED_OURS = auto()
    ANOTHERS = auto()
    UNCERTAIN = auto()


@dataclass
class Owners:
    """The view of one token. `ask` makes the call `GET /agent`."""

    journal: Journal
    url: str
    token: str
    ask: Callable[[], Json]
    elapsed: Callable[[], float]

    def __post_init__(self) -> None:
        self._asked_at: float | None = None
        self._answer: Json = {}
        self._is_refused = not self.token.startswith(TOKEN_PREFIX)
        # The fake needs no token, and has one agent.
        self._me = identity_in(self.token) if self.token else Identity("", "")
        if self.token:
            self._introduce()

    @property
    def me(self) -> Identity:
        if self._me is None:
            known = read_note(self.journal, "agents").get("tokens", {}).get(fingerprint_of(self.token))
            self._me = known and Identity(**known)
        if self._me is None:
            self._consult_server()
        # An agent from 0.1.0 has its first token's fingerprint as its id, so this is usually right too.
        return self._me or Identity(fingerprint_of(self.token), None)

    def mark(self, whose: Whose) -> Json:
        """What to save as a record's owner."""
        me = self.me
        return {
            **vars(me),
            "url": self.url,
            "is_presumed": whose == Whose.PRESUMED_OURS,
            "is_refused": me.name is None and self._is_refused,
        }

    def whose(self, fields: Json) -> Whose:
        owner, me = fields.get("owner"), self.me
        if owner and owner["id"] == me.id:
            return Whose.PRESUMED_OURS if owner["is_presumed"] else Whose.OURS
        whose = self._judge(fields)
        if whose == Whose.UNCERTAIN and self._consult_server(at_once=False):
            whose = self._judge(fields)
        return whose

    def adopt_all(self) -> None:
        """Take the records of 0.1.0, and those of this agent's name at other addresses."""
        self._consult_server(at_once=True)
        me = self.me
        with changing_note(self.journal, "agents") as note:
            namesakes = [agent_id for agent_id, name in note.get("ids", {}).items() if name == me.name]
            note.setdefault("adopted", {})[me.id] = [_RELEASED, *namesakes]

    def _judge(self, fields: Json) -> Whose:
        note, me = read_note(self.journal, "agents"), self.me
        adopted = note.get("adopted", {}).get(me.id, ())
        owner = fields.get("owner")
        if owner is None or owner["is_refused"]:
            name = (fields.get("escalation") or {}).get("agent")
            if name and me.name:
                return Whose.OURS if name_digest(name) == me.name else Whose.ANOTHERS
            return Whose.PRESUMED_OURS if _RELEASED in adopted or self._is_alone(note) else Whose.UNCERTAIN
        other = Identity(owner["id"], owner["name"])
        if other.name is None and other.id in note.get("tokens", {}):
            other = Identity(**note["tokens"][other.id])
        if other.name is None and other.id in note.get("ids", {}):
            other = replace(other, name=note["ids"][other.id])
        # A name is unique on its server. The agent was added again, after a restore or a new installation.
        is_added_again = me.name is not None and (other.name, owner["url"]) == (me.name, self.url)
        if other.id == me.id or is_added_again:
            return Whose.PRESUMED_OURS if owner["is_presumed"] else Whose.OURS
        if other.id in adopted or (owner["is_presumed"] and _RELEASED in adopted):
            return Whose.PRESUMED_OURS
        if owner["is_presumed"] or me.name is None or other.name in (None, me.name):
            return Whose.UNCERTAIN
        return Whose.ANOTHERS

    def _is_alone(self, note: Json) -> bool:
        """Whether the journal shows no other agent, and something shows that it is this one's."""
        names = {*note.get("named_by_escalations", ()), *note.get("ids", {}).values()}
        if names - {self.me.name}:
            return False
        is_default = isinstance(self.journal, SQLiteJournal) and self.journal.is_default
        return not is_default or bool(note.get("named_by_escalations") or self._answer.get("is_only_agent"))

    def _consult_server(self, *, at_once: bool = False) -> bool:
        """Returns whether there is a new answer. During an outage, it asks only now and then."""
        is_due = self._asked_at is None or self.elapsed() - self._asked_at > _SECONDS_BETWEEN_ASKING
        if not self.token or not (is_due or at_once):
            return False
        try:
            self._answer = answer = self.ask()
        except (Refused, Unreachable) as error:
            self._is_refused |= isinstance(error, Refused) and error.status == 401
            return False
        finally:
            # Counted from the answer, which a server that hangs can delay past the next time to ask.
            self._asked_at = self.elapsed()
        self._me = me = Identity(answer["id"], name_digest(answer["name"]))
        with changing_note(self.journal, "agents") as note:
            note.setdefault("ids", {})[me.id] = me.name
            note.setdefault("tokens", {}).update(dict.fromkeys(answer["token_fingerprints"], vars(me)))
        return True

    def _introduce(self) -> None:
        """Note this agent in the journal. The first to come also surveys what 0.1.0 left there."""
        note, me = read_note(self.journal, "agents"), self._me
        if "named_by_escalations" in note and (me is None or me.id in note.get("ids", {})):
            return
        survey = {} if "named_by_escalations" in note else {"named_by_escalations": _survey(self.journal)}
        with changing_note(self.journal, "agents") as note:
            note.update(survey | note)
            if me:
                note.setdefault("ids", {})[me.id] = me.name


def _survey(journal: Journal) -> list[str]:
    """List the open escalations of 0.1.0, and return digests of the agents' names in its escalations."""
    names, still_open = set(), dict[str, str | None]()
    for key in _keys_with_escalations(journal):
        with suppress(ValueError):
            fields = unpack(journal.read(key) or "{}")
            if "owner" not in fields and (escalation := fields.get("escalation")):
                names |= {name_digest(escalation["agent"])} if "agent" in escalation else set()
                still_open |= {} if escalation.get("state") == "closed" else {escalation["id"]: key}
    note_open(journal, still_open)
    return sorted(names)


def _keys_with_escalations(journal: Journal) -> Iterable[str]:
    """Another kind of journal can list only its unfinished records."""
    if isinstance(journal, SQLiteJournal):
        return journal.keys_containing('"escalation": {')
    return list(journal.unfinished())
