"""The kinds of connection, with their records, addresses and credentials."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from . import stripe, woocommerce, wordpress
from .findings import InvalidLookup
from .parsing import a_choice, a_text
from .records import RecordType


@dataclass(frozen=True)
class Kind:
    """`secret` says what to enter, and `suffix` is what people add to the address that is not part of it."""

    label: str
    secret: str
    records: tuple[RecordType, ...] = ()
    default_url: str = ""
    suffix: str = ""


_WORDPRESS_SUFFIX = r"/(wp-json|wp-admin)(/.*)?$|/index\.php$"
KINDS: Mapping[str, Kind] = {
    "stripe": Kind(
        "Stripe",
        "A restricted key that can read charges, payment intents and refunds",
        (stripe.Charge(), stripe.PaymentIntent(), stripe.Refund()),
        default_url="https://api.stripe.com",
        suffix="/v1$",
    ),
    "woocommerce": Kind(
        "WooCommerce",
        "A consumer key and its secret, or a user name and an application password, joined by a colon",
        (woocommerce.Order(), woocommerce.Refund(), woocommerce.Customer()),
        suffix=_WORDPRESS_SUFFIX,
    ),
    "wordpress": Kind(
        "WordPress",
        "A user name and an application password, joined by a colon",
        (wordpress.User(), wordpress.Post()),
        suffix=_WORDPRESS_SUFFIX,
    ),
    "http": Kind("Any JSON API", "A bearer token, or a whole header such as X-Api-Key: abc123"),
}


def parse_kind(kind: str) -> str:
    return a_choice(kind, "kind", KINDS)


def parse_url(kind: str, url: str | None) -> str:
    """Return the address that a kind's paths follow."""
    details = KINDS[parse_kind(kind)]
    url = a_text(url or details.default_url or None, "url")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or re.search(r"[\s\\{}]", url):
        raise InvalidLookup("url", "Give a whole address, such as https://shop.example.com.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise InvalidLookup("url", "Leave out any password, and anything from a ? or a # on.")
    return f"{parts.scheme}://{parts.netloc}{re.sub(details.suffix, '', parts.path.rstrip('/'))}"


def request_headers(kind: str, secret: str) -> dict[str, str]:
    """Return the headers for every request, with the secret in the form that the kind takes."""
    kind, secret = parse_kind(kind), secret.strip()
    headers = {"Accept": "application/json", "Cache-Control": "no-cache"}
    is_basic = kind in ("woocommerce", "wordpress")
    if not secret and kind == "http":
        return headers
    is_whole = re.fullmatch(r"[^:]+:.+", secret) if is_basic else secret and secret.isascii()
    if not is_whole or not secret.isprintable() or (kind == "stripe" and re.search(r"^pk_|\s", secret)):
        wanted = KINDS[kind].secret
        raise InvalidLookup("secret", f"Give {wanted[0].lower()}{wanted[1:]}.")
    if is_basic:
        pair = ":".join(part.strip() for part in secret.split(":", 1))
        return headers | {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"}
    if header := re.fullmatch(r"([A-Za-z][A-Za-z0-9-]*): +(.+)", secret):
        if header[1].lower() in ("host", "content-length", "transfer-encoding", "connection"):
            raise InvalidLookup("secret", f"{header[1]} is not a header for a secret.")
        return headers | {header[1]: header[2]}
    has_scheme = re.match(r"(?i)(bearer|basic|token) ", secret)
    return headers | {"Authorization": secret if has_scheme else f"Bearer {secret}"}
