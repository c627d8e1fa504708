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
    before: Mapping[str, Any] | None = None,
    after: Mapping[str, Any] | None = None,
    queue: Queue | None = None,
) -> None:
    """Add an entry to the audit log, in the database transaction that makes the change.

    `actor` is None for the command line. `subject` reads like "queue payments". Only the fields that differ
    are stored, and no entry is made if none does. Values that JSON cannot hold are stored as text.

    The managers of `queue` can read the entry, so it must name no other queue. Entries can never be erased:
    record that a secret changed, and never pass the secret.
    """
    old, new = (json.loads(json.dumps(dict(values or {}), default=str)) for values in (before, after))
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
    """Return a URL's scheme and host, for the audit log. The rest of a webhook's URL is often a secret."""
    parts = urlsplit(url)
    rest = "/…" if parts.path.strip("/") or parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{rest}" if url else ""
