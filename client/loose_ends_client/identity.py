"""Read an agent's identity from its token. The server embeds it there, so it is known in an outage."""

import re
from dataclasses import dataclass
from hashlib import sha256

TOKEN_PREFIX = "le_agent_"
_NAMING_TOKEN = re.compile(rf"{TOKEN_PREFIX}([0-9a-f]{{16}})_([0-9a-f]{{12}})_")


@dataclass(frozen=True)
class Identity:
    """An agent's id and `name_digest`. If only a token is known, they are its fingerprint and None."""

    id: str
    name: str | None


def name_digest(name: str) -> str:
    return sha256(name.encode()).hexdigest()[:12]


def token_prefix(agent_id: str, name: str) -> str:
    return f"{TOKEN_PREFIX}{agent_id}_{name_digest(name)}_"


def identity_in(token: str) -> Identity | None:
    """Return the identity embedded in a token, or None for a token issued by version 0.1.0."""
    found = _NAMING_TOKEN.match(token)
    return Identity(found[1], found[2]) if found else None


def fingerprint(token_digest: str) -> str:
    """Return a public id for a token from its stored SHA-256. It reveals neither token nor hash."""
    return sha256(token_digest.encode()).hexdigest()[:16]


def fingerprint_of(token: str) -> str:
    return fingerprint(sha256(token.encode()).hexdigest())
