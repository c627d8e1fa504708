"""The schema of a transaction and its evidence."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from loose_ends_client import rules
from transactions.models import Status
from transactions.schemas.parsing import FieldError, Wire
from transactions.schemas.values import (
    AmountValue,
    AnyCase,
    Currency,
    FirstErrorOnly,
    Id,
    NotAFlag,
    OptionalId,
    PastTime,
    Payload,
    RawText,
    Seconds,
    Text,
    Time,
    Verbatim,
    raw_text,
)

MOST_STEPS = 200
MOST_RECORDS = 5000
MOST_FACTS = 50_000
_STATUS_CODE = re.compile(r"-?\d{1,6}(\.0+)?", re.ASCII)

FieldNames = Annotated[list[Verbatim], FirstErrorOnly]


def distinct_ids(items: list[Any]) -> list[Any]:
    seen = set()
    for index, item in enumerate(items):
        if item.id in seen:
            raise FieldError([index, "id"], f"The id “{item.id}” is used twice. Each needs its own.")
        seen.add(item.id)
    return items


def consistent_ids(items: Sequence[Any]) -> Sequence[Any]:
    first: dict[str, Any] = {}
    for index, item in enumerate(items):
        if item.id and first.setdefault(item.id, item) != item:
            raise FieldError([index, "id"], f"The id “{item.id}” is used twice, with different content.")
    return items


class PostedAttempt(Wire):
    """One execution of a step."""

    at: PastTime = Field(description="When it ended.")
    outcome: Annotated[rules.AttemptOutcome, AnyCase] = Field(
        description="Only `rejected` and `not_sent` mean that nothing can have been written."
    )
    id: OptionalId = ""
    input: Payload = Field(default=None, description="Only if it was not the step's.")
    idempotency_key: OptionalId = Field(default="", description="Only if it was not the step's.")
    status_code: int | None = None
    error: RawText = ""
    response: Payload = None

    @model_validator(mode="before")
    @classmethod
    def _keep_other_status_as_text(cls, data: Any) -> Any:
        # gRPC's codes have names, and a data frame writes NaN for none. No rule reads the code.
        code = data.get("status_code") if isinstance(data, dict) else None
        if code in (None, "") or _STATUS_CODE.fullmatch(str(code)):
            return data
        error = f"Status {raw_text(code)}. {raw_text(data.get('error') or '')}"
        return data | {"status_code": None, "error": error.strip()}


class PostedCheck(Wire):
    """One look at the system afterwards."""

    at: PastTime
    method: Annotated[rules.CheckMethod, AnyCase]
    result: Annotated[rules.CheckResult, AnyCase]
    id: OptionalId = ""
    authoritative: bool | None = None
    lag_seconds: Seconds = Field(
        default=0, description="How far behind its writes this view of the system can be."
    )
    reference: Verbatim = ""
    detail: RawText = Field(default="", description="For a `manual` check, where the person looked.")
    duplicate: bool = Field(default=False, description="It `differs` because it happened more than once.")

    @model_validator(mode="after")
    def _duplicate_differs(self) -> Self:
        if self.duplicate and self.result != rules.CheckResult.DIFFERS:
            raise FieldError(["result"], "The result of a check that finds a duplicate is `differs`.")
        return self


class PostedIdempotency(Wire):
    key: OptionalId = ""
    expires_at: Time | None = None
    replays_errors: bool | None = Field(
        default=None, description="The provider answers a repeat with the first error."
    )


class PostedStep(Wire):
    """One write to one system."""

    id: Id
    name: Text = ""
    system: Text = ""
    input: Payload = None
    editable: FieldNames | None = Field(
        default=None, description="The fields of `input` that a reviewer may change."
    )
    compensation: Text = Field(default="", description="What undoing it would do.")
    undoes: OptionalId = Field(default="", description="The id of the step that this one undoes.")
    irreversible: bool | None = None
    commit_point: bool | None = None
    settle_seconds: Seconds | None = Field(
        default=None, description="How late a write can still land. Default: 120."
    )
    idempotency: PostedIdempotency = PostedIdempotency()
    attempts: Annotated[list[PostedAttempt], FirstErrorOnly, AfterValidator(consistent_ids)] = Field(
        default=[], max_length=MOST_RECORDS
    )
    checks: Annotated[list[PostedCheck], FirstErrorOnly, AfterValidator(consistent_ids)] = Field(
        default=[], max_length=MOST_RECORDS
    )
    records_left_out: Annotated[int, Field(ge=0, lt=2**63), NotAFlag] = Field(
        default=0, description="How many attempts and checks did not fit in the request. People are told."
    )


class PostedExpectation(Wire):
    """A fact that must be true at the end, beside what was observed."""

    id: Id
    description: Text = ""
    system: Text = ""
    step: OptionalId = ""
    expected: Payload = None
    observed: Payload = None
    observed_at: PastTime | None = Field(default=None, description="Default: on arrival.")


def _within_limits(steps: Any) -> Any:
    """Refuse too many steps or records before validating any of them, which would be slow."""
    if isinstance(steps, list) and len(steps) > 2 * MOST_STEPS:
        raise ValueError(f"The limit is {MOST_STEPS} steps, and their undos.")
    objects = [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
    records = (step.get(name) for step in objects for name in ("attempts", "checks"))
    if sum(len(each) for each in records if isinstance(each, list)) > MOST_RECORDS:
        raise ValueError(f"The limit is {MOST_RECORDS:,} attempts and checks in one request.")
    return steps


class PostedEvidence(Wire):
    steps: Annotated[
        list[PostedStep],
        Field(max_length=2 * MOST_STEPS),
        BeforeValidator(_within_limits),
        AfterValidator(distinct_ids),
    ] = []
    expectations: Annotated[
        list[PostedExpectation], Field(max_length=MOST_FACTS), FirstErrorOnly, AfterValidator(distinct_ids)
    ] = []


class PostedAuthority(Wire):
    granted_by: Text = ""
    scope: Text = ""
    expires_at: Time | None = None


class PostedAmount(Wire):
    value: AmountValue = Field(description="In whole units, such as 1240.00, not in cents.")
    currency: Currency


class PostedPrecondition(Wire):
    description: Text = ""
    met: bool | None = None
    at: PastTime | None = None


class PostedTransaction(PostedEvidence):
    """One business commitment across systems."""

    id: OptionalId = Field(default="", description="Default: the handoff's `key`.")
    workflow: Text = ""
    intent: Text = ""
    status: Annotated[Status, AnyCase] | None = None
    due_at: Time | None = None
    authority: PostedAuthority = PostedAuthority()
    amount: PostedAmount | None = None
    references: Annotated[dict[Verbatim, Verbatim | None], FirstErrorOnly] = {}
    preconditions: Annotated[list[PostedPrecondition], Field(max_length=MOST_FACTS), FirstErrorOnly] = []
