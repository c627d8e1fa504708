"""Who may call a route. Every route declares a `Permission`, and a test fails for one that does not.

The permission is enforced before the request's body is read, so a caller who may not act learns nothing from
validation errors. The action checks it again while holding its lock.
"""

import logging
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from escalations.selectors.access import Actor, get_escalation, get_remediation
from escalations.selectors.held_names import get_name
from escalations.selectors.recurring import get_failure
from escalations.storms.access import get_batch, require_group
from loose_ends.core.refusals import Forbidden, NotFound
from reviewers.grants import Role, require_administrator, roles_of
from reviewers.models import Reviewer
from reviewers.queues import get_queue

logger = logging.getLogger(__name__)

# The names that a route may give to the arguments in its URL. Any other closes the route to everyone.
_RECORDS = frozenset(
    {"remediation_id", "escalation_id", "failure_id", "batch_id", "name_id", "cause", "slug"}
)
# These name something inside one of those records, so they are allowed only beside one.
_WITHIN_A_RECORD = frozenset({"kind", "step_id", "record_id", "number", "rota"})
# Ids that only an agent uses. The view looks them up among that agent's own records.
_AGENTS_OWN = frozenset({"permit_id", "transaction_id"})


@dataclass(frozen=True)
class Permission:
    """The callers that a route accepts.

    `role` is what a person needs in the queue of the record that the URL names. None means no person may.
    """

    role: Role | None = None
    agents: bool = False
    public: bool = False
    administrator: bool = False
    # For a page that names no record: `role` is needed in at least one queue.
    in_any_queue: bool = False

    def enforce(self, actor: Actor, url_arguments: Mapping[str, Any]) -> None:
        if self.administrator:
            # The same answer whatever the URL names, so that nobody learns what exists.
            if not isinstance(actor, Reviewer):
                raise Forbidden("Only an administrator can do this, with their own token.")
            require_administrator(actor)
            return
        self._require_known(url_arguments.keys())
        role = self.role or Role.VIEWER
        if "remediation_id" in url_arguments:
            get_remediation(url_arguments["remediation_id"], actor=actor, role=role)
        if "escalation_id" in url_arguments:
            get_escalation(url_arguments["escalation_id"], actor=actor, role=role, whole=False)
        if "failure_id" in url_arguments:
            if not isinstance(actor, Reviewer):
                raise NotFound
            get_failure(url_arguments["failure_id"], actor=actor, role=role)
        if "batch_id" in url_arguments:
            get_batch(url_arguments["batch_id"], actor=actor, role=role)
        if "name_id" in url_arguments:
            get_name(url_arguments["name_id"], actor=actor, role=role)
        if "cause" in url_arguments:
            require_group(url_arguments["cause"], actor=actor, role=role)
        if "slug" in url_arguments:
            if not isinstance(actor, Reviewer):
                raise NotFound
            get_queue(url_arguments["slug"], actor=actor, role=role)
        if (
            self.in_any_queue
            and isinstance(actor, Reviewer)
            and max(roles_of(actor).values(), default=0) < role
        ):
            raise Forbidden(f"This needs the {role} role in a queue.")

        if isinstance(actor, Reviewer) and self.role is None:
            raise Forbidden("Only an agent can do this, with its own token.")
        if not isinstance(actor, Reviewer) and not self.agents:
            raise Forbidden("Only a person can do this, with their own token.")

    def _require_known(self, names: Set[str]) -> None:
        unknown = names - _RECORDS
        if names & _RECORDS:
            unknown -= _WITHIN_A_RECORD
        if self.role is None:
            unknown -= _AGENTS_OWN
        if unknown:
            logger.error(
                "No permission covers the URL arguments %s. Add them to Permission.", sorted(unknown)
            )
            raise Forbidden("Loose Ends cannot tell who may use this address, so nobody may.")


PUBLIC = Permission(public=True)
AGENT = Permission(agents=True)
AGENT_OR_VIEWER = Permission(Role.VIEWER, agents=True)
AGENT_OR_REVIEWER = Permission(Role.REVIEWER, agents=True)
VIEWER = Permission(Role.VIEWER)
REVIEWER = Permission(Role.REVIEWER)
MANAGER = Permission(Role.MANAGER)
ADMINISTRATOR = Permission(administrator=True)
ANY_MANAGER = Permission(Role.MANAGER, in_any_queue=True)
