"""What the adapters for agent runtimes share. Only an adapter's own module imports its runtime."""

from ..errors import RunStopped
from .calls import Answer, MovedOn, Resumption, Ruling, ToolCall, ToolOptions
from .gate import current_call
from .runs import Run, Runs

__all__ = [
    "Answer",
    "MovedOn",
    "Resumption",
    "Ruling",
    "Run",
    "RunStopped",
    "Runs",
    "ToolCall",
    "ToolOptions",
    "current_call",
]
