"""The request bodies for a queue's deadlines, working hours and automatic checks."""

import re
from datetime import date
from functools import cache
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator

from escalations.domain.timing.working_hours import DAYS
from escalations.models.choices import Severity
from transactions.schemas.parsing import FieldError, Wire
from transactions.schemas.values import AnyCase, FirstErrorOnly, NotAFlag

LONGEST_DAYS = 90
_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@cache
def time_zones() -> dict[str, str]:
    """Return the names of the time zones, keyed by their lower-case form."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def zone_name(value: Any) -> str:
    if found := time_zones().get(str(value).strip().lower().replace(" ", "_")):
        return found
    raise ValueError("Give a time zone's name, such as Europe/Berlin or America/New_York.")


def _day(value: Any) -> str:
    typed = str(value).strip().lower()
    if len(typed) >= 3 and any(name.startswith(typed) for name in _DAY_NAMES):
        return typed[:3]
    raise ValueError(f"Give a day of the week: {', '.join(DAYS)}.")


def _time_of_day(value: Any) -> str:
    if found := re.fullmatch(r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])(:00)?", str(value).strip()):
        return f"{int(found[1]) % 24:02}:{found[2]}"
    raise ValueError("Give a time of day on the 24-hour clock, such as 09:00 or 17:30.")


def _date(value: Any) -> str:
    try:
        return date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError("Give a date as year, month and day, such as 2027-12-25.") from None


_TEXT = WithJsonSchema({"type": "string"})
Allowance = Annotated[int, Field(ge=1, le=LONGEST_DAYS * 86400), NotAFlag]
AnySeverity = Annotated[Severity, AnyCase]
TimeOfDay = Annotated[str, PlainValidator(_time_of_day), _TEXT]


class Setting(Wire):
    """A base for settings that refuses unknown fields, so that a misspelt setting is not silently ignored."""

    model_config = ConfigDict(extra="forbid")


class PostedDeadlines(Setting):
    claim_seconds: Allowance | None = None
    close_seconds: Allowance | None = None


class PostedHours(Setting):
    """Replaces the stored hours. An empty object turns them off."""

    time_zone: Annotated[str, PlainValidator(zone_name), _TEXT] = ""
    days: Annotated[list[Annotated[str, PlainValidator(_day), _TEXT]], FirstErrorOnly] = list(DAYS[:5])
    start: TimeOfDay = "09:00"
    end: TimeOfDay = "17:00"
    holidays: Annotated[
        list[Annotated[str, PlainValidator(_date), _TEXT]], Field(max_length=400), FirstErrorOnly
    ] = []
    severities: Annotated[list[AnySeverity], FirstErrorOnly] = Field(
        default=list(Severity), description="The others are counted round the clock."
    )

    @model_validator(mode="after")
    def _has_working_time(self) -> Self:
        if self.model_fields_set and not self.time_zone:
            raise FieldError(["time_zone"], "Working hours need a time zone, such as Europe/Berlin.")
        if not self.days:
            raise FieldError(["days"], "Give at least one working day.")
        start, end = (int(text[:2]) * 60 + int(text[3:]) for text in (self.start, self.end))
        if 0 < (end - start) % (24 * 60) < 60:
            raise FieldError(["end"], "A working day must last at least an hour.")
        return self

    def stored(self) -> dict[str, Any]:
        tidy = {
            "days": [day for day in DAYS if day in self.days],
            "holidays": sorted(set(self.holidays)),
            "severities": [severity.value for severity in Severity if severity in self.severities],
        }
        return self.model_dump() | tidy if self.time_zone else {}


class PostedLooks(Setting):
    """Each field that is given replaces the stored one."""

    per_escalation: Annotated[int, Field(ge=0, le=100, description="0 turns them off."), NotAFlag] | None = (
        None
    )
    every_seconds: Allowance | None = None
    per_minute: Annotated[int, Field(ge=1, le=1000, description="For the whole queue."), NotAFlag] | None = (
        None
    )
