"""The request body for a queue's rota."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, PlainValidator, WithJsonSchema

from escalations.schemas.queue_timing import zone_name
from transactions.schemas.parsing import Request
from transactions.schemas.values import NotAFlag

Name = Annotated[str, Field(min_length=1, max_length=254, pattern=r"^[^\x00]*$")]


def _zone_or_none(value: Any) -> str:
    return zone_name(value) if str(value).strip() else ""


class RotaSettings(Request):
    """Fields that are left out stay as they are."""

    model_config = ConfigDict(extra="forbid")

    url: str = Field(
        "", max_length=2000, repr=False, description="The iCalendar feed, `webcal` or `https`. Never shown."
    )
    time_zone: Annotated[str, PlainValidator(_zone_or_none), WithJsonSchema({"type": "string"})] | None = (
        Field(None, description="For all-day events and local times, if the feed names no time zone.")
    )
    people: dict[Name, Name] | None = Field(
        None, max_length=200, description="A name in the feed to a person's email. It replaces those stored."
    )
    step: Annotated[int, Field(ge=1, le=100), NotAFlag] | None = Field(
        None, description="Its place in the escalation chain, counting rotas and people from 1."
    )
