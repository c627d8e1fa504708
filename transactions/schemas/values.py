"""Field types for requests. Each accepts the forms that common libraries emit, and normalises them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from django.utils import timezone
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from loose_ends_client import exact_json
from loose_ends_client.redaction import redact, redact_again, redact_text

LONGEST_ID = 255
FURTHEST_AHEAD = timedelta(minutes=5)
_MOST_DIGITS = 40
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Agents write the year 9999 for "never". This leaves room to show it in any time zone.
_NEVER = datetime(9999, 12, 30, tzinfo=UTC)
_UNIX_TIME = re.compile(r"\d{9,}(\.\d+)?", re.ASCII)
# Java names the zone after the offset, and Ruby writes UTC in its place.
_ZONE_NAME = re.compile(r"\[[\w/+-]{1,64}\]$")
_GROUPED_AMOUNT = re.compile(r"-?\d{1,3}(?P<group>[,.'\s])\d{3}(?:(?P=group)\d{3})*(?!(?P=group))[.,]\d+")


def clean_text(text: str) -> str:
    """Redact secrets from free text, and escape the characters that PostgreSQL cannot store."""
    cleaned: str = _clean(text, redact_text)
    return cleaned


def clean_json(value: Any) -> Any:
    return _clean(value, redact)


def _clean(value: Any, remove_secrets: Callable[..., Any]) -> Any:
    # Redact first: an escaped NUL joins the word after it, which would hide a secret that starts there.
    redacted = remove_secrets(value, extra_fields=settings.REDACT_FIELDS)
    # Redact again, so that what an agent reads and sends back is cleaned to the same text.
    return exact_json.storable(redacted, partial(redact_again, extra_fields=settings.REDACT_FIELDS))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, Decimal)) and not isinstance(value, bool)


def _as_written(value: Any) -> str:
    if not isinstance(value, str) and not _is_number(value):
        raise ValueError("Give text or a number.")
    return str(value)


def _verbatim(value: Any) -> str:
    return str(exact_json.storable(_as_written(value)))


def _text(value: Any) -> str:
    return clean_text(_as_written(value))


def _optional_id(value: Any) -> str:
    text = _verbatim(value)
    if len(text) > LONGEST_ID:
        raise ValueError(f"The limit is {LONGEST_ID} characters, and this has {len(text):,}.")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("This cannot be empty.")
    return text


def raw_text(value: Any) -> str:
    # An SDK's error is as often an object as a string.
    return (
        clean_text(value)
        if isinstance(value, str)
        else exact_json.dumps(clean_json(value), ensure_ascii=False)
    )


def plain_word(value: Any) -> Any:
    return value.strip().lower().replace(" ", "_").replace("-", "_") if isinstance(value, str) else value


def _iso_time(text: str) -> datetime:
    return datetime.fromisoformat(_ZONE_NAME.sub("", text.strip().upper()).replace(" UTC", "Z"))


def _time(value: Any) -> datetime:
    if _is_number(value) or (isinstance(value, str) and _UNIX_TIME.fullmatch(value.strip())):
        seconds = Decimal(str(value))
        if not 0 <= seconds <= (_NEVER - _EPOCH).total_seconds() + 2 * 86400:
            raise ValueError("This is out of range for Unix seconds. If it is milliseconds, divide by 1,000.")
        return _EPOCH + min(timedelta(microseconds=int(seconds * 1_000_000)), _NEVER - _EPOCH)
    try:
        moment = value if isinstance(value, datetime) else _iso_time(value)
    except (ValueError, AttributeError):
        raise ValueError(
            "Give ISO 8601 with an offset, such as 2026-03-02T09:14:33Z, or Unix seconds."
        ) from None
    if moment.tzinfo is None:
        raise ValueError(
            "This time has no offset, so its time zone is unknown. Add Z for UTC, or such as +01:00."
        )
    if moment < _EPOCH:
        raise ValueError("This time is before 1970. Leave the field out if there is no time to give.")
    return min(moment, _NEVER).astimezone(UTC)


def _not_ahead(moment: datetime) -> datetime:
    if moment > timezone.now() + FURTHEST_AHEAD:
        raise ValueError(
            "This time is over 5 minutes ahead of the server's clock. Check the clock and the offset."
        )
    return moment


def read_amount(value: Any) -> Decimal:
    text = _verbatim(value).strip()
    if grouped := _GROUPED_AMOUNT.fullmatch(text):
        text = text.replace(grouped["group"], "").replace(",", ".")
    try:
        amount = Decimal(text)
    except InvalidOperation:
        hint = "A comma alone could mark thousands or decimals. " if "," in text else ""
        raise ValueError(f"{hint}Give a number with a point for decimals, such as 1240.00.") from None
    exponent = amount.as_tuple().exponent
    if not isinstance(exponent, int) or exponent < -_MOST_DIGITS or amount.adjusted() >= _MOST_DIGITS:
        raise ValueError(
            f"Give a finite number. The limit is {_MOST_DIGITS} digits on each side of the point."
        )
    return Decimal(f"{amount:f}")


def currency_code(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9]{2,9}", value.strip()):
        raise ValueError("Give a currency code, such as EUR.")
    return value.strip().upper()


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Give a number.")
    return value


_STRING = WithJsonSchema({"type": "string"})
_ID = {"type": ["string", "integer"], "maxLength": LONGEST_ID}

# Ids, keys and references are never redacted: they are how people find the record again.
Verbatim = Annotated[str, PlainValidator(_verbatim), _STRING]
OptionalId = Annotated[str, PlainValidator(_optional_id), WithJsonSchema(_ID)]
Id = Annotated[
    str, PlainValidator(_optional_id), AfterValidator(_not_blank), WithJsonSchema(_ID | {"minLength": 1})
]
Text = Annotated[str, PlainValidator(_text), _STRING]
RequiredText = Annotated[Text, AfterValidator(_not_blank), WithJsonSchema({"type": "string", "minLength": 1})]
RawText = Annotated[str, PlainValidator(raw_text), _STRING]
Payload = Annotated[Any, AfterValidator(clean_json)]
NotAFlag = BeforeValidator(_not_a_flag)
# Pydantic would build an error for each of a million bad items, which takes seconds and a gigabyte.
FirstErrorOnly = Field(fail_fast=True)
AnyCase = BeforeValidator(plain_word)
Time = Annotated[
    datetime,
    BeforeValidator(_time),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number", "minimum": 0}]}),
]
PastTime = Annotated[Time, AfterValidator(_not_ahead)]
Seconds = Annotated[float, Field(ge=0, le=315_360_000, allow_inf_nan=False), NotAFlag]
AmountValue = Annotated[Decimal, BeforeValidator(read_amount), WithJsonSchema({"type": ["string", "number"]})]
Currency = Annotated[
    str, PlainValidator(currency_code), WithJsonSchema({"type": "string", "examples": ["EUR"]})
]
