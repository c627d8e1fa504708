"""Redact secrets in evidence, and leave everything else unchanged.

In these patterns, a group that repeats possessively must be atomic: `(?>...)++`, not `(?:...)++`. Before
3.11.5, as in Debian 12, Python keeps the characters of such a group's last, failed try.
"""

from .limit import examining_at_most
from .names import REDACTED
from .values import has_redaction, redact, redact_again, redact_text

__all__ = ["REDACTED", "examining_at_most", "has_redaction", "redact", "redact_again", "redact_text"]
