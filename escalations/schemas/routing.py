"""The request bodies for routing rules."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from escalations.domain.routing import CONDITIONS
from escalations.models.choices import Reason
from escalations.schemas.escalations import Thresholds
from escalations.schemas.queue_timing import AnySeverity, Setting
from transactions.schemas.parsing import FieldError, Request
from transactions.schemas.values import AnyCase, FirstErrorOnly, Id, RequiredText

MOST_RULES = 200
_LONGEST_NAME = 100


def _as_list(value: Any) -> Any:
    if value in ([], {}):
        raise ValueError("Give at least one value, or leave this condition out.")
    return value if isinstance(value, list) else [value]


def _not_empty(amounts: dict[str, Any]) -> dict[str, Any]:
    if not amounts:
        raise ValueError("Give at least one currency, or leave this condition out.")
    return amounts


def _name(text: str) -> str:
    name = " ".join(text.split())
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"The limit is {_LONGEST_NAME} characters.")
    return name


_Name = Annotated[Id, AfterValidator(str.strip)]
_Value = TypeVar("_Value")
_OneOrMore = Annotated[list[_Value], Field(max_length=100), FirstErrorOnly, BeforeValidator(_as_list)]


class Match(Setting):
    """Every condition that is given must hold. Each takes one value, or a list of which any will do."""

    agent: _OneOrMore[_Name] = []
    workflow: _OneOrMore[_Name] = []
    system: _OneOrMore[_Name] = []
    reason: _OneOrMore[Annotated[Reason, AnyCase]] = []
    severity: _OneOrMore[AnySeverity] = []
    from_amount: Annotated[Thresholds, AfterValidator(_not_empty)] = {}

    def stored(self) -> dict[str, Any]:
        lists = {name: list(dict.fromkeys(map(str, getattr(self, name)))) for name in CONDITIONS}
        match: dict[str, Any] = {
            name: each[0] if len(each) == 1 else each for name, each in lists.items() if each
        }
        if self.from_amount:
            match["from_amount"] = {code: f"{value:f}" for code, value in self.from_amount.items()}
        return match


class PostedRule(Setting):
    name: Annotated[RequiredText, AfterValidator(_name)]
    queue: Id
    match: Match = Field(default=Match(), description="With no conditions, the rule takes everything.")


class Routing(Request):
    rules: Annotated[list[PostedRule], Field(max_length=MOST_RULES), FirstErrorOnly]

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = [rule.name.casefold() for rule in self.rules]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise FieldError(["rules", index, "name"], "Another rule has this name. Each needs its own.")
        return self
