"""Loading a record and checking access to it in one call. A record hidden from the actor raises NotFound."""

from uuid import UUID

from django.db.models import QuerySet

from escalations.models import Escalation, Remediation
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import NotFound
from reviewers.grants import Role, require_role, roles_of
from reviewers.models import Reviewer
from transactions.models import Agent

Actor = Reviewer | Agent
RELATED = ("agent", "transaction", "queue__owner", "assignee")


def visible_escalations(actor: Actor) -> QuerySet[Escalation]:
    if isinstance(actor, Agent):
        return Escalation.objects.filter(agent=actor)
    return Escalation.objects.filter(queue__in=list(roles_of(actor)))


def authorise(escalation: Escalation, actor: Actor, role: Role) -> None:
    """Raise unless the actor is the escalation's agent, or a person with this role in its queue."""
    if isinstance(actor, Reviewer):
        require_role(actor, escalation.queue, role)
    elif escalation.agent_id != actor.pk:
        raise NotFound


def get_escalation(
    escalation_id: UUID | str, *, actor: Actor, role: Role = Role.VIEWER, whole: bool = True
) -> Escalation:
    """Load an escalation that the actor may access. With `whole=False`, load only its agent and queue."""
    escalation = (_whole if whole else _to_authorise).first(parse_id(escalation_id))
    if escalation is None:
        raise NotFound
    authorise(escalation, actor, role)
    return escalation


def get_remediation(remediation_id: UUID | str, *, actor: Actor, role: Role = Role.VIEWER) -> Remediation:
    remediation = _remediation.first(parse_id(remediation_id))
    if remediation is None:
        raise NotFound
    authorise(remediation.escalation, actor, role)
    return remediation


def remediations_to_show() -> QuerySet[Remediation]:
    heavy = ("state_snapshot", "resume", "summary", "title", "terms")
    related = Remediation.objects.select_related("escalation__queue", "decided_by", "approved_by")
    return related.defer(*(f"escalation__{name}" for name in heavy))


@compiled
def _whole(escalation_id: UUID) -> QuerySet[Escalation]:
    return Escalation.objects.filter(pk=escalation_id).select_related(*RELATED).defer("resume", "terms")


@compiled
def _to_authorise(escalation_id: UUID) -> QuerySet[Escalation]:
    return Escalation.objects.filter(pk=escalation_id).select_related("queue").only("agent", "queue")


@compiled
def _remediation(remediation_id: UUID) -> QuerySet[Remediation]:
    return remediations_to_show().filter(pk=remediation_id)


def parse_id(value: UUID | str) -> UUID:
    """Return the value as a UUID, or raise NotFound."""
    try:
        return UUID(str(value))
    except ValueError:
        raise NotFound from None
