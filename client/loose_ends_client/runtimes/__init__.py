"""Adapters for agent runtimes, and their shared code. Only an adapter's modules import its runtime."""

from ..errors import RunStopped
from .calls import Answer, Limits, MovedOn, Postponed, Resumption, Ruling, ToolCall, ToolOptions
from .gate import current_call
from .runs import Run, Runs

__all__ = [
    "Answer",
    "Limits",
    "MovedOn",
    "Postponed",
    "Resumption",
    "Ruling",
    "Run",
    "RunStopped",
    "Runs",
    "ToolCall",
    "ToolOptions",
    "current_call",
]
