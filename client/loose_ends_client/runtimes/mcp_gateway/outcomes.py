"""Say what a tool's answer, or the lack of one, shows about whether it wrote."""

import re
from collections.abc import Iterable

import mcp_types as types

from ...guard.checking import reference_in
from ...guard.failures import Failure
from ...record import Json
from . import messages
from .connection import NoAnswer, TimedOut, Unsent

_NOT_RUN = frozenset(
    {
        *(types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.URL_ELICITATION_REQUIRED),
        *(
            types.HEADER_MISMATCH,
            types.MISSING_REQUIRED_CLIENT_CAPABILITY,
            types.UNSUPPORTED_PROTOCOL_VERSION,
        ),
    }
)
# How the official SDKs word a refusal that they make before the tool begins.
_INVALID_ARGUMENTS = re.compile(
    r"(MCP error -32602: )?(Input validation error|Invalid arguments for tool|Tool \S+ (not found|disabled)$)"
    r"|Unknown tool\b|Error executing tool \S+: \d+ validation errors? for \S+Arguments\b"
)
# The TypeScript SDK uses the code for invalid parameters after the tool has run, too.
_INVALID_RESULT = re.compile(r"output|result|structured", re.IGNORECASE)
_NO_SUCH_TOOL = re.compile(r"unknown|not found|no such|not exist", re.IGNORECASE)
_LONGEST_QUOTE = 300


def failure_in(answer: Json, refusals: Iterable[str], *, is_listed: bool = True) -> Failure | None:
    if messages.asks_for_input(answer):
        return not_run("a request for more input, which only the agent's own call can answer")
    if not messages.is_error(answer):
        return None
    text = messages.text_in(answer)
    words, response = f"the error “{quoted(text)}”", answer.get("result", answer)
    is_by_code = answer.get("error", {}).get("code") in _NOT_RUN and not _INVALID_RESULT.search(text)
    if is_by_code or _INVALID_ARGUMENTS.match(text) or (not is_listed and _NO_SUCH_TOOL.search(text)):
        return not_run(words)
    if mentions(text, refusals):
        return Failure("rejected", words, response=response, is_final=True)
    return Failure("error", words, response=response)


def failure_of(error: NoAnswer) -> Failure:
    if isinstance(error, Unsent):
        return not_run(str(error))
    return Failure("timeout" if isinstance(error, TimedOut) else "unknown", str(error))


def not_run(why: str) -> Failure:
    return Failure("rejected", why, is_final=True, was_called=False)


def as_evidence(result: Json) -> Json:
    """Return what the journal keeps of a success. The guard takes a record's reference from `id`."""
    reference = reference_in(messages.data_in(result))
    return {"id": reference, "answer": result} if reference else {"answer": result}


def mentions(text: str, phrases: Iterable[str]) -> bool:
    plain = " ".join(text.casefold().split())
    return any(" ".join(each.casefold().split()) in plain for each in phrases)


def quoted(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"
