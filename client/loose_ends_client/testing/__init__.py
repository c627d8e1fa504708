"""Tools for an agent's own tests: an in-memory server, and a test that crashes around every write."""

from .fake import Fake, fake_loose_ends
from .interrupting import Interruption, interrupt_everywhere

__all__ = ["Fake", "Interruption", "fake_loose_ends", "interrupt_everywhere"]
