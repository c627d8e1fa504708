"""Decide whether a call is new, a repeat that gets an earlier call's outcome, or one for a person."""

from dataclasses import dataclass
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
_OTHER_TERMS = (
    "The agent has asked for this same action before, with another amount or spelling. "
    "If that call went through, this one would be a second write."
)
_ON_PURPOSE = "This same action has already happened. The agent says that it wants it done a second time."
_WARNINGS = {
    "unclear": "This same call was made before, and may have happened. This could be a second write.",
    "declined": "A person has already decided against this same call, or undone it.",
}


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

    def call(self, write: Write, forward: Forward) -> Reply:
        with self._history.of(write.action, wait=2 * self._policy.timeout_of(write.tool) + 600) as action:
            while True:
                reply, warnings = self._look_back(action, write, forward)
                if reply:
                    return reply
                entry = self._new_entry(action, write, warnings)
                action.entries.append(entry)
                action.save()
                if not entry.elsewhere:
                    answer = self._runs.run(write, entry, forward, " ".join(dict.fromkeys(warnings)))
                    return self._ended(action, write, entry, answer)

    def status(self, run_id: str, *, allow_repeat: bool = False) -> Reply | None:
        """Return how a call stands. Raises Busy while it is under way."""
        with self._history.of(action_of(run_id), wait=1) as action:
            if (entry := action.find(run_id)) is None:
                return None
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
                warnings += [_with_link(_OTHER_TERMS, standing)] * (standing.kind != "failed")
            elif standing.kind == "errored":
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
                warnings.append(_with_link(_WARNINGS.get(standing.kind, _ON_PURPOSE), standing))
                is_latest = False
        return None, warnings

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
        return write.arrived - since <= window and not self._history.has_written_since(since)

    def _new_entry(self, action: Action, write: Write, warnings: list[str]) -> Entry:
        if write.identity is None:
            action.entries = action.entries[-_MOST_ENTRIES:] if warnings else []
            return Entry(new_run_id(write), write.tool, [write.terms])
        for number in count(1):
            entry = Entry(new_run_id(write, number), write.tool, [write.terms], is_claimed=True)
            if action.find(entry.run):
                continue
            try:
                self._runs.claim(write, entry)
            except UsageError:
                warnings.append(_OTHER_TERMS)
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


def _with_link(warning: str, standing: Standing) -> str:
    url = standing.escalation and standing.escalation.url
    return f"{warning} Its case is {url}" if url else warning
