"""Decide whether a call is new, a repeat that gets an earlier call's outcome, or one for a person."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count

from ...errors import Busy, UsageError
from ...record import Json
from ..claims import Elsewhere
from . import messages
from .adapter import Forward, McpRuns, Standing, new_run_id
from .history import Action, Entry, action_of
from .policy import Policy
from .writes import Write

SECONDS_IF_UNTOLD = 600
_MOST_ENTRIES = 20
_MOST_WARNINGS = 5
_ELSEWHERE = (
    "Another copy of the agent has asked for this same action, with another amount, spelling or server."
)
_OTHER_TERMS = "This same action was asked for before, with another amount or spelling."
_SAME_TERMS = "This same call was made before."
_OTHER_IDENTITY = "The policy's identity for this tool has changed, so this may repeat an earlier call."
_FATES = {
    "done": "happened, so this would be a second write",
    "declined": "was decided against or undone by a person",
    "open": "is with a person too",
}
_IN_DOUBT = "may have happened, so this could be a second write"


@dataclass(frozen=True)
class Reply:
    """`answer` is the server's, if the client can have it."""

    entry: Entry
    standing: Standing
    answer: Json | None = None
    is_repeat: bool = False


class Repeats:
    def __init__(self, runs: McpRuns, policy: Policy) -> None:
        self._runs, self._history, self._policy = runs, runs.history, policy
        self._settings = runs.settings

    def call(self, write: Write, forward: Forward) -> Reply:
        with self._history.of(write.action, wait=2 * self._policy.timeout_of(write.tool) + 600) as action:
            while True:
                reply, warnings = self._look_back(action, write, forward)
                if reply:
                    self._settings.require_same(reply.entry.settings)
                    return reply
                self._settings.save()
                warnings += self._warnings_of_other_identity(write)
                entry = self._new_entry(action, write, warnings)
                entry.settings, entry.identity = self._settings.id, list(write.policy.identity)
                action.entries.append(entry)
                action.save()
                if not entry.elsewhere:
                    answer = self._runs.run(
                        write, entry, forward, " ".join([*dict.fromkeys(warnings)][:_MOST_WARNINGS])
                    )
                    return self._ended(action, write, entry, answer)

    def status(self, run_id: str, *, allow_repeat: bool = False) -> Reply | None:
        """Return how a call stands. Raises Busy while it is under way."""
        with self._history.of(action_of(run_id), wait=1) as action:
            if (entry := action.find(run_id)) is None:
                return None
            self._settings.require_same(entry.settings)
            standing = self._runs.standing(entry)
            if allow_repeat and standing.kind in ("done", "declined"):
                entry.may_repeat = True
                action.save()
            return Reply(entry, standing, is_repeat=True)

    def note_told(self, action_id: str, run_id: str, at: float | None) -> None:
        """Record that the client was sent a call's outcome or, with None, that it had given up after all."""
        with self._history.of(action_id) as action:
            if (entry := action.find(run_id)) and (entry.told_at is None) != (at is None):
                entry.told_at = at
                action.save()

    def _look_back(self, action: Action, write: Write, forward: Forward) -> tuple[Reply | None, list[str]]:
        """Return the reply that an earlier call gives, or else the warnings for a new one."""
        warnings, is_latest = [], True
        for entry in reversed(action.entries):
            standing = self._runs.standing(entry)
            if write.terms not in entry.terms:
                if standing.kind != "failed":
                    warnings.append(self._warning(_OTHER_TERMS, entry, standing))
            elif standing.kind == "errored":
                self._settings.require_same(entry.settings)
                answer = self._runs.run_again(write, entry, forward)
                return self._ended(action, write, entry, answer), []
            elif standing.kind == "open":
                return Reply(entry, standing, is_repeat=True), []
            elif standing.kind == "failed":
                # A server may have begun before it asked for input, so the opening request is not sent twice.
                is_asking = entry.interim and entry is action.entries[-1] and not write.goes_on
                if is_asking and self._is_recent(entry, standing, write):
                    return Reply(entry, standing, entry.interim, is_repeat=True), []
            elif is_latest and not entry.may_repeat and self._still_answers(entry, standing, write):
                return Reply(entry, standing, is_repeat=True), []
            elif standing.kind == "done" and write.identity is None:
                break
            else:
                warnings.append(self._warning(_SAME_TERMS, entry, standing))
                is_latest = False
        return None, warnings

    @cached_property
    def _open_at_start(self) -> list[Entry]:
        return list(filter(None, map(self._history.entry_of, self._runs.open_calls())))

    def _warnings_of_other_identity(self, write: Write) -> list[str]:
        """Warn of the tool's open calls that were made under another `identity`, and so cannot be matched."""
        identity = list(write.policy.identity)
        earlier = (
            each for each in self._open_at_start if each.tool == write.tool and each.identity != identity
        )
        standings = ((each, self._runs.standing(each)) for each in earlier)
        return [self._warning(_OTHER_IDENTITY, each, it) for each, it in standings if it.kind == "open"]

    def _still_answers(self, entry: Entry, standing: Standing, write: Write) -> bool:
        if standing.kind == "unclear":
            return False
        if standing.kind == "declined":
            return entry.told_at is None or write.arrived - entry.told_at <= SECONDS_IF_UNTOLD
        return write.identity is not None or self._is_recent(entry, standing, write)

    def _is_recent(self, entry: Entry, standing: Standing, write: Write) -> bool:
        window = self._policy.repeat_seconds_of(write.tool)
        if entry.told_at is not None:
            since = entry.told_at
        elif standing.escalation or entry.ended_at is None:
            # The outcome came after a crash or a decision, and the model has yet to hear of it.
            return True
        else:
            since, window = entry.ended_at, max(window, SECONDS_IF_UNTOLD)
        return write.arrived - since <= window and not self._history.has_written_since(since, entry)

    def _new_entry(self, action: Action, write: Write, warnings: list[str]) -> Entry:
        if write.identity is None:
            action.entries = action.entries[-_MOST_ENTRIES:] if warnings else []
            return Entry(new_run_id(write), write.tool, [write.terms], defaults=write.defaults)
        for number in count(1):
            entry = Entry(new_run_id(write, number), write.tool, [write.terms], is_claimed=True)
            if action.find(entry.run):
                continue
            try:
                self._runs.claim(write, entry)
            except UsageError:
                warnings.append(f"{_ELSEWHERE} That call {_IN_DOUBT}.")
                continue
            except Elsewhere as elsewhere:
                if elsewhere.error:
                    raise elsewhere.error from None
                entry.elsewhere = str(elsewhere.escalation.id) if elsewhere.escalation else elsewhere.ending
            return entry
        raise Busy

    def _ended(self, action: Action, write: Write, entry: Entry, answer: Json | None) -> Reply:
        standing = self._runs.standing(entry)
        if standing.kind in ("done", "errored") or standing.is_in_doubt:
            self._history.note_write(write.arrived)
        is_first_question = answer and messages.asks_for_input(answer) and not write.goes_on
        entry.ended_at, entry.interim = self._history.now(), answer if is_first_question else None
        action.save()
        return Reply(entry, standing, answer)

    def _warning(self, lead: str, entry: Entry, standing: Standing) -> str:
        amount, case = self._runs.amount_of(entry), standing.escalation
        fate = _IN_DOUBT if standing.is_in_doubt else _FATES.get(standing.kind, _IN_DOUBT)
        parts = [
            lead,
            f"That call, for {amount}, {fate}." if amount else f"That call {fate}.",
            standing.reference and f"Its reference is {standing.reference}.",
            f"Its case has the key {case.key}." if case else "",
        ]
        return " ".join(filter(None, parts))
