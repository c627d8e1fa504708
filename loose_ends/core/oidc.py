"""Reads the LOOSE_ENDS_OIDC_ variables, which describe one OpenID Connect provider."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from loose_ends.core.environment import text
from loose_ends.core.errors import SetupError

PROVIDER_ID = "oidc"
_REQUIRED = ("LOOSE_ENDS_OIDC_ISSUER", "LOOSE_ENDS_OIDC_CLIENT_ID", "LOOSE_ENDS_OIDC_CLIENT_SECRET")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FLAGS = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    scopes: tuple[str, ...]
    groups_claim: str
    trusts_email: bool

    def for_allauth(self) -> dict[str, Any]:
        return {
            "provider_id": PROVIDER_ID,
            "name": self.name,
            "client_id": self.client_id,
            "secret": self.client_secret,
            "settings": {"server_url": self.issuer, "scope": list(self.scopes), "oauth_pkce_enabled": True},
        }


def provider() -> Provider | None:
    issuer, client_id, client_secret = values = [text(name) for name in _REQUIRED]
    if not any(values):
        return None
    if missing := [name for name in _REQUIRED if not text(name)]:
        raise SetupError(f"To sign in with OpenID Connect, also set {' and '.join(missing)}.")
    trusts_email = _FLAGS.get(text("LOOSE_ENDS_OIDC_TRUST_EMAIL").lower())
    if trusts_email is None:
        raise SetupError("LOOSE_ENDS_OIDC_TRUST_EMAIL must be true or false.")
    more_scopes = text("LOOSE_ENDS_OIDC_SCOPES").replace(",", " ").split()
    return Provider(
        issuer=_require_https(issuer).rstrip("/"),
        client_id=client_id,
        client_secret=client_secret,
        name=text("LOOSE_ENDS_OIDC_NAME") or "single sign-on",
        scopes=tuple(dict.fromkeys(["openid", "email", "profile", *more_scopes])),
        groups_claim=text("LOOSE_ENDS_OIDC_GROUPS_CLAIM") or "groups",
        trusts_email=trusts_email,
    )


def _require_https(issuer: str) -> str:
    """Refuse an issuer without https, because an ID token is trusted only for having come over TLS."""
    with suppress(ValueError):
        url = urlsplit(issuer)
        if url.hostname and (url.scheme == "https" or (url.scheme == "http" and url.hostname in _LOOPBACK)):
            return issuer
    raise SetupError("LOOSE_ENDS_OIDC_ISSUER must be an https address, such as https://login.example.com.")
