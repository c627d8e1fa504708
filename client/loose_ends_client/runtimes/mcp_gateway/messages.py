"""Build and read the parts of MCP messages. An answer is `{"result": ...}` or `{"error": ...}`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mcp_types as types

from ...record import Json

LARGEST_MESSAGE = 16 * 1024 * 1024
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


def too_large(what: str) -> str:
    return f"{what} is larger than the gateway's limit of {LARGEST_MESSAGE // 1024**2} MiB."


def error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def response(id: types.RequestId | None, answer: Json) -> types.JSONRPCResponse | types.JSONRPCError:
    if "error" in answer or id is None:
        return types.JSONRPCError(jsonrpc="2.0", id=id, error=answer["error"])
    return types.JSONRPCResponse(jsonrpc="2.0", id=id, result=answer["result"])


def notification(method: str, params: Json | None = None) -> types.JSONRPCNotification:
    message = types.JSONRPCNotification(jsonrpc="2.0", method=method)
    return message if params is None else message.model_copy(update={"params": params})


def meta_of(params: Mapping[str, Any] | None) -> Json:
    meta = (params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}


def with_meta(params: Mapping[str, Any] | None, fields: Mapping[str, Any]) -> Json:
    return {**(params or {}), "_meta": {**meta_of(params), **fields}}


def stateless_version(params: Mapping[str, Any] | None) -> str | None:
    """Return the revision that a request names, as only those of the stateless revisions do."""
    version = meta_of(params).get(types.PROTOCOL_VERSION_META_KEY)
    return version if isinstance(version, str) else None


def is_error(answer: Json) -> bool:
    return "error" in answer or bool(answer["result"].get("isError"))


def asks_for_input(answer: Json) -> bool:
    return bool(answer.get("result", {}).get("resultType") == "input_required")


def task_in(answer: Json) -> Json | None:
    """Return the task that a tool has started instead of answering, if it has."""
    result = answer.get("result", {})
    task = result if result.get("resultType") == "task" else result.get("task")
    return task if isinstance(task, dict) and isinstance(task.get("taskId"), str) else None


def text_in(answer: Json) -> str:
    if "error" in answer:
        return str(answer["error"]["message"])
    content = answer["result"].get("content")
    blocks = content if isinstance(content, list) else []
    return "\n".join(str(each["text"]) for each in blocks if isinstance(each, dict) and "text" in each)


def data_in(result: Json) -> Any:
    """Return what a tool returned as data: its structured content, the JSON in its text, or its text."""
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    text = text_in({"result": result})
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
