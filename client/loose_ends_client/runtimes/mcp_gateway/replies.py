"""What the model is told. A result of the server's keeps all its fields, and gains only a note."""

from typing import Any

from ... import exact_json
from ...record import Json
from . import messages
from .adapter import Standing
from .repeats import Reply
from .writes import breach_of

META_KEY = "loose-ends/call"


def status_tool(name: str) -> Json:
    return {
        "name": name,
        "title": "Check on a call",
        "description": (
            "Tells you how a call of this server's tools stands, if it was handed to a person or was "
            "answered as a repeat, and gives its result once there is one. It runs nothing. "
            "With no arguments, it lists the calls that a person has."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "call": {"type": "string", "description": "The call's id, from the answer that you got."},
                "repeat": {
                    "type": "boolean",
                    "description": (
                        "Set this only if the same thing really must be done a second time. "
                        "Your next identical call is then a new one."
                    ),
                },
            },
        },
        "annotations": {"readOnlyHint": True},
    }


def to_call(reply: Reply, status: str, listed: Json | None, *, is_repeat: bool = False) -> Json:
    """Return the answer to a call of the tool itself. `status` is the status tool's name."""
    standing, answer = reply.standing, reply.answer
    is_repeat |= reply.is_repeat
    if answer and standing.kind in ("failed", "errored"):
        note = "The same call was already under way, so this is its answer. It was sent only once."
        return _noted(answer, note, reply) if is_repeat and "content" in answer.get("result", ()) else answer
    if standing.kind == "done" and standing.result is not None and not is_repeat:
        return {"result": standing.result}
    note = account(reply, status, is_repeat=is_repeat)
    if answer and messages.is_error(answer):
        note = f"The tool answered: {messages.text_in(answer)}\n\n{note}"
    if standing.kind != "done":
        return _noted(None, note, reply, is_error=True)
    if standing.result is not None:
        return _noted({"result": standing.result}, note, reply)
    answer, schema = _noted(None, note, reply), (listed or {}).get("outputSchema")
    if schema and isinstance(standing.record, dict) and not breach_of(schema, standing.record):
        answer["result"]["structuredContent"] = standing.record
    elif schema:
        # A client throws away a success that lacks the promised structure, and the model would try again.
        note += " This is marked as an error only because the tool's own result is not available."
        return _noted(None, note, reply, is_error=True)
    return answer


def to_status(reply: Reply, status: str) -> Json:
    text = account(reply, status, is_repeat=False)
    if reply.entry.may_repeat:
        text = (
            f"Your next identical call of {reply.entry.tool} will be a new one. "
            "It may need a person's approval."
        )
    elif result := reply.standing.result:
        text += f"\n\nIts result: {messages.text_in({'result': result}) or _json(messages.data_in(result))}"
    return _noted(None, text, reply)


def account(reply: Reply, status: str, *, is_repeat: bool) -> str:
    standing, tool = reply.standing, reply.entry.tool
    ask = f'{status} with {{"call": "{reply.entry.run}"'
    case = f"{standing.escalation.account}" if standing.escalation else ""
    link = standing.escalation and standing.escalation.url and f"The case is {standing.escalation.url}"
    parts: list[Any]
    match standing.kind:
        case "done":
            parts = [
                f"This is a repeat, so {tool} was not run again. The earlier call succeeded."
                if is_repeat
                else f"This call of {tool} has happened. Do not repeat it.",
                *_about_success(standing, is_elsewhere=bool(reply.entry.elsewhere)),
                is_repeat and f'To do it a second time on purpose, first call {ask}, "repeat": true}}.',
            ]
        case "open":
            parts = [
                is_repeat and "Nothing was run this time.",
                f"This call of {tool} may have happened, and a person has been asked to look into it."
                if standing.is_in_doubt
                else f"This call of {tool} has not been run. It waits for a person's decision.",
                standing.why,
                "Do not try again, and do not do the same thing another way. Tell your user.",
                f"To learn the outcome later, call {ask}}}.",
                f"\n\n{case}",
                link,
            ]
        case "declined":
            reason = standing.why and f"Their reason: {standing.why.rstrip('.')}."
            parts = [f"A person has decided against this call of {tool}.", reason, "Do not ask for it again."]
            parts += [f"\n\n{case}", link]
        case "unclear":
            parts = [f"This call of {tool} may have happened, and its case has closed."]
            parts += ["Making it again needs a person's approval.", f"\n\n{case}", link]
        case "errored":
            parts = [f"This call of {tool} ended in an error, so it may or may not have happened."]
        case "failed":
            parts = [f"This call of {tool} did not happen, so it is safe to try again.", standing.why, case]
    return " ".join(filter(None, parts)).replace(" \n", "\n")


def not_run(tool: str, why: str) -> Json:
    return messages.text_result(f"{tool} was not run. {why}", is_error=True)


def as_asked_for(answer: Json, params: Json) -> Json:
    """Fit an answer that the gateway made or kept to the revision and the kind of a request."""
    if "error" in answer:
        return answer
    if messages.stateless_version(params):
        return {"result": {"resultType": "complete", **answer["result"]}}
    if "task" in params and messages.task_in(answer) is None:
        # Such a request can be answered only with a task or an error.
        return messages.error(-32603, messages.text_in(answer))
    return answer


def _about_success(standing: Standing, *, is_elsewhere: bool) -> list[Any]:
    return [
        standing.edited is not None and f"A reviewer changed its arguments to {_json(standing.edited)}.",
        standing.record is not None
        and f"Its own answer was lost, but a check found {_json(standing.record)}.",
        standing.result is None and standing.reference and f"Its reference is {standing.reference}.",
        is_elsewhere and "Another copy of this agent made it, and has its result.",
        is_elsewhere and standing.escalation and standing.escalation.account,
    ]


def _noted(answer: Json | None, note: str, reply: Reply, *, is_error: bool = False) -> Json:
    result: Json = answer["result"] if answer else {"isError": is_error}
    content = [*result.get("content", ()), {"type": "text", "text": note}]
    escalation = reply.standing.escalation
    about = {
        "id": reply.entry.run,
        "status": reply.standing.kind,
        "escalation": escalation and escalation.url,
    }
    return {"result": messages.with_meta({**result, "content": content}, {META_KEY: about})}


def _json(value: Any) -> str:
    return exact_json.dumps(value, ensure_ascii=False)
