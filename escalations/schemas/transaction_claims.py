"""The bodies with which an agent claims a transaction's id, and says how the transaction ended."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from escalations.models.transaction_claim import Ending
from transactions.schemas.parsing import FieldError, Request
from transactions.schemas.values import AnyCase, FirstErrorOnly, Id, NotAFlag, OptionalId, Text

_TWO_YEARS = 2 * 366 * 86400


class _AboutTransaction(Request):
    transaction_id: Id
    holder: Id = Field(description="Random text, new for each transaction and saved with its progress.")
    workflow: Text = ""
    step_ids: Annotated[list[Id], FirstErrorOnly] = Field(default=[], max_length=200)
    argument_digests: dict[Id, Id] = Field(
        default={}, max_length=100, description="By name. A caller whose digests differ is refused."
    )


class TransactionClaiming(_AboutTransaction):
    seconds: Annotated[float, NotAFlag] = Field(
        default=300, gt=0, le=_TWO_YEARS, description="For how long from now the holder may write."
    )
    resuming: bool = Field(
        default=False, description="The holder has begun already, so progress that is recorded is its own."
    )
    undoing: bool = Field(default=False, description="The holder is about to undo steps.")


class TransactionEnding(_AboutTransaction):
    ending: Annotated[Ending, AnyCase]
    escalation_key: OptionalId = Field(default="", description="With `escalated`, the handoff's key.")

    @model_validator(mode="after")
    def _names_its_escalation(self) -> Self:
        if (self.ending == Ending.ESCALATED) != bool(self.escalation_key):
            raise FieldError(["escalation_key"], "Give this if the ending is escalated, and only then.")
        return self
