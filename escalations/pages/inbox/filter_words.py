"""The words that the inbox shows for its filters and their values."""

from escalations.domain.labels import TABLES, Label, label
from escalations.models.batch_choices import Part
from transactions.schemas.values import plain_word

PART_LABELS = {
    Part.CONFIRM: Label("Did happen", "good"),
    Part.RETRY: Label("Did not happen", "info"),
    Part.DIFFERS: Label("Does not match", "bad"),
    Part.UNDONE: Label("Undone"),
    Part.UNKNOWN: Label("May have happened", "doubt"),
}
FILTER_NAMES = {
    "q": "Search",
    "queue": "Queue",
    "state": "Status",
    "verdict": "What is safe",
    "severity": "Severity",
    "outcome": "How it ended",
    "workflow": "Workflow",
    "agent": "Agent",
    "assignee": "Claimed by",
    "cause": "Same cause",
    "group": "In one group",
    "part": "The failed step",
    "currency": "Currency",
    "min_amount": "Amount from",
    "max_amount": "Amount up to",
    "older_than": "Older than",
    "newer_than": "Newer than",
    "from": "Arrived from",
    "to": "Arrived up to",
    "closed_from": "Closed from",
    "closed_to": "Closed up to",
    "open_on": "Open on",
    "system": "System",
    "pattern": "What went wrong",
    "remediation": "Decision",
    "late": "Overdue to",
    "missed": "Was overdue to",
    "closed": "Closed",
    "claimed": "Claimed",
    "ever_claimed": "Ever claimed",
    "failure": "A failure, not a request for approval",
    "unreconciled": "Not as intended",
    "retry_unneeded": "Retry not needed",
    "needs_sign_off": "To sign off",
    "in_question": "Closing is in question",
    "questioned": "Closing was questioned",
    "sample": "Sample data",
}
_VALUES = {
    "verdict": {**TABLES["retry"], **TABLES["verdict"]},
    "part": PART_LABELS,
    **{name: TABLES[name] for name in ("state", "severity", "outcome", "pattern")},
}


def filter_name(name: str) -> str:
    return FILTER_NAMES.get(name) or name.replace("_", " ").capitalize()


def filter_value(name: str, text: str) -> str:
    if name == "remediation":
        kind, _, state = map(plain_word, text.partition(":"))
        return ", ".join(
            filter(None, [label(kind, "kind").text, label(state, "decision_state").text.lower()])
        )
    if name in _VALUES:
        return " or ".join(str(_VALUES[name].get(plain_word(each), each)) for each in text.split(","))
    return text


def chip_text(name: str, text: str) -> str:
    # A cause's digest means nothing to a reader.
    is_digest = name in ("cause", "group")
    return filter_name(name) if is_digest else f"{filter_name(name)}: {filter_value(name, text)}"
