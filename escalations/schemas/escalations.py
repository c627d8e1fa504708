"""The request bodies about escalations, remediations and queues."""

from decimal import Decimal
from enum import StrEnum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from escalations.models.choices import Reason, Severity, Stopped
from escalations.schemas.queue_timing import Allowance, AnySeverity, PostedDeadlines, PostedHours, PostedLooks
from loose_ends_client.exact_json import storable
from loose_ends_client.redaction import has_redaction
from loose_ends_client.rules import Kind, ResultOutcome
from loose_ends_client.shortened import is_shortened
from transactions.models import Status
from transactions.schemas.evidence import (
    MOST_STEPS,
    FieldNames,
    PostedEvidence,
    PostedStep,
    PostedTransaction,
    distinct_ids,
)
from transactions.schemas.parsing import FieldError, Request, Wire, digest
from transactions.schemas.values import (
    AmountValue,
    AnyCase,
    Currency,
    FirstErrorOnly,
    Id,
    NotAFlag,
    OptionalId,
    Payload,
    RawText,
    RequiredText,
    Text,
    Time,
    Verbatim,
    clean_json,
    currency_code,
)

_LONGEST_URL = 8000
_MOST_LATER_EVIDENCE = 50

AnyKind = Annotated[Kind, AnyCase]
Kinds = Annotated[list[AnyKind], FirstErrorOnly]
Duration = Annotated[int, Field(ge=1, le=30 * 86400), NotAFlag]
Revision = Annotated[
    int,
    Field(ge=0, lt=2**31, description="The escalation's `revision` as the reviewer saw it."),
    NotAFlag,
]


class PostedPausedAction(Wire):
    """A step that the agent will not run until a person decides."""

    id: Id
    name: Text = ""
    destination: RawText = ""
    input: Payload = None
    consequence: Text = ""
    irreversible: bool | None = None
    editable: FieldNames | None = Field(
        default=None, description="The fields of `input` that a reviewer may change."
    )
    needs_approval: bool = Field(
        default=True,
        description="False if it only waits its turn. Once a request has said true, it stays true.",
    )

    def as_step(self) -> PostedStep:
        shared = ("id", "name", "input", "irreversible", "editable")
        return PostedStep.model_construct(None, **{name: getattr(self, name) for name in shared})


def approvals_needed(actions: list[PostedPausedAction]) -> dict[str, bool]:
    return {action.id: action.needs_approval for action in actions}


def _fits_a_request(url: str) -> str:
    if len(url) > _LONGEST_URL:
        raise ValueError(f"The limit is {_LONGEST_URL:,} characters.")
    return url.strip()


class NewEvidence(Request, PostedEvidence):
    """Steps and expectations, merged by `id` with those stored."""


