"""Read a LangGraph thread's interrupts as tool calls, and build the answers that resume them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import BaseTool
from langgraph.types import Interrupt, StateSnapshot

from ..errors import NotCalled, UsageError
from ..values import plain
from .arguments import changes, to_validate
from .calls import Answer, ToolCall, digest
from .gate import Gate
from .langgraph_tools import validated

AT_THE_GATE = {"loose_ends": "This call waits for a decision in Loose Ends."}
# The key of the value in a `runs.interrupt` pause, and the key of that value's digest in the answer.
QUESTION, ABOUT = "loose_ends_question", "loose_ends_about"
# Appended to a call's id if an earlier call in its turn has the same id.
REUSED = "_reused_id_"

Pause = tuple[Interrupt[Any], list[ToolCall]]


def turns_of(values: Any) -> list[AIMessage]:
    """Return the model's messages since the last user message, newest first."""
    found = values.get("messages") if isinstance(values, Mapping) else getattr(values, "messages", values)
    turns = []
    for message in reversed(found) if isinstance(found, list) else ():
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, AIMessage):
            turns.append(message)
    return turns


def reuses_id(call: Mapping[str, Any], calls: Sequence[Mapping[str, Any]]) -> bool:
    """Return whether this call reuses the id of an earlier, different call in the same turn."""
    asked = [(each["name"], each["args"]) for each in calls if each["id"] == call["id"]]
    return (call["name"], call["args"]) in asked[1:] and (call["name"], call["args"]) != asked[0]


def is_question(call: ToolCall) -> bool:
    return call.unseen == "succeeded"


class Pauses:
    """The interrupts that still wait for an answer, each with the calls that it asks about."""

    def __init__(
        self, gate: Gate, thread_id: str, state: StateSnapshot, find_tool: Callable[[str], BaseTool | None]
    ) -> None:
        self._gate, self._thread_id, self._find_tool = gate, thread_id, find_tool
        self.positions: set[str] = set()
        self.waiting = list(self._read(state))
        self.calls = [call for _, calls in self.waiting for call in calls]
        self.positions |= {call.position for call in self.calls}

    def answers(self, *kinds: str) -> dict[str, Any]:
        """Return the answers, by interrupt id, for interrupts whose calls all have one of these kinds."""
        answers: dict[str, Any] = {}
        for pause, calls in self.waiting:
            given = [self._gate.answer(self._thread_id, call) for call in calls]
            if calls and all(answer.kind in kinds for answer in given):
                decisions = [_decision(call, answer) for call, answer in zip(calls, given, strict=True)]
                if _is_batch(pause.value):
                    answers[pause.id] = {"decisions": decisions}
                elif isinstance(pause.value, dict) and QUESTION in pause.value:
                    answers[pause.id] = {**decisions[0], ABOUT: digest(pause.value[QUESTION])}
                else:
                    answers[pause.id] = decisions[0]
        return answers

    def edits_changed_by_validation(self) -> Iterator[str]:
        """Yield the handles of edited calls whose edits the tool's validation would change."""
        for call in self.calls:
            tool, edited = self._find_tool(call.tool), self._gate.answer(self._thread_id, call).edited
            if tool is None or edited is None:
                continue
            with suppress(NotCalled):
                if changes(validated(tool, to_validate(call.as_asked, call.arguments, edited)), edited):
                    yield self._gate.handle_of(self._thread_id, call)

    def _read(self, state: StateSnapshot) -> Iterator[Pause]:
        waiting, turn = {pause.id for pause in state.interrupts}, next(iter(turns_of(state.values)), None)
        if state.tasks and turn:
            self.positions.add(str(turn.id))
        for task in state.tasks:
            self.positions.add(f"{task.name}:{task.id}")
            if isinstance(task.state, StateSnapshot):
                yield from self._read(task.state)
                continue
            for pause in task.interrupts:
                if pause.id in waiting:
                    yield pause, list(self._asked(pause, task.name, turn))

    def _asked(self, pause: Interrupt[Any], node: str, turn: AIMessage | None) -> Iterator[ToolCall]:
        value = pause.value
        if _is_batch(value):
            # A batch has no ids: it lists some of the turn's calls, in their order.
            calls = iter(turn.tool_calls if turn else ())
            pairs = zip(value["action_requests"], value["review_configs"], strict=True)
            for index, (request, review) in enumerate(pairs):
                same = (
                    c["id"] for c in calls if (c["name"], c["args"]) == (request["name"], request["args"])
                )
                yield self._reviewed(
                    pause, turn, str(next(same, index)), request, review["allowed_decisions"]
                )
        elif isinstance(value, dict) and value.get("type") == "tool_approval":
            schema: Any = pause.response_schema
            branches = [schema, *schema.get("$defs", {}).values()]
            kinds = [each.get("properties", {}).get("type", {}).get("const") for each in branches]
            yield self._reviewed(pause, turn, value["tool_call_id"], value, kinds)
        elif value != AT_THE_GATE:
            yield self._question(pause, node)

    def _question(self, pause: Interrupt[Any], node: str) -> ToolCall:
        value = pause.value.get(QUESTION, pause.value) if isinstance(pause.value, dict) else pause.value
        arguments = plain(value if isinstance(value, Mapping) else {"question": value})
        call = ToolCall("", f"Go on in {node}", arguments, pause.id, unseen="succeeded")
        if self._gate.knows_otherwise(self._thread_id, call):
            # The node has restarted and asks about something else, under the same interrupt id.
            return replace(call, position=f"{pause.id}/{digest(arguments)}")
        return call

    def _reviewed(
        self,
        pause: Interrupt[Any],
        turn: AIMessage | None,
        id: str,
        request: Mapping[str, Any],
        allowed: Sequence[Any],
    ) -> ToolCall:
        name, asked = request["name"], request["args"]
        if not {"approve", "reject"} <= set(allowed):
            # An answer that is not allowed would block the thread permanently.
            raise UsageError(f"Let interrupt_on allow both approve and reject for {name}.")
        description = request.get("description", "").removesuffix(f"\n\nTool: {name}\nArgs: {asked}")
        position = str(turn.id) if turn else pause.id
        call = ToolCall(id, name, asked, position, description=description, unseen="unknown")
        if tool := self._find_tool(name):
            with suppress(NotCalled):
                call = replace(call, arguments=validated(tool, asked), asked=asked)
        is_in_turn = turn and any((c["id"], c["name"]) == (id, name) for c in turn.tool_calls)
        is_recorded = self._gate.knows(self._thread_id, call)
        if not (is_in_turn or is_recorded) or self._gate.knows_otherwise(self._thread_id, call):
            # This pause is from an agent inside a tool, whose own turn is not visible from here.
            call = replace(call, position=pause.id)
        editable = tuple(call.arguments) if "edit" in allowed else ()
        return replace(call, editable=editable, is_reused=REUSED in id)


def _is_batch(value: Any) -> bool:
    return isinstance(value, dict) and {"action_requests", "review_configs"} <= value.keys()


def _decision(call: ToolCall, answer: Answer) -> dict[str, Any]:
    if answer.kind == "refuse":
        return {"type": "reject", "message": answer.note}
    if answer.edited is None or not call.editable or not changes(call.arguments, answer.edited):
        return {"type": "approve"}
    edited = to_validate(call.as_asked, call.arguments, answer.edited)
    return {"type": "edit", "edited_action": {"name": call.tool, "args": edited}}
