"""Trying a lookup on a case, to see what it finds. A trial stores no check, but it can prove the lookup."""

from dataclasses import dataclass, replace
from uuid import UUID

from escalations.actions.lookups.proofs import prove
from escalations.actions.lookups.reading import reading
from escalations.domain.lookups.questions import inquiry_about
from escalations.models import Connection, Escalation
from escalations.selectors.access import get_escalation
from escalations.selectors.connections import get_connection, is_proven, recent_cases, steps_of
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from loose_ends_client.lookups import Finding
from reviewers.models import Reviewer
from transactions.evidence import load_all_evidence
from transactions.schemas.values import clean_json, clean_text

_MOST_CASES = 10
_SECONDS = 20


@dataclass(frozen=True)
class Trial:
    """`is_proven` says whether the lookup's `absent` now counts, for this case's agent and workflow."""

    escalation: Escalation
    finding: Finding
    is_proven: bool


def try_lookup(name: str, step_id: str, escalation_id: UUID | str | None = None, *, actor: Reviewer) -> Trial:
    """Run a saved lookup on a case. With none given, try recent ones until one has a record.

    This waits for the provider, so do not call it inside a database transaction.
    """
    connection = get_connection(name, actor=actor)
    if step_id not in connection.definitions:
        raise Invalid("step", f"This connection has no lookup for a step “{step_id}”.")
    cases = _cases(connection, step_id, escalation_id, actor)
    evidence = load_all_evidence(each.transaction for each in cases)
    tried = []
    with reading(connection, seconds=_SECONDS) as reader:
        for case in cases:
            its = evidence[case.transaction_id]
            inquiry = inquiry_about(its.steps[step_id], its, connection)
            finding = inquiry.look(reader)
            tried.append((case, inquiry, finding))
            if finding.has_matched or reader.failure:
                break
        case, inquiry, finding = tried[-1] if finding.has_matched or reader.failure else tried[0]
        finding = inquiry.look_further(reader, finding)
    if finding.has_matched:
        prove(connection, step_id, case.transaction)
    finding = replace(finding, detail=clean_text(finding.detail), fields=clean_json(dict(finding.fields)))
    return Trial(case, finding, is_proven(connection, step_id, case.transaction))


def _cases(
    connection: Connection, step_id: str, escalation_id: UUID | str | None, actor: Reviewer
) -> list[Escalation]:
    wanted = f"a step “{step_id}” whose system is “{connection}”"
    if escalation_id is None:
        if cases := list(recent_cases(connection, step_id)[:_MOST_CASES]):
            return cases
        raise Conflict("no_case", f"No recent case in this connection's queues has {wanted}.")
    try:
        case = get_escalation(escalation_id, actor=actor)
    except NotFound:
        raise Invalid("escalation", "There is no such case.") from None
    if not steps_of(connection).filter(external_id=step_id, transaction=case.transaction_id).exists():
        raise Invalid("escalation", f"This case does not have {wanted}, or its evidence was erased.")
    return [case]
