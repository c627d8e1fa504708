"""Format times, durations and names for explanations."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from loose_ends_client.rules.records import Conditions, Step
from loose_ends_client.rules.vocabulary import CheckMethod, CheckResult, StepState

_LONGEST_NAME = 80
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_METHOD_NAMES = {
    CheckMethod.STATUS_ENDPOINT: "a status check",
    CheckMethod.CLIENT_REFERENCE: "a lookup by reference",
    CheckMethod.RECORD_READ: "a check of the record",
    CheckMethod.MANUAL: "a check by hand",
    CheckMethod.SEARCH: "a search",
    CheckMethod.SELF_REPORT: "the agent's own account",
}

# Each follows "the check".
CHECK_FINDINGS: dict[str, str] = {
    CheckResult.PRESENT: "found it",
    CheckResult.ABSENT: "did not find it",
    CheckResult.DIFFERS: "found that it does not match",
    CheckResult.UNDONE: "found it undone",
    CheckResult.INCONCLUSIVE: "could not tell",
}
# Each follows a step's name.
NOT_DONE = {
    StepState.COMPENSATED: "has been undone",
    StepState.ABSENT: "did not happen",
    StepState.DIFFERS: "does not match what was intended",
    StepState.SUBMITTED: "is not known to have happened",
    StepState.UNRESOLVED: "is not known to have happened",
    StepState.REJECTED: "was refused",
    StepState.PREPARED: "has not run",
}


def clock(moment: datetime, conditions: Conditions) -> str:
    local, today = moment.astimezone(conditions.zone), conditions.now.astimezone(conditions.zone)
    text = f"{local.time().isoformat('seconds')} {local.tzname() or ''}"
    if local.date() != today.date():
        text += f" on {local.day} {_MONTHS[local.month - 1]}"
    return text if local.year == today.year else f"{text} {local.year}"


def span(duration: timedelta) -> str:
    seconds = round(duration.total_seconds())
    for size, unit, part_size, part in ((86400, "d", 3600, "h"), (3600, "h", 60, "min"), (60, "min", 1, "s")):
        if seconds >= size:
            whole, rest = seconds // size, seconds % size // part_size
            return f"{whole} {unit} {rest} {part}" if rest else f"{whole} {unit}"
    return f"{seconds} s"


def look(method: CheckMethod) -> str:
    return _METHOD_NAMES[method]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def quoted(name: str) -> str:
    return f"“{name}”" if len(name) <= _LONGEST_NAME else f"“{name[:_LONGEST_NAME]}…”"


def named(step: Step) -> str:
    return quoted(step.name or step.id)


def listed(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
