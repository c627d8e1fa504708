"""Classify field names as credentials, idempotency keys or identifiers."""

import re
from functools import lru_cache

REDACTED = "[redacted]"

_LONGEST_NAME = 120
_SEPARATORS = re.compile(r"[\W_]+")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_CREDENTIAL = re.compile(
    r"""
    (?: pass(?:word|wd|phrase|code)s?(?:hash|confirm|confirmation)? | pwd
      | secrets?(?:string|value|keybase)? | credentials? | authorization(?:header)? | cookies?(?:header|jar)?
      | (?:api|access|secret|private|signing|encryption|master|account|subscription|auth|session|ssh|app
          |license|consumer|hmac|admin|role)keys?
      | token | (?:access|refresh|auth|api|bearer|session)tokens | jwt | bearer
      | cvv | cvc | (?:card|cc)(?:number|num|no) | (?:card)?securitycode | cardpin
      | (?:basic|proxy|http|^x)auth | (?:db|smtp|mail|user|admin|redis|mysql|pg|ftp|proxy)pass
      | phpsessid | jsessionid | (?:amz|goog|oauth)signature | ^(?:auth|pass|pin|otp|totp)
    )\d{0,2}$
    """,
    re.VERBOSE,
)
# Cursors, idempotency keys and LLM tokens are called tokens too, but are not secret.
_HARMLESS_TOKEN = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|sync|resume|idempotency|idempotence"
    r"|clientrequest|cancellation|max|min|num|per|first|last|stop|eos|bos|pad|unk|input|output|total"
    r"|prompt|completion)token$"
)
_URL_SIGNATURE = re.compile(r"(?:^sig|signature|^hmac|^sessionid)$")
_SECRET_ENDING = re.compile(f"{_CREDENTIAL.pattern}|{_URL_SIGNATURE.pattern}".replace("^", ""), re.VERBOSE)
_IDENTIFIER_WORDS = frozenset(
    """id ids uuid order orders ref refs reference references invoice invoices tracking key sku imei serial
    barcode transaction transactions txn ticket receipt shipment timestamp psp cursor amount""".split()  # noqa: SIM905
)
_NUMBER_WORDS = frozenset({"number", "numbers", "num", "no", "nr", "code"})
_CARD_WORDS = frozenset({"card", "cards", "pan", "cc"})

# A quick filter: text that contains none of these, in lower case, names no credential.
_HINTS = (
    *("pass", "pwd", "secret", "credential", "auth", "cookie", "key", "token", "jwt", "bearer"),
    *("cvv", "cvc", "card", "cc", "security", "sess", "pin", "otp", "sig", "hmac"),
)
_ANY_HINT = re.compile("|".join(_HINTS))


def has_hint(lowered: str) -> bool:
    # A regular expression starts sooner, and `in` reads a long text faster.
    return bool(_ANY_HINT.search(lowered)) if len(lowered) < 80 else any(map(lowered.__contains__, _HINTS))


def squash(name: str) -> str:
    """Normalize a name, so that `X-Api-Key`, `x_api_key` and `xApiKey` are the same."""
    return (name if name.isalnum() else _SEPARATORS.sub("", name)).lower()


def is_credential(name: str, extra: frozenset[str]) -> bool:
    return len(name) <= _LONGEST_NAME and REDACTED not in name and _is_credential(name, extra)


@lru_cache(maxsize=4096)
def _is_credential(name: str, extra: frozenset[str]) -> bool:
    squashed = squash(name)
    if squashed in extra or (extra and squash(name.rpartition(".")[2]) in extra):
        return True
    return has_hint(squashed) and bool(_CREDENTIAL.search(squashed)) and not _HARMLESS_TOKEN.search(squashed)


@lru_cache(maxsize=4096)
def may_end_in_secret(name: str, extra: frozenset[str]) -> bool:
    """Return False if neither the name nor its last words can be a credential or a URL's signature."""
    squashed = squash(name)
    return (has_hint(squashed) and bool(_SECRET_ENDING.search(squashed))) or squashed.endswith(tuple(extra))


def is_credential_header(name: str, extra: frozenset[str]) -> bool:
    """Return whether this is a credential header. A flat list with `password` may just list field names."""
    return ("-" in name or name.lower() in ("authorization", "cookie")) and is_credential(name, extra)


def is_url_signature(name: str) -> bool:
    return bool(_URL_SIGNATURE.search(squash(name)))


def is_idempotency_key(name: str) -> bool:
    return name[-3:].lower() == "key" and squash(name[-20:]).endswith("idempotencykey")


def is_identifier(name: str) -> bool:
    """Return whether a long number under this name is a reference, even if it looks like a card number."""
    words = [word.lower() for word in _WORDS.findall(name[-_LONGEST_NAME:])]
    if words and words[-1] in _NUMBER_WORDS:
        words.pop()
    return bool(words) and words[-1] in _IDENTIFIER_WORDS and _CARD_WORDS.isdisjoint(words[-2:])
