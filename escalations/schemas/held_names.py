"""The `touches` of a request for a permit, and the body of a release."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from transactions.schemas.parsing import Request
from transactions.schemas.values import FirstErrorOnly, Id, RequiredText

MOST_IN_A_REQUEST = 100


def _as_list(value: Any) -> Any:
    if isinstance(value, list) and len(value) > MOST_IN_A_REQUEST:
        raise ValueError(f"A step can touch {MOST_IN_A_REQUEST} names, and this has {len(value):,}.")
    return [value] if isinstance(value, str) else value


Touches = Annotated[
    list[Annotated[Id, AfterValidator(str.strip)]],
    FirstErrorOnly,
    Field(json_schema_extra={"maxItems": MOST_IN_A_REQUEST}),
    BeforeValidator(_as_list),
]


class Release(Request):
    reason: RequiredText = Field(description="Why other work may safely use the name.")
