"""Compare a policy with the tools that the server lists, or write a first policy from them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...record import Json
from .policy import CheckPolicy, Place, Policy, ToolPolicy, UndoPolicy, is_marked, suggestion
from .templates import names_in

_HEADING = """\
# A policy for loose-ends-mcp. Each tool's access is one of:
#   "read"      passed straight through
#   "write"     guarded against repeats and lost answers
#   "approval"  guarded, and run only once a person approves
#   "hidden"    not listed, and cannot be called
# These come from the server's own marks, which can be wrong. Read each one.
#
# A write can say more, such as:
#   identity = ["order"]
#   amount = {{ value = "{{input.cents}}", currency = "EUR", decimals = 2 }}
#   approve_from = "100.00"
#   refusals = ["insufficient funds"]
#   check = {{ tool = "get_refund", arguments = {{ order = "{{input.order}}" }}, absent = ["not found"] }}

# Keep this name. The journal and open escalations know the server by it.
name = {name}
# Tools that the server adds later stay hidden until you list them here.
hide_unlisted = true
"""


def first_policy(name: str, tools: Mapping[str, Json]) -> str:
    parts = [_HEADING.format(name=_quoted(name))]
    for tool, listed in tools.items():
        access = Policy().access(tool, listed)
        is_only_idempotent = access == "read" and not is_marked(listed, "readOnlyHint")
        notes = [summary_of(listed), f"Arguments: {', '.join(_arguments(listed) or ()) or 'none'}"]
        notes += ["It writes, but the server marks it as safe to repeat."] * is_only_idempotent
        comments = "".join(f"# {_one_line(each)}\n" for each in notes if each)
        key = tool if re.fullmatch(r"[A-Za-z0-9_-]+", tool) else _quoted(tool)
        parts.append(f'[tools.{key}]\n{comments}access = "{access}"\n')
    return "\n".join(parts)


def summary_of(listed: Json | None) -> str:
    """Return the first sentence of the server's description of a tool."""
    sentence = re.split(r"(?<=[.!?])\s|\n\s*\n", str((listed or {}).get("description") or "").strip())[0]
    sentence = _one_line(sentence)
    return sentence if len(sentence) <= 200 else f"{sentence[:199]}…"


def mistakes(policy: Policy, tools: Mapping[str, Json]) -> Iterator[tuple[Place, str]]:
    for name, own in policy.tools.items():
        if name not in tools:
            if not own.optional:
                yield (
                    ("tools", name),
                    f"{_no_tool(name, tools)} If it is not always there, set optional = true.",
                )
            continue
        known = _arguments(tools[name])
        for key, argument in _arguments_named(own):
            if known is not None and argument not in known:
                yield ("tools", name, key), _no_argument(name, argument, known)
        others = [
            (("check",), own.check),
            (("undo",), own.undo),
            (("undo", "check"), own.undo and own.undo.check),
        ]
        for keys, other in others:
            for key, cause in _of_another_tool(policy, tools, own, other) if other else ():
                yield ("tools", name, *keys, key), cause


def _of_another_tool(
    policy: Policy, tools: Mapping[str, Json], own: ToolPolicy, other: CheckPolicy | UndoPolicy
) -> Iterator[tuple[str, str]]:
    if (listed := tools.get(other.tool)) is None:
        yield "tool", _no_tool(other.tool, tools)
        return
    said = policy.tools[other.tool].access if other.tool in policy.tools else None
    is_read = said == "read" or (said in (None, "hidden") and is_marked(listed, "readOnlyHint"))
    if isinstance(other, CheckPolicy) and not is_read:
        yield "tool", f'A check must only read. If {other.tool} does, list it with access = "read".'
    known = _arguments(listed)
    wrong = [each for each in other.arguments if known is not None and each not in known]
    for argument in wrong:
        yield "arguments", _no_argument(other.tool, argument, known or [])
    for argument in () if wrong else listed.get("inputSchema", {}).get("required", ()):
        if argument not in other.arguments:
            yield "arguments", f"{other.tool} needs the argument {argument}."
    for name in names_in(other.arguments):
        if name.startswith("references.") and name.partition(".")[2] not in own.references:
            yield "arguments", f"{{{name}}} is not among this tool's references."


def _arguments_named(own: ToolPolicy) -> Iterator[tuple[str, str]]:
    yield from (("identity", each.partition(".")[0]) for each in own.identity)
    yield from (("editable", each) for each in own.editable)
    tables = own.model_dump(
        include={"amount", "references", "touches", "check", "undo"}, exclude_defaults=True
    )
    for key, template in tables.items():
        for name in dict.fromkeys(names_in(template)):
            if name.startswith("input."):
                yield key, name.split(".")[1]


def _arguments(listed: Json) -> list[str] | None:
    """Return the names of a tool's arguments, or None if its schema does not simply list them."""
    schema: Any = listed.get("inputSchema")
    if not isinstance(schema, dict) or schema.keys() & {
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "patternProperties",
    }:
        return None
    is_open = schema.get("additionalProperties") or not isinstance(schema.get("properties"), dict)
    return None if is_open else list(schema["properties"])


def _no_tool(name: str, tools: Mapping[str, Json]) -> str:
    return f"The server has no tool {name}. {suggestion(name, tools, 'tools')}"


def _no_argument(tool: str, argument: str, known: list[str]) -> str:
    return f"{tool} has no argument {argument}. {suggestion(argument, known, 'arguments')}"


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
