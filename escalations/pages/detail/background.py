"""Picks from the agent's memory what a reviewer can use: the conversation, and any notes in prose."""

from dataclasses import dataclass
from typing import Any

_MOST_MESSAGES = 4
_MOST_NOTES = 3
_FEWEST_WORDS = 4
_SPEAKER_FIELDS = ("from", "author", "sender", "speaker", "role")
_TEXT_FIELDS = ("text", "content", "message", "body")
# Prompts and tool results are for the agent's developer.
_NOT_PEOPLE = {"system", "developer", "tool", "function"}
_SPEAKERS = {
    "user": "User",
    "human": "User",
    "assistant": "The agent",
    "ai": "The agent",
    "agent": "The agent",
}


@dataclass(frozen=True)
class Background:
    """`messages` has (speaker, text), with the first message and the newest. `notes` has (name, text)."""

    messages: list[tuple[str, str]]
    left_out: int
    notes: list[tuple[str, str]]


def background(memory: Any) -> Background:
    fields = memory if isinstance(memory, dict) else {"memory": memory}
    messages = next(filter(None, map(_messages, fields.values())), [])
    left_out = max(0, len(messages) - _MOST_MESSAGES)
    notes = [
        (name.replace("_", " "), value)
        for name, value in fields.items()
        if _is_prose(value) and "prompt" not in name
    ]
    return Background(messages[:1] + messages[1 + left_out :], left_out, notes[:_MOST_NOTES])


def _messages(value: Any) -> list[tuple[str, str]]:
    found = []
    for item in value if isinstance(value, list) else ():
        speaker, text = _first_text(item, _SPEAKER_FIELDS), _first_text(item, _TEXT_FIELDS)
        if speaker and text and speaker.lower() not in _NOT_PEOPLE:
            found.append((_SPEAKERS.get(speaker.lower(), speaker), text))
    return found


def _first_text(item: Any, names: tuple[str, ...]) -> str:
    for name in names if isinstance(item, dict) else ():
        value = item.get(name)
        if isinstance(value, list):
            # Model APIs send a message's content as a list of blocks.
            texts = (block.get("text") for block in value if isinstance(block, dict))
            value = "\n".join(text for text in texts if isinstance(text, str))
        if value and isinstance(value, str):
            return value
    return ""


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split(maxsplit=_FEWEST_WORDS)) >= _FEWEST_WORDS
