"""Which agent a token belongs to. The server writes that into each token, so it is known during an outage."""

import re
from dataclasses import dataclass
from hashlib import sha256

TOKEN_PREFIX = "le_agent_"
_NAMING_TOKEN = re.compile(rf"{TOKEN_PREFIX}([0-9a-f]{{16}})_([0-9a-f]{{12}})_")


@dataclass(frozen=True)
class Identity:
    """`name` is a `name_digest`. It is None if only the token is known, and `id` is then its fingerprint."""

    id: str
    name: str | None


def name_digest(name: str) -> str:
    return sha256(name.encode()).hexdigest()[:12]


def token_prefix(agent_id: str, name: str) -> str:
    return f"{TOKEN_PREFIX}{agent_id}_{name_digest(name)}_"


def identity_in(token: str) -> Identity | None:
    """None for a token that version 0.1.0 issued."""
    found = _NAMING_TOKEN.match(token)
    return Identity(found[1], found[2]) if found else None


def fingerprint(token_digest: str) -> str:
    """Names a token, given the SHA-256 of it that the server stores, and gives neither away."""
    return sha256(token_digest.encode()).hexdigest()[:16]


def fingerprint_of(token: str) -> str:
    return fingerprint(sha256(token.encode()).hexdigest())
