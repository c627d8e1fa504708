"""A call that writes: which business action it is, how much it moves, and what is wrong with it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from ...lookups.fields import loose_key, number_of, text_of, value_at
from ...record import Json
from ...values import DEEPEST, journalled, plain
from ..arguments import changes, with_defaults
from ..calls import digest
from .policy import ToolPolicy
from .templates import Unfilled, fill, names_in

_LONGEST_PROBLEM = 300
_MOST_DIGITS = 20


@dataclass(frozen=True)
class Write:
    """`arguments` include the schema's `defaults`. `arrived` is in seconds, by this machine's clock.

    `goes_on` is set if the request brings answers that the tool asked for.
    """

    tool: str
    arguments: Json
    policy: ToolPolicy
    arrived: float
    listed: Json | None = field(default=None, repr=False)
    goes_on: bool = False
    defaults: Json = field(default_factory=dict)

    @cached_property
    def identity(self) -> list[Any] | None:
        """The values that name the business action, if the policy says which and the call has any."""
        values = [value_at(self.arguments, path) for path in self.policy.identity]
        return values if any(each not in (None, "") for each in values) else None

    @cached_property
    def action(self) -> str:
        """What calls have in common if one may be a repeat of another."""
        if self.identity is None:
            # The defaults are left out, because a restarted server may have others.
            return digest(self.tool, changes(self.defaults, self.arguments))[:16]
        return digest(self.tool, "identity", [loose_key(each) for each in self.identity])[:16]

    @cached_property
    def terms(self) -> str:
        """What must also agree for one call of the action to get another's success."""
        if self.identity is None:
            return ""
        amount: Any = amount_of(self.policy, self.arguments)
        if amount is None and self.policy.amount:
            amount = self.arguments
        elif amount is None:
            # The policy does not say which argument is the amount, so any number may be.
            amount = dict(_numbers(self.arguments, ""))
        # Two systems would differ on whether "ab12" and "AB12" are one order, so a person decides.
        return digest([text_of(each).strip() for each in self.identity], amount)[:16]


def defaults_of(listed: Json | None) -> Json:
    schema = (listed or {}).get("inputSchema")
    has_properties = isinstance(schema, dict) and isinstance(schema.get("properties"), dict)
    return with_defaults({}, schema) if schema and has_properties else {}


def amount_of(policy: ToolPolicy, arguments: Mapping[str, Any]) -> tuple[Decimal, str] | None:
    """Return the amount, or None if the policy names none or the call's cannot be read."""
    if policy.amount is None:
        return None
    with suppress(Unfilled):
        value, currency = fill([policy.amount.value, policy.amount.currency], {"input": arguments})
        number, code = number_of(value), text_of(currency).strip().upper()
        if number is not None and re.fullmatch("[A-Z]{3}", code):
            number = number.scaleb(-policy.amount.decimals)
            if re.fullmatch(rf"-?\d{{1,{_MOST_DIGITS}}}(\.\d{{1,18}})?", str(number)):
                return number, code
    return None


def needs_approval(policy: ToolPolicy, arguments: Mapping[str, Any]) -> bool:
    if policy.approve_from is None:
        return policy.access == "approval"
    amount = amount_of(policy, arguments)
    return amount is None or abs(amount[0]) >= policy.approve_from


def references_of(policy: ToolPolicy, arguments: Mapping[str, Any]) -> dict[str, str]:
    return {
        name[:100]: text[:255]
        for name, template in policy.references.items()
        if (text := _filled(template, arguments))
    }


def touches_of(policy: ToolPolicy, arguments: Mapping[str, Any]) -> list[str]:
    """Raises Unfilled."""
    return [text_of(each)[:255] for each in fill(policy.touches, {"input": arguments})]


def problem_with(arguments: Json, policy: ToolPolicy, listed: Json | None) -> str:
    """Return why the arguments are invalid, or ""."""
    if journalled(plain(arguments), "The arguments") != arguments:
        return f"They must be plain JSON, nested at most {DEEPEST} levels."
    schema = (listed or {}).get("inputSchema")
    if mismatch := breach_of(schema, arguments):
        return mismatch
    templates = [policy.amount.value, policy.amount.currency] if policy.amount else []
    named = [name.partition(".")[2] for name in names_in([*templates, *policy.touches])]
    for path in [*policy.identity, *named]:
        if other := other_spelling(arguments, path):
            return f"{other} differs from {path} only in case, and the server might take one for the other."
    try:
        touches_of(policy, arguments)
    except Unfilled as error:
        return str(error)
    return ""


def other_spelling(value: Any, path: str) -> str:
    """Return a key along a dotted path that differs from it only in case. Go reads such keys as the same."""
    if isinstance(value, list):
        inner = re.sub(r"^\d+(\.|$)", "", path)
        return next(filter(None, (other_spelling(each, inner) for each in value)), "")
    if not (path and isinstance(value, dict)):
        return ""
    name, _, rest = path.partition(".")
    others = (key for key in value if key != name and key.casefold() == name.casefold())
    return next(others, "") or other_spelling(value.get(name), rest)


def breach_of(schema: Any, value: Any) -> str:
    """Return how the value breaks a JSON schema, or "". A schema that cannot be used allows anything."""
    with suppress(Exception):
        # The empty registry keeps a `$ref` from being fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        if error := best_match(validator.iter_errors(value)):
            place, message = ".".join(map(str, error.absolute_path)), str(error.message)
            if len(message) > _LONGEST_PROBLEM:
                message = f"…{message[-_LONGEST_PROBLEM:]}"
            return f"{place}: {message}." if place else f"{message}."
    return ""


def _filled(template: str, arguments: Mapping[str, Any]) -> str:
    with suppress(Unfilled):
        return text_of(fill(template, {"input": arguments})).strip()
    return ""


def _numbers(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(each, f"{path}.{name}")
    elif (number := number_of(value)) is not None:
        yield path, number
    elif isinstance(value, int | float) or "currency" in path.lower():
        yield path, value
    elif isinstance(value, str) and re.fullmatch(r"\D{0,4}\d[\d.,' ]*\D{0,4}", value):
        yield path, value  # Such as "€12,40".
