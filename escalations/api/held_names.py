"""The routes under /held-names."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from typing_extensions import TypedDict

from escalations.actions.held_names.release import release_name
from escalations.api.decorators import route
from escalations.http.paging import Limit, page
from escalations.http.permissions import ANY_MANAGER, MANAGER
from escalations.models.held_names import HeldFor
from escalations.schemas.held_names import Release
from escalations.selectors.held_names import NameWithCase, held_names
from loose_ends_client.exact_json import storable
from loose_ends_client.rules import Outcome
from reviewers.grants import Role, roles_of
from reviewers.models import Reviewer


class HolderForm(TypedDict):
    """`escalation_id` is an open escalation if there is one, and `outcome` is set if it has closed."""

    agent: str
    transaction_id: str
    steps: list[str]
    held_for: HeldFor
    since: datetime
    escalation_id: str | None
    outcome: Outcome | None


class HeldNameForm(TypedDict):
    """`queue` and `holder` are null if the caller has no grant on their queue."""

    id: str
    name: str
    queue: str | None
    holder: HolderForm | None
    waiting: int


class HeldNamePage(TypedDict):
    items: list[HeldNameForm]
    next: str | None


class ReleasedForm(TypedDict):
    id: str
    released: bool


@route("GET", "/held-names", ANY_MANAGER)
def list_held_names(actor: Reviewer, name: str = "", cursor: str = "", limit: Limit = 100) -> HeldNamePage:
    """List the names that are held

    These are the names in the queues that you manage, and those that their escalations hold. `name` keeps
    those that contain it. `waiting` counts the transactions that were turned away and have had no permit.
    """
    roles = roles_of(actor)

    def show(names: Sequence[NameWithCase]) -> list[HeldNameForm]:
        return [_show(each, roles) for each in names]

    items, next_cursor = page(held_names(roles, str(storable(name)).strip()), cursor, limit, show)
    return {"items": items, "next": next_cursor}


@route("POST", "/held-names/{name_id}/release", MANAGER)
def release_held_name(actor: Reviewer, body: Release, name_id: UUID) -> ReleasedForm:
    """Release a held name

    It is 409 `in_flight` while the agent may be writing, and `not_held` if the name was let go.
    """
    release_name(name_id, body, actor=actor)
    return {"id": str(name_id), "released": True}


def _show(name: NameWithCase, roles: dict[int, Role]) -> HeldNameForm:
    holder: HolderForm = {
        "agent": name.transaction.agent.name,
        "transaction_id": name.transaction.external_id,
        "steps": name.touched_by,
        "held_for": name.held_for,
        "since": name.held_since,
        "escalation_id": name.case_id and str(name.case_id),
        "outcome": name.case_outcome or None,
    }
    return {
        "id": str(name.pk),
        "name": name.name,
        "queue": name.queue.slug if name.queue_id in roles else None,
        "holder": holder if name.case_queue in roles else None,
        "waiting": name.waiting,
    }
