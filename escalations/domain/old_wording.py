"""Translating sentences that version 0.1.0 stored into today's words. Events cannot be updated.

Use this only on sentences that Loose Ends wrote. Quoted names are left as they are.
"""

import re
from collections.abc import Callable, Iterable
from datetime import datetime

from escalations.domain import labels
from escalations.domain.local_times import in_current_zone, outside_quotes
from escalations.models.choices import Callback, Reason
from loose_ends_client.rules import AttemptOutcome, CheckResult, Kind, Outcome, Pattern, ResultOutcome
from loose_ends_client.rules.phrases import sentence

_CHECK_AGAIN = "Ask the agent to check again, or check it yourself and record what you find."
_PHRASES = {
    "look again, on schedule": "check again, on schedule",
    "Ask the agent to look again, or look yourself and record the check.": _CHECK_AGAIN,
    "ask the agent to look again, or look yourself and record the check.": f"a{_CHECK_AGAIN[1:]}",
    "a read of the record": "a check of the record",
    "the model's own report": "the agent's own account",
    "inferred attempt": "assumed attempt",
    "Woke it:": "Took it off hold:",
    "It is one of a batch": "It is part of a bulk decision",
    "The step is in doubt until a new check.": "The step needs a new check.",
    "A step is still in doubt.": "Nobody knows whether one step happened.",
    "happened is in doubt again": "happened is unknown again",
    "that is now in doubt": "that is no longer certain",
    "The agent's authority": "The agent's permission",
    "the agent's authority": "the agent's permission",
    "An idempotency key stops protecting a retry": "Duplicate protection runs out",
    "can make one safe": "can make a retry safe",
    "with no shared idempotency key": "without duplicate protection",
    "There is no idempotency key to stop a duplicate.": "It has no duplicate protection.",
    "idempotency key": "duplicate protection",
    "Every item has had": "Every case has had",
    "Every item was left out": "Every case was left out",
    "its batch was stopped": "its bulk decision was stopped",
    "lost the grant": "lost access",
    "Returned: the undoing is not complete.": "Still open: the undo is not finished.",
    "Returned: the evidence does not show it": "Still open: the checks do not show that it",
    "but no expectation verifies that": "but the result was not checked",
    "The paused actions that had not run were dropped.": "The waiting steps were not run.",
    "A person attests that it was put right outside the agent.": "A person says that it was put right.",
    "run or edit a paused action, so it counts as an approve": (
        "run or edit a step that waits for approval, so it counts as Approve"
    ),
    "give up a paused action, so it counts as a reject": (
        "give up a step that waits for approval, so it counts as Reject"
    ),
    "counts as a retry": "counts as Retry",
    "counts as a confirm": "counts as Continue",
    "differs from what was intended": "does not match what was intended",
    "may or may not have happened": "is not known to have happened",
    "has not been observed since the last write": "has not been checked since the last change",
    "has not been observed": "has not been checked",
    "was found present, and later absent": "was found, and later gone",
    "was found present, and then": "was found, and then",
    "is irreversible, and ran": "cannot be undone, and ran",
    "was written to after the closing": "was run after the closing",
    "so nothing was written": "so it did not happen",
    "no write could still land": "it could not still show up",
    "the write could still have landed": "it could still have shown up",
    "Something was written, but": "It went through, but",
    "Finish compensating": "Finish the undo",
    "told to abort this transaction, so it": "told to stop for good, so this",
}
_OLD_RESULTS = {
    "succeeded": ResultOutcome.SUCCEEDED,
    "failed": ResultOutcome.FAILED,
    "has an unknown outcome": ResultOutcome.UNKNOWN,
}


def _one_of(values: Iterable[str]) -> str:
    """Return a regex group for these values, as 0.1.0 wrote them."""
    return f"({'|'.join(re.escape(value.replace('_', ' ')) for value in values)})"


def _words(old: str, table: str) -> str:
    return labels.label(old.replace(" ", "_"), table).text