class Handoff(Request):
    """What an agent knows when it stops."""

    key: Id = Field(
        description="The agent's name for this stop. A repeat keeps it; a new stop needs a new one."
    )
    title: RequiredText
    summary: RawText = ""
    reason: Annotated[Reason, AnyCase] = Reason.UNKNOWN_OUTCOME
    severity: Annotated[Severity, AnyCase] = Severity.NORMAL
    failed_step: OptionalId = ""
    remediations: Kinds | None = Field(default=None, description="The only kinds this agent can carry out.")
    paused_actions: Annotated[
        list[PostedPausedAction], Field(max_length=MOST_STEPS), AfterValidator(distinct_ids)
    ] = []
    state_snapshot: Payload = Field(default=None, description="The agent's memory, for people to read.")
    callback_url: Annotated[Verbatim, AfterValidator(_fits_a_request)] = Field(
        default="", description="On the origin of the agent's registered URL."
    )
    resume: Any = Field(
        default=None, description="Handed back by `start` alone. Not redacted: put no secrets here."
    )
    transaction: PostedTransaction = PostedTransaction()
    later_evidence: Annotated[list[NewEvidence], Field(max_length=_MOST_LATER_EVIDENCE), FirstErrorOnly] = (
        Field(
            default=[],
            exclude=True,
            description="For a handoff sent again after a restore: what followed it. No part of its content.",
        )
    )

    @model_validator(mode="after")
    def _one_input_per_action(self) -> Self:
        inputs = {step.id: step.input for step in self.transaction.steps if step.input is not None}
        for index, action in enumerate(self.paused_actions):
            listed = inputs.get(action.id, action.input)
            # If either input is shortened, a difference is accepted and marks the action as disputed.
            are_whole = not (is_shortened(listed) or is_shortened(action.input))
            if action.input is not None and are_whole and digest(listed) != digest(action.input):
                detail = (
                    f"The step “{action.id}” has the same id and other input. Each action needs its own id."
                )
                raise FieldError(["paused_actions", index, "id"], detail)
        return self

    @property
    def transaction_id(self) -> str:
        return self.transaction.id or self.key

    def without_defaults(self) -> Self:
        """Return a copy with the transaction's id and status blanked where they equal their defaults.

        A repeated handoff then has the same digest whether or not it spells them out.
        """
        usual = {"id": (self.key, ""), "status": (Status.RUNNING, None)}
        blanks = {
            name: blank for name, (value, blank) in usual.items() if getattr(self.transaction, name) == value
        }
        return self.model_copy(update={"transaction": self.transaction.model_copy(update=blanks)})

    @property
    def offered(self) -> list[Kind]:
        if self.remediations is not None:
            return list(dict.fromkeys(self.remediations))
        if self.reason == Reason.APPROVAL_REQUIRED:
            return [Kind.VERIFY, Kind.APPROVE, Kind.REJECT]
        return [Kind.VERIFY, Kind.RETRY, Kind.CONFIRM, Kind.COMPENSATE, Kind.ABORT]


class Result(Request, PostedEvidence):
    """How a remediation ended, with the attempts, checks and observations made in it."""

    outcome: Annotated[ResultOutcome, AnyCase] = Field(
        description="`failed` means that it stopped, and that the evidence here is all it did."
    )
    detail: RawText = ""
    still_running: bool = Field(
        default=False, description="The run may go on writing until `act_before`, despite this result."
    )


def _free_of_secrets(edits: dict[str, Any]) -> dict[str, Any]:
    # Evidence is still useful with a secret redacted. An edit is not: the agent would send "[redacted]".
    for step_id, values in edits.items():
        for name, value in values.items() if isinstance(values, dict) else ():
            if has_redaction(clean_json({name: value})):
                raise FieldError(
                    [step_id, name], "This looks like a secret, and secrets are never stored here."
                )
    return dict(storable(edits))


class Decision(Request):
    kind: AnyKind
    revision: Revision
    reason: Text = Field(default="", description="Needed for `skip`, `reject` and `abort`.")
    edits: Annotated[dict[Verbatim, Any], AfterValidator(_free_of_secrets)] = Field(
        default={},
        description="A step's id to new values of its `editable` fields, or a paused action's to false.",
    )


class ClosingByHand(Request):
    outcome: Annotated[Literal["happened", "did_not_happen", "attested", "unknown"], AnyCase] = Field(
        description="`happened` and `did_not_happen` are about the failed step. The evidence must show them."
    )
    revision: Revision
    reason: RequiredText
    stopped: Annotated[Stopped, AnyCase] | None = None


class SigningOff(Request):
    revision: Revision
    reason: Text = ""


class Note(Request):
    text: RequiredText


class CheckWithdrawal(Request):
    step: Id
    check: Annotated[int, NotAFlag] = Field(description="The `number` of one of the step's manual checks.")
    reason: RequiredText


class Renewal(Request):
    expires_at: Time
    reason: RequiredText


class Transfer(Request):
    """Give a `queue`, an `assignee`, or both."""

    queue: OptionalId = ""
    assignee: OptionalId = ""
    reason: RequiredText

    @model_validator(mode="after")
    def _goes_somewhere(self) -> Self:
        if not (self.queue + self.assignee).strip():
            raise FieldError(["queue"], "Give a queue or an assignee.")
        return self


