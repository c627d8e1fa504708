"""A scripted model for Pydantic AI. It gives the calls of every turn the same ids, as some real ones do."""

import os

import script
from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"


def respond(messages, info):
    parts = [part for message in messages for part in message.parts]
    turn = sum(message.kind == "response" for message in messages)
    prompt = next(part.content for part in parts if part.part_kind == "user-prompt")
    calls = [
        ToolCallPart(tool, arguments, f"call_{index}")
        for index, (tool, arguments) in enumerate(script.calls_after(prompt, turn))
    ]
    told = [str(part.content) for part in parts[1:] if part.part_kind != "tool-call"]
    return ModelResponse(calls or [TextPart(" | ".join(told))])


model = FunctionModel(respond)
