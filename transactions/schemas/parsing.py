"""Validates parsed JSON against a request schema, and names each invalid field in the error."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from loose_ends.core.refusals import Invalid
from loose_ends_client.redaction import examining_at_most
from loose_ends_client.shortened import digest as digest
from transactions.schemas.values import clean_text

_TOO_MANY_SECRETS = (
    "This request has too many secrets, or things like them, to examine each. Some texts were redacted whole."
)
_MOST_NAMED = 20
_LONGEST_NAME = 80
_MESSAGES = {
    "missing": "This field is required.",
    "extra_forbidden": "There is no such field here.",
    "model_type": "Give a JSON object here.",
    "dict_type": "Give a JSON object here.",
    "list_type": "Give a JSON array here.",
}


class Wire(BaseModel):
    """A posted object. `null` is the same as leaving a field out, as is a workflow tool's empty string."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {
            name: value
            for name, value in data.items()
            if value is not None and (value != "" or cls._reads_empty_text(name))
        }

    @classmethod
    def _reads_empty_text(cls, name: str) -> bool:
        field = cls.model_fields.get(name)
        return field is not None and (field.is_required() or field.annotation is Any)


class Request(Wire):
    """A whole request body."""

    _warnings: list[str] = PrivateAttr(default_factory=list)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def content(self) -> dict[str, Any]:
        """Return the posted fields without defaults, so that adding a field later changes no digest."""
        return self.model_dump(exclude_defaults=True)


class FieldError(ValueError):
    """Raised by a validator of a whole object, to name the invalid field inside it."""

    def __init__(self, path: Sequence[str | int], detail: str) -> None:
        super().__init__(detail)
        self.path = tuple(path)


RequestT = TypeVar("RequestT", bound=Request)


def read(schema: type[RequestT], data: Any) -> RequestT:
    try:
        with examining_at_most() as redaction:
            request = schema.model_validate(data)
    except ValidationError as error:
        first, *more = map(_named, error.errors(include_url=False, include_input=False)[:_MOST_NAMED])
        raise Invalid(*first, more=more) from None
    unknown = islice(_unknown_fields(request, data, ()), _MOST_NAMED)
    warnings = [f"{path} is not a known field, and was ignored." for path in unknown]
    request._warnings = warnings + [_TOO_MANY_SECRETS] * redaction.was_passed  # noqa: SLF001
    return request


def _named(error: ErrorDetails) -> tuple[str, str]:
    context = error.get("ctx", {})
    cause = context.get("error")
    inside = cause.path if isinstance(cause, FieldError) else ()
    if cause:
        detail = str(cause)
    elif error["type"] == "too_long":
        detail = f"The limit is {context['max_length']:,} items."
    else:
        detail = _MESSAGES.get(error["type"], error["msg"].replace("Input should", "This should") + ".")
    return _path((*error["loc"], *inside)), detail


def _path(parts: Sequence[str | int]) -> str:
    names = (
        f"[{p}]" if isinstance(p, int) else f".{clean_text(p)[:_LONGEST_NAME]}" for p in parts if p != "[key]"
    )
    return "".join(names).removeprefix(".")


@cache
def _nested(schema: type[Wire]) -> frozenset[str]:
    """Return the names of the fields that hold nested objects."""
    return frozenset(name for name, field in schema.model_fields.items() if _holds_wire(field.annotation))


def _holds_wire(annotation: Any) -> bool:
    is_wire = isinstance(annotation, type) and issubclass(annotation, Wire)
    return is_wire or any(map(_holds_wire, get_args(annotation)))


def _unknown_fields(parsed: Any, data: Any, path: tuple[str | int, ...]) -> Iterator[str]:
    if isinstance(parsed, list) and parsed and isinstance(parsed[0], Wire):
        for index, (item, item_data) in enumerate(zip(parsed, data, strict=True)):
            yield from _unknown_fields(item, item_data, (*path, index))
    elif isinstance(parsed, Wire) and isinstance(data, dict):
        known, nested = type(parsed).__pydantic_fields__, _nested(type(parsed))
        for name, value in data.items():
            if name not in known:
                yield _path((*path, name))
            elif name in nested and isinstance(value, (dict, list)):
                yield from _unknown_fields(getattr(parsed, name), value, (*path, name))
