"""Read the policy file. A mistake is refused with its line, its key and its cause."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from ... import rules
from ...errors import UsageError
from ...record import Json
from .templates import names_in

Place = Sequence[str | int]
Access = Literal["read", "write", "approval", "hidden"]

_CAUSES = {
    "missing": "This is missing.",
    "string_type": "This must be text in quotes.",
    "string_too_short": "This is empty.",
    "bool_type": "This must be true or false, with no quotes.",
    "float_type": "This must be a number, with no quotes.",
    "decimal_parsing": 'This must be a number such as "100.00", with no currency and no comma.',
    "model_type": "This must be a table.",
    "dict_type": "This must be a table.",
}


def _of_the_call(template: Any) -> Any:
    if late := [name for name in names_in(template) if name.partition(".")[0] != "input"]:
        raise ValueError(f"{{{late[0]}}} is not known before the call. Use {{input.ARGUMENT}}.")
    return template


def _of_the_result(template: Any) -> Any:
    names_in(template)
    return template


Text = Annotated[str, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v), Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Seconds = Annotated[float, Field(strict=True, ge=0, le=86400)]
OfTheCall = AfterValidator(_of_the_call)
Templates = Annotated[dict[str, Any], AfterValidator(_of_the_result)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Amount(_Table):
    value: Annotated[Text, OfTheCall]
    currency: Annotated[Text, OfTheCall]
    decimals: Annotated[int, Field(ge=0, le=18)] = 0

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not names_in(self.value):
            raise ValueError(f'value must name an argument, as in "{{input.{self.value}}}".')
        if not (names_in(self.currency) or re.fullmatch(r"[A-Za-z]{3}", self.currency)):
            raise ValueError('currency is a code such as "EUR", or names an argument: "{input.currency}".')
        return self


class CheckPolicy(_Table):
    tool: Text
    arguments: Templates = {}
    records: str = ""
    match: Templates = {}
    expect: Templates = {}
    present: Texts = []
    absent: Texts = []
    lag_seconds: Seconds = 0

    @model_validator(mode="after")
    def _is_about_the_call(self) -> Self:
        if not names_in([self.arguments, self.match, self.present]):
            raise ValueError(
                "Nothing here tells this call's record from others. Put a placeholder such as "
                "{input.order} in arguments or match."
            )
        names_in(self.absent)
        return self


class UndoPolicy(_Table):
    tool: Text
    arguments: Templates = {}
    check: CheckPolicy | None = None


class ToolPolicy(_Table):
    access: Annotated[Access, BeforeValidator(lambda value: str(value).strip().lower())] = "write"
    optional: StrictBool = False
    approve_from: Annotated[Decimal, Field(ge=0)] | None = None
    identity: Texts = []
    refusals: Texts = []
    repeat_seconds: Seconds | None = None
    timeout: Annotated[Seconds, Field(gt=0)] | None = None
    settle_seconds: Seconds = rules.DEFAULT_SETTLE_SECONDS
    wait_seconds: Seconds | None = None
    amount: Amount | None = None
    references: dict[Text, Annotated[Text, OfTheCall]] = {}
    editable: Texts = []
    touches: Annotated[Texts, OfTheCall] = []
    system: Text | None = None
    consequence: Text | None = None
    check: CheckPolicy | None = None
    undo: UndoPolicy | None = None

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.access == "read" and (idle := sorted(self.model_fields_set - {"access", "optional"})):
            raise ValueError(f'{idle[0]} has no effect on a read. Remove it, or set access = "write".')
        if self.approve_from is not None and self.amount is None:
            raise ValueError(
                'approve_from needs an amount, such as { value = "{input.total}", currency = "EUR" }.'
            )
        if self.approve_from is not None and self.access == "approval":
            raise ValueError('access = "approval" asks at any amount. Remove it or approve_from.')
        if self.identity and self.repeat_seconds is not None:
            raise ValueError("A call with an identity is a repeat at any time. Remove repeat_seconds.")
        if both := [each for each in self.identity if each.partition(".")[0] in self.editable]:
            raise ValueError(f"{both[0]} identifies the action, so it cannot also be editable.")
        used = [name.split(".")[1] for name in names_in(self.references) if "." in name]
        if both := [each for each in self.editable if each in used]:
            raise ValueError(
                f"{both[0]} is in references, which an edit does not change. Use it in only one."
            )
        of_amount = [name.partition(".")[2] for name in names_in(self.amount.value)] if self.amount else []
        if both := [each for each in self.identity if each in of_amount]:
            raise ValueError(f"Take {both[0]} out of identity, or another amount would pass as a new action.")
        return self


class Policy(_Table):
    name: Annotated[Text, Field(max_length=60)] | None = None
    hide_unlisted: StrictBool = False
    repeat_seconds: Seconds = 30
    timeout: Annotated[Seconds, Field(gt=0)] = 300
    tools: dict[str, ToolPolicy] = {}

    def access(self, name: str, listed: Json | None) -> Access:
        """Return how a tool may be used. `listed` is what the server says of it."""
        if name in self.tools:
            return self.tools[name].access
        if self.hide_unlisted:
            return "hidden"
        return "read" if is_marked(listed, "readOnlyHint") or is_marked(listed, "idempotentHint") else "write"

    def of(self, name: str) -> ToolPolicy:
        return self.tools.get(name, _USUAL)

    def timeout_of(self, name: str) -> float:
        return self.of(name).timeout or self.timeout

    def repeat_seconds_of(self, name: str) -> float:
        own = self.of(name).repeat_seconds
        return self.repeat_seconds if own is None else own


_USUAL = ToolPolicy()


def is_marked(listed: Json | None, hint: str) -> bool:
    marks = (listed or {}).get("annotations")
    return isinstance(marks, dict) and marks.get(hint) is True


class PolicyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._text = path.read_text(encoding="utf-8-sig")
            self.policy = Policy.model_validate(tomllib.loads(self._text))
        except OSError as error:
            raise UsageError(f"The policy {path.absolute()} cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}.") from None
        except ValidationError as error:
            raise self.refusal((each["loc"], _cause(dict(each))) for each in error.errors()) from None

    def refusal(self, mistakes: Iterable[tuple[Place, str]]) -> UsageError:
        lines = []
        for place, cause in mistakes:
            keys = [each for each in place if isinstance(each, str)]
            lines.append(f"{self.path}, line {self._line_of(keys)}: {'.'.join(keys)}: {cause}")
        return UsageError("\n".join(lines))

    def _line_of(self, keys: list[str]) -> int:
        """Return the line that gives as much of this key as any does. tomllib keeps no positions."""
        best = 0, 1
        for number, given in self._keys():
            depth = next((n for n, (a, b) in enumerate(zip(keys, given, strict=False)) if a != b), None)
            if depth is None and min(len(keys), len(given)) > best[0]:
                best = min(len(keys), len(given)), number
        return best[1]

    def _keys(self) -> Iterator[tuple[int, list[str]]]:
        table: list[str] = []
        for number, line in enumerate(self._text.split("\n"), 1):
            is_header = line.lstrip().startswith("[")
            with suppress(tomllib.TOMLDecodeError):
                parsed, keys = tomllib.loads(line if is_header else f"{line.partition('=')[0]} = 0"), []
                while isinstance(parsed, dict) and parsed:
                    [(key, parsed)] = parsed.items()
                    keys.append(key)
                table = keys if is_header else table
                yield number, keys if is_header else table + keys


def suggestion(word: str, choices: Iterable[str], kind: str) -> str:
    names = {each.lower(): each for each in choices}
    if close := difflib.get_close_matches(word.lower(), names, 1):
        return f"Did you mean {names[close[0]]}?"
    return f"The {kind} are {', '.join(list(names.values())[:30])}." if names else f"There are no {kind}."


def _cause(error: Json) -> str:
    place = error["loc"]
    if error["type"] == "extra_forbidden":
        inner: dict[str, type[BaseModel]] = {"amount": Amount, "check": CheckPolicy, "undo": UndoPolicy}
        table = Policy if len(place) == 1 else ToolPolicy if len(place) == 3 else inner[place[-2]]
        if table is ToolPolicy and place[-1] in Policy.model_fields:
            return "This belongs at the top of the file, before the first table."
        return f"There is no such key. {suggestion(place[-1], table.model_fields, 'keys here')}"
    if error["type"] == "literal_error":
        return f"This cannot be “{error['input']}”. {suggestion(error['input'], get_args(Access), 'choices')}"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return _CAUSES.get(error["type"]) or f"{error['msg'].replace('Input', 'This')}."
