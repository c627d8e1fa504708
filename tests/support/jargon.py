"""Finding the API's terms in text that a support or finance person reads."""

import re

from bs4 import BeautifulSoup

_KINDS = "verify|confirm|approve|skip|compensate|reject|abort"
_JARGON = re.compile(
    "|".join(
        rf"\b(?:{each})\b"
        for each in (
            *(
                "escalations?",
                "remediations?",
                r"compensat\w+",
                "abort(?:ed|s)?",
                r"attest\w*",
                "inconclusive",
            ),
            *(r"idempoten\w+", "commit point", "settle time", "authority", "authoritative", "storms?"),
            *("batch(?:es)?", "grants?", "chain", "(?:a|the|automatic) looks?"),
            *("absent", "absence", "differs", "in doubt", "paused actions?", "superseded"),
            *("(?:a|any|the|last|no) write", "writes", "(?:nothing|something) (?:was )?written"),
            *("split truth", "(?:premature|duplicate) commitment", "silent incompletion"),
            # A sentence that was assembled from an enum's value, or the value itself.
            rf"(?:an?|the|every) (?:{_KINDS})(?! (?:button|it))",
            r"to (?:verify|confirm)(?=\.)",
            r"(?<![\w/.:@-])[a-z]+(?:_[a-z]+)+(?![\w/@-])",
            r"(?-i:[A-Z]{3}) [\d,.]+ in \d+(?! (?:cases?|min|h|d|days))",
        )
    ),
    re.IGNORECASE,
)
_API_HINT = re.compile(r"[^.\n]*\bAPI\b[^.\n]*")
_SETTING = re.compile(r"LOOSE_ENDS_\w+|https?://\S+")


def jargon_in(text):
    """Each term with the words around it. A sentence that names the API is a hint, and may use its terms."""
    text = _API_HINT.sub("", _SETTING.sub("", text))
    return {
        f"{found[0]}: {' '.join(text[max(0, found.start() - 40) : found.end() + 30].split())}"
        for found in _JARGON.finditer(text)
    }


def readable_text(html):
    """What a page shows or reads aloud, apart from hints, code, and the data that an agent sent."""
    page = BeautifulSoup(html, "html.parser")
    for element in page.select("script, code, pre, textarea, datalist, dl.data, .api-term"):
        element.replace_with(" … ")
    spoken = [each[name] for name in ("aria-label", "placeholder") for each in page.select(f"[{name}]")]
    return "\n".join([page.get_text(" "), *spoken])
