"""Redact secrets in evidence, and leave everything else unchanged."""

from .names import REDACTED
from .values import has_redaction, redact, redact_text

__all__ = ["REDACTED", "has_redaction", "redact", "redact_text"]
