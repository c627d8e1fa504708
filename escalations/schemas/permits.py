"""The request bodies of permits and their results."""

from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from escalations.schemas.held_names import Touches
from loose_ends.core.refusals import Invalid
from loose_ends_client.exact_json import dumps
from transactions.schemas.evidence import (
    MOST_RECORDS,
    PostedAttempt,
    PostedCheck,
    PostedStep,
    PostedTransaction,
    consistent_ids,
)
from transactions.schemas.parsing import Request
from transactions.schemas.values import FirstErrorOnly, Id, NotAFlag, OptionalId, PastTime

LONGEST_PERMIT_SECONDS = 3600


class PermitTransaction(PostedTransaction):
    """The transaction that the write belongs to. Its `status` is set only by `PUT /transactions/{id}`."""

    id: Id = Field(description="The same for every delivery of this job, such as the order's number.")


class PermitRequest(Request):
    """A request to make one attempt at one step."""

    transaction: PermitTransaction
    step: PostedStep
    runner: Id = Field(description="Random text, new for each execution and never saved.")
    seconds: Annotated[float, Field(gt=0, le=LONGEST_PERMIT_SECONDS, allow_inf_nan=False), NotAFlag] = Field(
        default=60, description="How long the write may take."
    )
    touches: Touches = Field(
        default=[], description="Names for what the write changes, such as `order:1042`."
    )
    remediation: UUID | None = Field(
        default=None, description="The id of the remediation that this `runner` started and is carrying out."
    )
    claim_holder: OptionalId = Field(
        default="", description="The `holder` with which the caller claimed this transaction, if it did."
    )
    _unredacted_input: Any = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_unredacted_input(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        request = handler(data)
        _refuse_misplaced_touches(data)
        request._unredacted_input = data["step"].get("input")  # noqa: SLF001
        return request

    @property
    def unredacted_input(self) -> Any:
        """The step's input as it was sent. It may hold secrets, so only a keyed digest of it is stored."""
        return self._unredacted_input

    @property
    def size(self) -> int:
        return len(dumps(self.model_dump(include={"transaction", "step"}, exclude_defaults=True)))

    @property
    def steps(self) -> dict[str, PostedStep]:
        """Every step in the request, in order, by its path."""
        declared = {f"transaction.steps[{index}]": each for index, each in enumerate(self.transaction.steps)}
        # If the step is also among those, it takes that place, but its own fields are merged first.
        steps = {}
        for path, each in declared.items():
            if each.id == self.step.id:
                steps["step"] = self.step
            steps[path] = each
        return steps | {"step": self.step}


def _refuse_misplaced_touches(data: dict[str, Any]) -> None:
    """Other unknown fields are ignored with a warning. This one would let a write go ahead with no names."""
    for prefix, fields in (("", data), ("step.", data["step"]), ("transaction.", data["transaction"])):
        for name, value in fields.items():
            if value and name.lower().startswith("touch") and prefix + name != "touches":
                raise Invalid(prefix + name, "Give the names as `touches`, beside `transaction` and `step`.")


class PermitResult(Request, PostedAttempt):
    """How the permitted attempt ended, with any checks made since."""

    at: PastTime | None = Field(default=None, description="When it ended. Default: on arrival.")  # type: ignore[assignment]
    checks: Annotated[list[PostedCheck], FirstErrorOnly, AfterValidator(consistent_ids)] = Field(
        default=[], max_length=MOST_RECORDS
    )
