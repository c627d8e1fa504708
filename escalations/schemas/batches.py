"""The request body that starts a batch."""

from functools import cached_property
from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, Field

from escalations.schemas.escalations import AnyKind, Revision
from transactions.schemas.parsing import FieldError, Request, Wire
from transactions.schemas.values import FirstErrorOnly, Id, NotAFlag, Text

MOST_ITEMS = 2000
DEFAULT_PER_SECOND = 5


class PostedItem(Wire):
    id: Id
    revision: Revision

    @cached_property
    def escalation_id(self) -> UUID | None:
        try:
            return UUID(self.id.strip())
        except ValueError:
            return None


def _once_each(items: list[PostedItem]) -> list[PostedItem]:
    revisions: dict[UUID | str, int] = {}
    for index, item in enumerate(items):
        if revisions.setdefault(item.escalation_id or item.id, item.revision) != item.revision:
            raise FieldError([index, "revision"], "This escalation is listed twice, with two revisions.")
    return items


class BatchDecision(Request):
    """One decision about the escalations listed, as they were at the revisions listed."""

    kind: AnyKind
    items: Annotated[
        list[PostedItem],
        Field(min_length=1, max_length=MOST_ITEMS),
        FirstErrorOnly,
        AfterValidator(_once_each),
    ]
    reason: Text = Field(default="", description="Needed for `skip`, `reject` and `abort`.")
    per_second: Annotated[float, Field(ge=0.01, le=1000, allow_inf_nan=False), NotAFlag] = DEFAULT_PER_SECOND

    @property
    def distinct_items(self) -> list[PostedItem]:
        return list({item.escalation_id or item.id: item for item in self.items}.values())
