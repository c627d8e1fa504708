"""Showing untrusted text safely: markup is escaped, and invisible characters are made visible."""

import re
import unicodedata
from html import escape

from django.utils.html import format_html
from django.utils.safestring import SafeString

from loose_ends_client.redaction import REDACTED

# Controls, direction overrides, zero-width spaces, fillers and tag characters.
_DECEPTIVE = (
    r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u115f\u1160\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\u3164\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e0fff"
)
# Joiners, variation selectors and unusual spaces. Prose and emoji need them, but in an address or an input
# they make two different values look alike.
_INVISIBLE = (
    r"\xa0\xad\u034f\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200d\u202f\u205f\u2800\u3000\ufe00-\ufe0f"
    r"\ufff0-\ufff8\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
)
_IN_PROSE = re.compile(rf"([{_DECEPTIVE}]|\r(?!\n))\1*")
_IN_VALUES = re.compile(rf"([{_DECEPTIVE}{_INVISIBLE}]|\r(?!\n))\1*")
_MARK = '<mark class="{}" title="{}">{}</mark>'
_REMOVED = format_html(_MARK, "redacted", "A secret was removed before this was stored", REDACTED)


def reveal(text: str, *, strict: bool) -> SafeString:
    """Escape text and mark its invisible characters. `strict` also marks those that are normal in prose."""

    def mark(found: re.Match[str]) -> str:
        name = unicodedata.name(found[1], "control character").lower()
        return format_html(_MARK, "invisible", f"Invisible: {name}", _code(found))

    html = (_IN_VALUES if strict else _IN_PROSE).sub(mark, escape(text))
    return SafeString(html.replace(REDACTED, _REMOVED))


def reveal_plainly(text: str, *, strict: bool = True) -> str:
    """Replace invisible characters with their code points, for plain or very long text."""
    return (_IN_VALUES if strict else _IN_PROSE).sub(lambda found: f"⟨{_code(found)}⟩", text)


def hides_something(text: str) -> bool:
    return _IN_VALUES.search(text) is not None


def _code(found: re.Match[str]) -> str:
    count = len(found[0])
    return f"U+{ord(found[1]):04X}" + (f" x{count}" if count > 1 else "")