class Hold(Request):
    until: Time
    reason: RequiredText


class Remark(Request):
    reason: Text = ""


class Erasure(Request):
    reason: RequiredText = Field(description="It goes on the timeline, so do not repeat what must go.")
    even_if_open: bool = Field(
        default=False, description="An open one can then only be checked, stopped or closed by hand."
    )


class Starting(Request):
    runner: Id = Field(description="Random text, new for each execution and never saved.")
    with_held: bool = Field(default=False, description="Also list the ids of the evidence that is stored.")


class Hindrance(StrEnum):
    NO_RECORD = auto()
    NO_CODE = auto()
    CODE_FAILS = auto()


class CannotStart(Request):
    reason: Annotated[Hindrance, AnyCase]


def _not_negative(amount: Decimal) -> Decimal:
    if amount < 0:
        raise ValueError("Give zero or more.")
    return amount


def _each_currency_once(posted: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    amounts, spellings = handler(posted), dict[str, str]()
    for name in posted:
        if spellings.setdefault(currency_code(name), name) != name:
            raise FieldError([name], "This currency is given twice.")
    return amounts


Thresholds = Annotated[
    dict[Currency, Annotated[AmountValue, AfterValidator(_not_negative)]],
    FirstErrorOnly,
    WrapValidator(_each_currency_once),
]


class SecondApproval(Wire):
    """Each field that is given replaces the stored one. An empty list or object turns it off."""

    kinds: Kinds | None = None
    from_amount: Thresholds | None = None


class StandingOrder(Wire):
    """Confirm what a connection finds as intended, in the caller's name. An empty object ends the order."""

    under_amount: Thresholds


class QueueChanges(Request):
    owner: Verbatim = ""
    second_approval: SecondApproval | None = None
    standing_order: StandingOrder | None = None
    absent_lasts_seconds: Duration | None = None
    start_within_seconds: Duration | None = None
    recurring_threshold: Annotated[int, Field(ge=2, le=1_000_000), NotAFlag] | None = Field(
        default=None, description="A cause recurs once this many transactions meet it in `recurring_days`."
    )
    recurring_days: Annotated[int, Field(ge=1, le=365), NotAFlag] | None = None
    retention_days: Annotated[int, Field(ge=0, le=36_500), NotAFlag] | None = Field(
        default=None, description="Evidence is erased this long after closing. 0 is the installation's time."
    )
    notify: list[Verbatim] | None = Field(
        default=None,
        max_length=10,
        description="apprise URLs of chats and pagers. They replace those stored, and are never shown.",
    )
    deadlines: dict[AnySeverity, PostedDeadlines] | None = Field(
        default=None, description="Times that are left out stay as they are."
    )
    working_hours: PostedHours | None = None
    chain: list[OptionalId] | None = Field(
        default=None,
        max_length=20,
        description="Whom a missed deadline reaches, in turn, before the owner. Rotas keep their places.",
    )
    claim_lapses_seconds: Allowance | None = None
    looks: PostedLooks | None = None
    open_to_transfers: bool | None = None

    def changes(self) -> dict[str, Any]:
        """Return the posted changes, keyed by the names of Queue's fields."""
        nested = {"looks", "notify", "second_approval", "standing_order"}
        changes = self.model_dump(exclude_defaults=True, exclude=nested)
        if self.standing_order:
            limits = self.standing_order.under_amount
            changes["standing_order_amounts"] = {code: f"{value:f}" for code, value in limits.items()}
        if self.working_hours:
            changes["working_hours"] = self.working_hours.stored()
        if self.looks:
            changes |= {f"looks_{name}": value for name, value in self.looks if value is not None}
        approval = self.second_approval
        if approval and approval.kinds is not None:
            changes["second_approval_kinds"] = [kind.value for kind in Kind if kind in approval.kinds]
        if approval and approval.from_amount is not None:
            changes["second_approval_amounts"] = {
                code: f"{value:f}" for code, value in approval.from_amount.items()
            }
        return changes
