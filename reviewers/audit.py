"""The permanent record of who changed which setting, from what and to what."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from reviewers.models import Change, Queue, Reviewer


def record_change(
    *,
    actor: Reviewer | None,
    subject: str,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    queue: Queue | None = None,
) -> None:
    """Call it in the transaction that makes the change. With no `actor`, the command line made it.

    `subject` reads like "queue payments". Only fields that differ are kept, and with none nothing is. Values
    that JSON lacks are kept as their text. The managers of `queue` can read the entry, so it must name no
    other queue. It can never be erased: say that a secret changed, and never pass the secret.
    """
    old, new = (json.loads(json.dumps(dict(values), default=str)) for values in (before, after))
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    if changed:
        Change.objects.create(
            actor=actor,
            subject=subject,
            queue=queue,
            before={name: old[name] for name in changed if name in old},
            after={name: new[name] for name in changed if name in new},
        )


def origin_of(url: str) -> str:
    """A URL as the audit may keep it. A webhook's path, query and user name often are its password."""
    parts = urlsplit(url)
    rest = "/…" if parts.path.strip("/") or parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{rest}" if url else ""
