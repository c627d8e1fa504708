"""For an agent's own tests: Loose Ends in memory, and a search for crashes that repeat or lose a write."""

from .fake import Fake, fake_loose_ends
from .interrupting import Interruption, interrupt_everywhere

__all__ = ["Fake", "Interruption", "fake_loose_ends", "interrupt_everywhere"]
