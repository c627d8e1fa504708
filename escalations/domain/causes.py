"""Working out an escalation's likely cause: the details that all handoffs from one outage share."""

import hashlib
import re
from dataclasses import dataclass

from escalations.domain.labels import label
from loose_ends_client.rules import AttemptOutcome, CheckResult
from transactions.evidence import Evidence, StepEvidence
from transactions.retention import ERASED

GAP = "…"
_READ = 1000
_LONGEST_NAME = 80
_LONGEST_ERROR = 200
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
_DATE = re.compile(rf"\b(?:{_DAY},? )?(?:\d\d? {_MONTH}|{_MONTH} \d\d?)\b|(?<=\d) ?(?:[AP]M|[ap]m)\b")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]+\.[\w.-]+|(?<=\w)\?[\w%\[\]]+=\S*")
_UUID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)
_CURRENCY = re.compile(rf"[$€£¥] ?(?={GAP})|(?<={GAP}) ?[$€£¥]")
_WORD = re.compile(r"\w+(?:-\w+)*")
# A random id need not hold a digit: req_KxWqPzLm, deadbeef.
_RANDOM = re.compile(r"[a-z]{2,8}_(?=[a-z]*[A-Z])[A-Za-z]{6,}|[0-9a-f]{8,}")
_BARE_STATUS = re.compile(r"HTTP (\d)\d\d")
_GAPS = re.compile(rf"[-+#]?{GAP}(?:[\s.,:/+-]{{0,3}}{GAP})*")


@dataclass(frozen=True)
class Cause:
    """A likely cause. `text` reads "workflow › step › system: error". Equal causes share a `digest`."""

    digest: str
    text: str


def cause_of(evidence: Evidence, failed_step: str, reason: str) -> Cause:
    step = evidence.steps[failed_step]
    # A model's tool calls are steps with random ids, and only their names repeat.
    step_name = generalised(failed_step)
    if step_name == GAP:
        step_name = generalised(step.row.name) or failed_step
    names = [name[:_LONGEST_NAME] for name in (evidence.transaction.workflow, step_name, step.row.system)]
    error, shown = (each.rstrip(".")[:_LONGEST_ERROR] for each in _error(step, reason))
    digest = hashlib.sha256("\0".join([*names, error]).casefold().encode()).hexdigest()[:16]
    return Cause(digest, f"{' › '.join(filter(None, names))}: {shown}")


def erased_cause(workflow: str, failed_step: str, system: str) -> str:
    """Return the cause text for an erased escalation, which leaves out the step's name and its error."""
    names = [name[:_LONGEST_NAME] for name in (workflow, generalised(failed_step), system)]
    return f"{' › '.join(filter(None, names))}: {ERASED}"


def generalised(text: str) -> str:
    """Return the text with each id, number, address and time replaced by `GAP`."""
    text = " ".join(text[:_READ].split())
    for varying in (_UUID, _ADDRESS, _DATE):
        text = varying.sub(GAP, text)
    text = _WORD.sub(lambda word: GAP if _varies(word[0]) else word[0], text)
    return _GAPS.sub(GAP, _CURRENCY.sub("", text))


def _varies(word: str) -> bool:
    return any(letter.isdigit() for letter in word) or _RANDOM.fullmatch(word) is not None


def _error(step: StepEvidence, reason: str) -> tuple[str, str]:
    """Return the error for the digest, which must be the same in every release, and the words to show."""
    reported = sorted((attempt for attempt in step.attempts if not attempt.gained), key=lambda each: each.at)
    said = next((attempt for attempt in reversed(reported) if attempt.error.strip()), None)
    if said is None:
        if reported and reported[-1].outcome != AttemptOutcome.SUCCEEDED:
            return _named(reported[-1].outcome, "attempt")
        # The last attempt did not fail, so the cause is whatever was found afterwards.
        if any(check.result == CheckResult.DIFFERS for check in step.checks):
            return "its record differs", "its record did not match"
        return _named(reason, "reason")
    error = generalised(said.error)
    if status := _BARE_STATUS.fullmatch(said.error.strip()):
        # Keep the first digit, or nothing useful is left. One outage gives 502, 503 and 504 alike.
        error = ", ".join(filter(None, [f"HTTP {status[1]}xx", generalised(message_of(said.response))]))
    return error, error


def _named(value: str, table: str) -> tuple[str, str]:
    return value.replace("_", " "), label(value, table).text.lower()


def message_of(response: object) -> str:
    found = response.get("error") or response.get("message") if isinstance(response, dict) else None
    return found if isinstance(found, str) else message_of(found) if found else ""