_KIND = _one_of(Kind)
_CALLBACK = _one_of(Callback)
_SENTENCES: dict[str, Callable[..., str]] = {
    rf"^(Proposed|Decided) to {_KIND}\.": lambda verb, kind: f"{verb} to {_words(kind, 'to_do')}.",
    rf"^(Proposed|Decided) to {_KIND} ([\d,]+),": lambda verb, kind, size: (
        f"{verb} “{_words(kind, 'kind')} {size}”,"
    ),
    rf"^A {_KIND} is already under way": lambda kind: (
        f"{sentence(labels.decision(kind))} is already under way"
    ),
    rf"^Approved the {_KIND} that": lambda kind: f"Approved {labels.decision(kind)}, which",
    rf"^Started the {_KIND}\.": lambda kind: f"Started on {labels.decision(kind)}.",
    rf"^Started a {_KIND} for .*": lambda kind: f"Started on {labels.decision(kind)}, in a related case.",
    rf"^Reported that the {_KIND} {_one_of(_OLD_RESULTS)}": lambda kind, result: (
        f"Reported that {labels.decision(kind)} {labels.RESULTS[_OLD_RESULTS[result]]}"
    ),
    rf"^The {_KIND} (?=was cancelled|expired|failed)": lambda kind: f"{sentence(labels.decision(kind))} ",
    rf"The {_KIND} is unknown, and is never sent again": lambda kind: (
        f"Nobody knows how {labels.decision(kind)} ended. It is not sent again"
    ),
    rf"Every {_KIND} in (\S+) needs": lambda kind, queue: f"In {queue}, {_words(kind, 'kind')} always needs",
    rf"^Closed as {_one_of(Outcome)}\.": lambda outcome: f"{labels.closed_label(outcome.replace(' ', '_'))}.",
    rf"(?<=closing) as {_one_of(Outcome)}\.": lambda outcome: f": {_words(outcome, 'outcome').lower()}.",
    rf"^Handed over: {_one_of(Reason)}\.": lambda reason: f"Handed over: {_words(reason, 'reason').lower()}.",
    rf"(?<=the label ){_one_of(Pattern)}": lambda pattern: _words(pattern, "pattern"),
    r"(?<=the agent stopped )(rightly)": lambda stopped: _words(stopped, "stopped").lower(),
    rf"(?<=: an attempt, ){_one_of(AttemptOutcome)}\.": lambda old: f"{_words(old, 'attempt').lower()}.",
    rf"(?<=, ){_one_of(CheckResult)}\.$": lambda result: f"{_words(result, 'check').lower()}.",
    rf"^The agent received the {_CALLBACK} callback": lambda callback: (
        f"The agent was told {labels.CALLBACKS[callback]}"
    ),
    rf"^The {_CALLBACK} callback failed, and will be tried again": lambda callback: (
        f"Could not tell the agent {labels.CALLBACKS[callback]}. Trying again"
    ),
    r"It was refused as \w+ and": lambda: "It was refused, and",
    r"Step (\d+) of the chain:": lambda number: f"Reminder {number} is for",
    r"(?<=\d )observation(?=s?[ ,.])": lambda: "checked value",
    r"([Tt]his|the|new|newer|later|earlier|closed) escalation": lambda before: f"{before} case",
}
_PATTERNS = [re.compile(old, re.MULTILINE) for old in _SENTENCES]


def _replacement(found: re.Match[str]) -> str:
    return _SENTENCES[found.re.pattern](*found.groups())


def _reword_part(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(_replacement, text)
    for old, new in _PHRASES.items():
        text = text.replace(old, new)
    return text


def reworded(text: str) -> str:
    return outside_quotes(_reword_part, text)


def our_words(stored: str, written_at: datetime) -> str:
    """Return a stored sentence that Loose Ends wrote, in today's words and the reader's time zone."""
    return in_current_zone(reworded(stored), written_at)
