"""Reading and replacing the routing rules, for administrators."""

from typing import Any

from django.db import connection
from django.db.transaction import atomic
from typing_extensions import TypedDict

from escalations.models import RoutingRule
from escalations.schemas.routing import Routing
from loose_ends.core.refusals import Conflict, Invalid
from reviewers.audit import record_change
from reviewers.grants import require_administrator
from reviewers.models import Queue, Reviewer
from transactions.schemas.parsing import digest


class RuleForm(TypedDict):
    name: str
    queue: str
    match: dict[str, Any]


def read_rules(*, actor: Reviewer) -> list[RuleForm]:
    require_administrator(actor)
    rows = RoutingRule.objects.values_list("name", "queue__slug", "match")
    return [{"name": name, "queue": queue, "match": match} for name, queue, match in rows]


@atomic
def replace_rules(routing: Routing, *, actor: Reviewer, seen: str | None = None) -> list[RuleForm]:
    """Replace all the routing rules. Existing escalations stay in their queues.

    `seen` is the digest of the rules as the actor last read them. If they have changed, this raises Conflict.
    """
    with connection.cursor() as cursor:
        # This allows one writer at a time. Intake only reads the table, so it is not blocked.
        cursor.execute("LOCK TABLE escalations_routingrule IN EXCLUSIVE MODE")
    before = read_rules(actor=actor)
    require_unchanged(before, seen)
    queues = dict(Queue.objects.values_list("slug", "pk"))
    rows = []
    for position, rule in enumerate(routing.rules):
        if (queue_id := queues.get(rule.queue.strip().lower())) is None:
            raise Invalid(f"rules[{position}].queue", f"There is no queue “{rule.queue}”.")
        rows.append(
            RoutingRule(position=position, name=rule.name, queue_id=queue_id, match=rule.match.stored())
        )
    RoutingRule.objects.all().delete()
    RoutingRule.objects.bulk_create(rows)
    after = read_rules(actor=actor)
    record_change(actor=actor, subject="routing", before=_audited(before), after=_audited(after))
    return after


def require_unchanged(rules: list[RuleForm], seen: str | None) -> None:
    if seen is not None and seen != digest(rules):
        raise Conflict("stale_rules", "Somebody changed the rules meanwhile. Look at them again first.")


def _audited(rules: list[RuleForm]) -> dict[str, Any]:
    by_name = {f"rule {rule['name']}": {"queue": rule["queue"], "match": rule["match"]} for rule in rules}
    return {"order": [rule["name"] for rule in rules], **by_name}
