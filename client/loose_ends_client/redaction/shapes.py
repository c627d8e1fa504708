"""Secrets that give themselves away by their shape, wherever they stand.

Every pattern starts at a boundary and never gives back what it consumed, which keeps the time linear.
"""

import base64
import re

from .names import REDACTED

# In JSON held in a string, or in a URL, what precedes a token may be an escape that ends in a letter.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%20)|(?<=%3D)|(?<=\\u00[23][0-9a-fA-F]))"

_PROVIDER_KEY = re.compile(
    _START
    + r"""(?:
      (?:le_agent|le_reviewer)_[\w-]{8,}+ | whsec_[\w+/=-]{8,}+
    | [sr]k_(?:live|test|prod)_\w{6,}+ | (?:pi|seti)_[A-Za-z0-9]++_secret_\w++
    | sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{16,}+|[A-Za-z0-9]{20,}+)
    | gh[pousr]_[A-Za-z0-9]{20,}+ | github_pat_\w{20,}+ | glpat-[\w-]{20,}+
    | (?:xox[abeprs]|xapp)-[\w-]{10,}+
    | (?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9]) | AIza[\w-]{30,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+
    | SG\.[\w-]{16,}+\.[\w-]{16,}+ | shp(?:at|ss|ca|pa)_[a-fA-F0-9]{32,}+ | sq0(?:atp|csp)-[\w-]{20,}+
    | (?:npm|hf)_[A-Za-z0-9]{30,}+ | pypi-AgE[\w-]{30,}+
    | eyJ[\w-]{8,}+(?:\.[\w-]{2,}+|\.(?=\.)){1,4}+
    )""",
    re.VERBOSE | re.ASCII,
)
_PROVIDER_HINT = re.compile(r"[_-]|A[KS]IA|AIza|ya29|SG\.|eyJ")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{1,40}-----|\Z)", re.DOTALL
)
_SCHEME = re.compile(
    _START + r"((bearer|basic)(?:[ \t]{1,8}|%20))((?:[\w.~+/-]|\\+/)++=*+)", re.IGNORECASE | re.ASCII
)
_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,19}|[A-Z]{1,15})(?:[/-][A-Za-z][a-z]{0,19}){0,3}|\d{1,5}")
# A password may hold an unescaped @, so it runs to the last one before the path.
_URL_PASSWORD = re.compile(r"""(:(?:\\{0,7}/){2}[^\s/:?#"'\\]{0,256}+:)[^\s/"\\]{1,1024}(?=@)""")
_WEBHOOK_PATH = re.compile(r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]++")
_CURL_USER = re.compile(r"""((?<!\S)(?:-u|--user) ["']?[^\s:"']{1,256}+:)[^\s"']++""")


def redact_shapes(text: str, lowered: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(REDACTED, text)
    if "bearer" in lowered or "basic" in lowered:
        text = _SCHEME.sub(_after_scheme, text)
    if "@" in text:
        text = _URL_PASSWORD.sub(rf"\1{REDACTED}", text)
    if "hooks" in text:
        text = _WEBHOOK_PATH.sub(rf"\1{REDACTED}", text)
    if "curl" in text:
        text = _CURL_USER.sub(rf"\1{REDACTED}", text)
    return _PROVIDER_KEY.sub(REDACTED, text) if _PROVIDER_HINT.search(text) else text


def is_word(text: str) -> bool:
    """Whether this reads as part of a sentence."""
    return bool(_WORD.fullmatch(text.rstrip(".!?")))


def _after_scheme(found: re.Match[str]) -> str:
    lead, scheme, token = found.groups()
    secret = _is_user_and_password(token) if scheme.lower() == "basic" else not is_word(token)
    return lead + REDACTED if secret and token.strip(".-") else found[0]


def _is_user_and_password(token: str) -> bool:
    encoded = token.replace("\\", "").rstrip("=.")
    try:
        decoded = base64.b64decode(
            encoded[: len(encoded) // 4 * 4] if len(encoded) % 4 == 1 else encoded + "=="
        )
        return b":" in decoded and decoded.decode().isprintable() and not is_word(token)
    except ValueError:
        return False
