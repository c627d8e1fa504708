"""The request bodies about recorded transactions, patterns and recurring failures."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from escalations.models.choices import RecurringStatus, Severity, Stopped
from escalations.schemas.escalations import Kinds, PostedPausedAction
from loose_ends_client.redaction import has_redaction
from loose_ends_client.rules import Pattern
from transactions.schemas.evidence import MOST_STEPS, PostedTransaction, distinct_ids
from transactions.schemas.parsing import Request
from transactions.schemas.values import (
    AnyCase,
    FirstErrorOnly,
    OptionalId,
    RequiredText,
    Text,
    Verbatim,
    clean_text,
)

_LONGEST_URL = 2000


class Recording(Request, PostedTransaction):
    """A transaction as it stands. The last five fields are for the escalation that its silence would open."""

    id: OptionalId = Field(default="", description="Optional. It must be the id in the URL.")
    title: Text = ""
    severity: Annotated[Severity, AnyCase] | None = None
    remediations: Kinds | None = Field(default=None, description="The only kinds this agent can carry out.")
    paused_actions: Annotated[
        list[PostedPausedAction], Field(max_length=MOST_STEPS), FirstErrorOnly, AfterValidator(distinct_ids)
    ] = Field(default=[], description="Steps that the agent will not run until a person decides.")
    # Left out of the content, which can reach the timeline.
    resume: Any = Field(
        default=None,
        exclude=True,
        description="Handed back by `start` alone. Not redacted: put no secrets here.",
    )

    def if_silent(self) -> dict[str, Any]:
        """Return the fields for the escalation that is opened if the agent becomes overdue."""
        paused = {
            action.id: {"destination": action.destination, "consequence": action.consequence}
            for action in self.paused_actions
        }
        given = {
            "title": self.title[:300] or None,
            "severity": self.severity,
            "remediations": self.remediations and list(dict.fromkeys(self.remediations)),
            "paused_actions": paused or None,
            "resume": self.resume,
        }
        return {name: value for name, value in given.items() if value is not None}


class Correction(Request):
    pattern: Annotated[Pattern, AnyCase]
    applies: bool = Field(description="True puts the label on, and false takes it off.")
    reason: RequiredText


class StopJudgement(Request):
    stopped: Annotated[Stopped, AnyCase]
    reason: Text = ""


def _web_address(text: str) -> str:
    """Validate an http or https URL. People will click it, so `javascript:` and the like are refused."""
    url = text.strip()
    if not url:
        return url
    if len(url) > _LONGEST_URL:
        raise ValueError(f"The limit is {_LONGEST_URL:,} characters.")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in url or not url.isprintable():
        raise ValueError("Give a whole address that begins with https:// or http://, with no spaces.")
    if "@" in parts.netloc or has_redaction(clean_text(url)):
        raise ValueError("This address seems to hold a password or a token. Give it without.")
    return url


class RecurringChanges(Request):
    """Fields that are left out stay as they are."""

    owner: Verbatim = Field(default="", description="The email of a reviewer or manager of its queue.")
    status: Annotated[RecurringStatus, AnyCase] | None = None
    fix_url: Annotated[Verbatim, AfterValidator(_web_address)] | None = Field(
        default=None, description="An http or https address. An empty text removes it."
    )

    @classmethod
    def _reads_empty_text(cls, name: str) -> bool:
        return name == "fix_url"
