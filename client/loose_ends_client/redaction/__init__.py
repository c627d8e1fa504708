"""Redact secrets in evidence, and leave everything else unchanged."""

from .limit import examining_at_most
from .names import REDACTED
from .values import has_redaction, redact, redact_text

__all__ = ["REDACTED", "examining_at_most", "has_redaction", "redact", "redact_text"]
