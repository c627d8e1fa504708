"""Make a step's check and undo from the policy's other tools."""

from collections.abc import Callable
from typing import Any

from ...guard.declaration import Call, Check, Found, Undo
from ...guard.envelopes import fields_of, is_error
from ...lookups.fields import Likeness, compare, shown, text_of, value_at, values_at
from ...record import Json
from . import messages, outcomes
from .connection import NoAnswer
from .policy import CheckPolicy, Policy, UndoPolicy
from .settings import OtherSettings
from .templates import Unfilled, fill

# Calls a tool with arguments and a timeout, and returns the answer. Raises NoAnswer.
Send = Callable[[str, Json, float], Json]
# Takes a run's id. Raises OtherSettings if its call may have gone to another server.
RequireOwn = Callable[[str], None]

_MORE_PAGES = ("hasmore", "hasnextpage", "next", "nextpage", "nextcursor", "nexttoken", "nextpagetoken")


def check_from(policy: CheckPolicy, send: Send, require_own: RequireOwn) -> Check:
    def look(call: Call) -> Any:
        values = _values(call)
        try:
            require_own(call.transaction_id)
            answer = send(policy.tool, fill(policy.arguments, values), call.timeout)
            return _judge(policy, answer, values)
        except (Unfilled, OtherSettings) as error:
            return Found("inconclusive", str(error))
        except NoAnswer as error:
            return Found("inconclusive", f"“{policy.tool}” ended with {error}.")

    return Check(look, lag_seconds=policy.lag_seconds)


def undo_from(policy: UndoPolicy, whole: Policy, send: Send, require_own: RequireOwn) -> Undo:
    def undo(call: Call) -> Any:
        try:
            answer = send(policy.tool, fill(policy.arguments, _values(call)), call.timeout)
        except Unfilled as error:
            return outcomes.not_run(str(error))
        except NoAnswer as error:
            return outcomes.failure_of(error)
        failure = outcomes.failure_in(answer, whole.of(policy.tool).refusals)
        return failure or outcomes.as_evidence(answer["result"])

    return Undo(
        undo, policy.tool, check=check_from(policy.check, send, require_own) if policy.check else None
    )


def _values(call: Call) -> Json:
    """`result` is what the tool returned or, if that was lost, the record that the check found."""
    result = call.result
    if isinstance(result, dict) and "answer" in result and result.keys() <= {"id", "answer"}:
        result = messages.data_in(result["answer"])
    return {"input": call.input, "result": result, "reference": call.reference, "references": call.references}


def _judge(policy: CheckPolicy, answer: Json, values: Json) -> Any:
    """Find nothing only where the policy clearly says so. A wrong absence would allow a second write."""
    text = messages.text_in(answer)
    said = f"“{policy.tool}” answered “{outcomes.quoted(text)}”"
    if messages.is_error(answer) or messages.asks_for_input(answer):
        failure = outcomes.failure_in(answer, ())
        # "Tool not found" must not pass for a record that was not found.
        is_absent = failure and failure.was_called and _mentions(text, policy.absent, values)
        return Found("absent" if is_absent else "inconclusive", f"{said}.")
    if _mentions(text, policy.present, values):
        return Found("present", f"{said}.")
    data = messages.data_in(answer["result"])
    is_an_error = is_error(fields_of(data) or {})
    # Otherwise the phrase may only be part of a record, such as its note.
    if (policy.present or (is_an_error and not values_at(data, "id"))) and _mentions(
        text, policy.absent, values
    ):
        return Found("absent", f"{said}.")
    records = _at(data, policy.records)
    if policy.present or not isinstance(records, dict | list) or is_an_error:
        return Found("inconclusive", f"{said}, in which the policy finds no {policy.records or 'record'}.")
    return _among(records if isinstance(records, list) else [records], policy, values, fields_of(data) or {})


def _among(records: list[Any], policy: CheckPolicy, values: Json, page: Any) -> Any:
    match, found = fill(policy.match, values), []
    for record in records:
        if lacking := [field for field in match if not values_at(record, field)]:
            return Found("inconclusive", f"A record from “{policy.tool}” has no {lacking[0]}.")
        fits = (compare(field, wanted, values_at(record, field)) for field, wanted in match.items())
        if (likeness := min(fits, default=Likeness.SAME)) == Likeness.SIMILAR:
            return Found("inconclusive", f"A record from “{policy.tool}” almost matches.")
        found += [record] * (likeness == Likeness.SAME)
    if not found and any(page.get(name) for name in _MORE_PAGES):
        return Found("inconclusive", f"“{policy.tool}” has more pages, and only the first is read.")
    if len(found) != 1:
        return found
    for field, wanted in fill(policy.expect, values).items():
        if compare(field, wanted, values_at(found[0], field)) != Likeness.SAME:
            detail = f"Its {field} is {shown(value_at(found[0], field))}, and should be {shown(wanted)}."
            return Found("differs", detail, record=found[0])
    # The guard tells a record from an error or a wrapper.
    return found[0]


def _mentions(text: str, phrases: list[str], values: Json) -> bool:
    return outcomes.mentions(text, map(text_of, fill(phrases, values)))


def _at(data: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        data = data.get(name) if isinstance(data, dict) else None
    return data
