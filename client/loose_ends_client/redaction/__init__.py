"""Replace secrets in evidence, and leave everything else byte for byte."""

from .names import REDACTED
from .values import has_redaction, redact, redact_text

__all__ = ["REDACTED", "has_redaction", "redact", "redact_text"]
