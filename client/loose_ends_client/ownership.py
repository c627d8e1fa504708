"""Decide which agent owns a record, in a journal that several agents may share.

Each record is saved with its agent's id, a digest of the agent's name, and the server's URL. The metadata
entry `agents` lists the agents that have used the journal, the server's answers about tokens that embed no
identity, and what each agent has adopted.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from .errors import Refused, Unreachable
from .identity import TOKEN_PREFIX, Identity, fingerprint_of, identity_in, name_digest
from .journal import Journal, SQLiteJournal
from .journal_metadata import changing_metadata, read_metadata, update_open_index
from .record import Json
from .values import unpack

_SECONDS_BETWEEN_ASKING = 60
# The placeholder owner of records written by version 0.1.0, which saved no owner.
_RELEASED = "0.1.0"


class Ownership(Enum):
    OURS = auto()
    # We may work on it, but it is not so certainly ours that another agent may start the same key afresh.
    PRESUMED_OURS = auto()
    OTHER_AGENT = auto()
    UNCERTAIN = auto()


@dataclass
class Owners:
    """Decides which records belong to the agent with this token. `ask` calls `GET /agent`."""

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
            self._register()

    @property
    def me(self) -> Identity:
        if self._me is None:
            known = read_metadata(self.journal, "agents").get("tokens", {}).get(fingerprint_of(self.token))
            self._me = known and Identity(**known)
        if self._me is None:
            self._ask_server()
        # The id of an agent created by 0.1.0 is its first token's fingerprint, so this is usually right.
        return self._me or Identity(fingerprint_of(self.token), None)

    def mark(self, ownership: Ownership) -> Json:
        """Return the value to save as a record's owner."""
        me = self.me
        return {
            **vars(me),
            "url": self.url,
            "is_presumed": ownership == Ownership.PRESUMED_OURS,
            "is_refused": me.name is None and self._is_refused,
        }

    def ownership_of(self, fields: Json) -> Ownership:
        owner, me = fields.get("owner"), self.me
        if owner and owner["id"] == me.id:
            return Ownership.PRESUMED_OURS if owner["is_presumed"] else Ownership.OURS
        ownership = self._judge(fields)
        if ownership == Ownership.UNCERTAIN and self._ask_server(at_once=False):
            ownership = self._judge(fields)
        return ownership

    def adopt_all(self) -> None:
        """Adopt the records of version 0.1.0, and those of agents with this name at other server URLs."""
        self._ask_server(at_once=True)
        me = self.me
        with changing_metadata(self.journal, "agents") as agents:
            namesakes = [agent_id for agent_id, name in agents.get("ids", {}).items() if name == me.name]
            agents.setdefault("adopted", {})[me.id] = [_RELEASED, *namesakes]

    def _judge(self, fields: Json) -> Ownership:
        agents, me = read_metadata(self.journal, "agents"), self.me
        adopted = agents.get("adopted", {}).get(me.id, ())
        owner = fields.get("owner")
        if owner is None or owner["is_refused"]:
            name = _agent_name(fields.get("escalation") or {})
            if name and me.name:
                return Ownership.OURS if name_digest(name) == me.name else Ownership.OTHER_AGENT
            is_presumed = _RELEASED in adopted or self._is_alone(agents)
            return Ownership.PRESUMED_OURS if is_presumed else Ownership.UNCERTAIN
        other = Identity(owner["id"], owner["name"])
        if other.name is None and other.id in agents.get("tokens", {}):
            other = Identity(**agents["tokens"][other.id])
        if other.name is None and other.id in agents.get("ids", {}):
            other = replace(other, name=agents["ids"][other.id])
        # Names are unique on a server, so this agent was added again after a restore or a reinstall.
        is_added_again = me.name is not None and (other.name, owner["url"]) == (me.name, self.url)
        if other.id == me.id or is_added_again:
            return Ownership.PRESUMED_OURS if owner["is_presumed"] else Ownership.OURS
        if other.id in adopted or (owner["is_presumed"] and _RELEASED in adopted):
            return Ownership.PRESUMED_OURS
        if owner["is_presumed"] or me.name is None or other.name in (None, me.name):
            return Ownership.UNCERTAIN
        return Ownership.OTHER_AGENT

    def _is_alone(self, agents: Json) -> bool:
        """Return whether the journal shows no other agent, and there is a sign that it is this agent's."""
        names = {*agents.get("named_by_escalations", ()), *agents.get("ids", {}).values()}
        if names - {self.me.name}:
            return False
        is_default = isinstance(self.journal, SQLiteJournal) and self.journal.is_default
        return not is_default or bool(agents.get("named_by_escalations") or self._answer.get("is_only_agent"))

    def _ask_server(self, *, at_once: bool = False) -> bool:
        """Ask the server who we are, at most once a minute unless `at_once`. Return whether it answered."""
        is_due = self._asked_at is None or self.elapsed() - self._asked_at > _SECONDS_BETWEEN_ASKING
        if not self.token or not (is_due or at_once):
            return False
        try:
            self._answer = answer = self.ask()
        except (Refused, Unreachable) as error:
            self._is_refused |= isinstance(error, Refused) and error.status == 401
            return False
        finally:
            # Count from the end of the request, because a hanging server can take longer than the interval.
            self._asked_at = self.elapsed()
        self._me = me = Identity(answer["id"], name_digest(answer.get("original_name") or answer["name"]))
        with changing_metadata(self.journal, "agents") as agents:
            agents.setdefault("ids", {})[me.id] = me.name
            agents.setdefault("tokens", {}).update(dict.fromkeys(answer["token_fingerprints"], vars(me)))
        return True

    def _register(self) -> None:
        """Register this agent in the journal. The first agent also indexes the records left by 0.1.0."""
        agents, me = read_metadata(self.journal, "agents"), self._me
        is_indexed = "named_by_escalations" in agents
        if is_indexed and (me is None or me.id in agents.get("ids", {})):
            return
        found = {} if is_indexed else {"named_by_escalations": _index_old_records(self.journal)}
        with changing_metadata(self.journal, "agents") as agents:
            agents.update(found | agents)
            if me:
                agents.setdefault("ids", {})[me.id] = me.name


def _agent_name(escalation: Json) -> str | None:
    """Return the name that the escalation's agent had first. Tokens embed that one, even after a renaming."""
    return escalation.get("agent_original_name") or escalation.get("agent")


def _index_old_records(journal: Journal) -> list[str]:
    """Index the open escalations saved by 0.1.0, and return digests of the agent names in all of them."""
    names, still_open = set(), dict[str, str | None]()
    for key in _keys_with_escalations(journal):
        with suppress(ValueError):
            fields = unpack(journal.read(key) or "{}")
            if "owner" not in fields and (escalation := fields.get("escalation")):
                names |= {name_digest(name)} if (name := _agent_name(escalation)) else set()
                still_open |= {} if escalation.get("state") == "closed" else {escalation["id"]: key}
    update_open_index(journal, still_open)
    return sorted(names)


def _keys_with_escalations(journal: Journal) -> Iterable[str]:
    """Return the keys of records with an escalation. A custom journal can list only unfinished ones."""
    if isinstance(journal, SQLiteJournal):
        return journal.keys_containing('"escalation": {')
    return list(journal.unfinished())
