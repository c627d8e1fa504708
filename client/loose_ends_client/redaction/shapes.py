"""Redact secrets that can be recognised by their format, anywhere in a text.

Every pattern starts at a boundary and avoids backtracking, which keeps the time linear.
"""

import base64
import re
from urllib.parse import unquote

from .limit import count_place
from .names import REDACTED

# In JSON held in a string, or in a URL, what precedes a token may be an escape that ends in a letter.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[23][0-9A-Fa-f])|(?<=\\u00[23][0-9a-fA-F]))"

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
    | \d{8,12}+(?::|%3[Aa])AA[\w-]{30,}+
    | eyJ[\w-]{8,}+(?>\.[\w-]{2,}+|\.(?=\.)){1,4}+
    )""",
    re.VERBOSE | re.ASCII,
)
_PROVIDER_HINT = re.compile(r"[_-]|A[KS]IA|AIza|ya29|SG\.|eyJ|[:Aa]AA")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]{1,40}-----|\Z)", re.DOTALL
)
_BEARER = re.compile(
    _START + r"(bearer(?:[ \t]{1,8}|%20))(?!bearer\s)((?>[\w.~+/-]|\\+/)++=*+)", re.IGNORECASE | re.ASCII
)
# This can match loosely, because the token is then decoded to tell it from prose.
_BASIC = re.compile(
    r"""( basic (?> [\s\xa0:=,+"'] | \\{1,8}+[nrt"'] | %2[0Bb] | auth(?:entication|orization)?\b ){1,12}+ )
        (?!basic\b) ( (?> [\w.~+/-] | \\++/ | %2[BF] )++ (?> = | %3D | \\u003d )*+ )""",
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_USER_AND_PASSWORD = re.compile(rb"[!-9;-~]{3,}+:[ -~\xa0-\xff]{4,}+")
# Some services take a raw key after "Basic". No plan or product name matches this pattern.
_RANDOM_KEY = re.compile(r"(?=(?:\D*+\d){2})(?=[^a-z]*+[a-z])(?=[^A-Z]*+[A-Z])[A-Za-z0-9+/]{32,}+")
# Signatures in AWS, OAuth 1 and HTTP Signature headers. Each would let a request be replayed.
_SIGNATURE = re.compile(
    r"""(signature(?:=|%3D)(?:\\{0,15}+["'])?)(?=[a-z]{0,99}+[\d+/%]|[a-z]{27})(?>[\w+/%-]|\\++/){20,}+=*+""",
    re.IGNORECASE | re.ASCII,
)
_ACCOUNT_SIGNATURE = re.compile(
    r"(\b(?:AWS|GOOG1|SharedKey(?:Lite)?) (?:[\w-]{3,128}+|\[redacted\]):)(?>[A-Za-z0-9+/]|\\++/){26,}+=*+"
)
_BOT_TOKEN = re.compile(r"((?:/|%2F|\b)bot)\d{5,16}+(?::|%3A)[\w-]{16,}+", re.IGNORECASE | re.ASCII)
_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,19}|[A-Z]{1,15})(?:[/-][A-Za-z][a-z]{0,19}){0,3}|\d{1,5}")
# A password may hold an unescaped @, so it runs to the last one before the path.
_URL_PASSWORD = re.compile(r"""(:(?:\\{0,7}/){2}[^\s/:?#"'\\]{0,256}+:)[^\s/"\\]{1,1024}(?=@)""")
_WEBHOOK_PATH = re.compile(
    r"""( (?: hooks\.slack\.com/(?:services|workflows|triggers)
            | discord(?:app)?\.com/api(?:/v\d\d?)?/webhooks
            | hooks\.zapier\.com/hooks/catch | webhook\.office\.com/webhookb2 ) / )
        (?>[\w@-]|/)++""".replace("/", r"\\{0,7}+/"),
    re.VERBOSE,
)
_CURL_USER = re.compile(r"""((?<!\S)(?:-u|--user) ["']?[^\s:"']{1,256}+:)[^\s"']++""")


def redact_shapes(text: str, lowered: str) -> str:
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(REDACTED, text)
    if "basic" in lowered:
        text = _BASIC.sub(_after_basic, text)
    if "bearer" in lowered:
        text = _BEARER.sub(_after_bearer, text)
    if "signature" in lowered:
        text = _SIGNATURE.sub(_after_lead, text)
    if "AWS " in text or "GOOG1 " in text or "SharedKey" in text:
        text = _ACCOUNT_SIGNATURE.sub(_after_lead, text)
    if "bot" in lowered:
        text = _BOT_TOKEN.sub(_after_lead, text)
    if "@" in text:
        text = _URL_PASSWORD.sub(_after_lead, text)
    if "hook" in text:
        text = _WEBHOOK_PATH.sub(_after_lead, text)
    if "curl" in text:
        text = _CURL_USER.sub(_after_lead, text)
    return _PROVIDER_KEY.sub(_whole, text) if _PROVIDER_HINT.search(text) else text


def is_word(text: str) -> bool:
    """Return whether the text looks like an ordinary word rather than a token."""
    return bool(_WORD.fullmatch(text.rstrip(".!?")))


def _whole(found: re.Match[str]) -> str:
    count_place()
    return REDACTED


def _after_lead(found: re.Match[str]) -> str:
    count_place()
    return found[1] + REDACTED


def _after_bearer(found: re.Match[str]) -> str:
    count_place()
    lead, token = found.groups()
    return lead + REDACTED if token.strip(".-") and not is_word(token) else found[0]


def _after_basic(found: re.Match[str]) -> str:
    count_place()
    lead, token = found.groups()
    return lead + REDACTED if not is_word(token) and _is_user_and_password(token) else found[0]


def _is_user_and_password(token: str) -> bool:
    encoded = unquote(token.replace("\\u003d", "").replace("\\", "")).rstrip("=.")
    if _RANDOM_KEY.fullmatch(encoded):
        return True
    try:
        decoded = base64.b64decode(encoded[:-1] if len(encoded) % 4 == 1 else encoded + "==", b"-_")
    except ValueError:
        return False
    # The standard leaves the character set open, and requests uses Latin-1.
    return bool(_USER_AND_PASSWORD.fullmatch(decoded)) or (
        b":" in decoded and "\ufffd" not in (text := decoded.decode(errors="replace")) and text.isprintable()
    )
