"""Follow a task to its end. Its handle is no success, because the work has only begun."""

import asyncio

import mcp_types as types

from ...record import Json
from . import messages
from .connection import NoAnswer, TooLarge
from .link import Link

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5


async def outcome_of(link: Link, task_id: str, request: Json) -> Json:
    """Return the answer that the tool would have given without a task. Raises NoAnswer."""
    params: Json = {"taskId": task_id}
    if is_stateless := messages.stateless_version(request):
        # The server answers only a client that declares the extension.
        params["_meta"] = {k: v for k, v in messages.meta_of(request).items() if k != "progressToken"}
    while (task := await _ask(link, "tasks/get", params)).get("status") in ("working", "input_required"):
        pause = task.get("pollIntervalMs", task.get("pollInterval"))
        seconds = pause / 1000 if isinstance(pause, int | float) else 1
        await asyncio.sleep(min(max(seconds, _SHORTEST_PAUSE), _LONGEST_PAUSE))
    if task.get("status") == "completed":
        result = task.get("result") if is_stateless else await _ask(link, "tasks/result", params)
        return {"result": result if isinstance(result, dict) else {"content": []}}
    error = task.get("error")
    why = error.get("message") if isinstance(error, dict) else task.get("statusMessage")
    return messages.error(
        types.INTERNAL_ERROR, f"The task ended as {task.get('status')}. {why or ''}".strip()
    )


async def _ask(link: Link, method: str, params: Json) -> Json:
    """Whatever goes wrong here, the task was begun, so no failure may say that nothing was sent."""
    try:
        answer = await link.ask(method, params)
    except TooLarge:
        raise NoAnswer("a task whose result is too large to read") from None
    except NoAnswer as error:
        raise NoAnswer(f"a task, and then {error}") from None
    if "error" in answer:
        raise NoAnswer(f"a task that the server then could not report on ({messages.text_in(answer)})")
    result: Json = answer["result"]
    return result
