"""Recording people's feedback on an escalation. Feedback never changes which steps may run."""

from uuid import UUID

from escalations.actions.unit_of_work import Work, working_on
from escalations.domain.labels import label
from escalations.models import Escalation
from escalations.models.choices import EventKind, Stopped
from escalations.schemas.findings import Correction, StopJudgement
from loose_ends.core.refusals import Conflict
from reviewers.grants import Role
from reviewers.models import Reviewer


def correct_pattern(escalation_id: UUID, correction: Correction, *, actor: Reviewer) -> None:
    """Add or remove a pattern label. Later evidence does not undo this; only another correction does."""
    with working_on(escalation_id, actor=actor, role=Role.MANAGER) as (work, escalation):
        pattern, applies = correction.pattern, correction.applies
        if (pattern in escalation.patterns) == applies:
            return
        escalation.pattern_corrections[pattern.value] = {"applies": applies, "by": actor.email}
        work.copy_for_lists(escalation)
        summary = f"{'Added' if applies else 'Removed'} the label “{label(pattern, 'pattern')}”."
        data = {"pattern": pattern, "applies": applies}
        work.record(
            escalation, EventKind.PATTERN_CORRECTED, summary, actor=actor, text=correction.reason, data=data
        )


def judge_stop(escalation_id: UUID, judgement: StopJudgement, *, actor: Reviewer) -> None:
    """Record whether a reviewer thinks that the agent stopped too early, rightly or too late."""
    with working_on(escalation_id, actor=actor) as (work, escalation):
        if not escalation.is_closed:
            raise Conflict("not_closed", "Say this once it has closed, when you know how it turned out.")
        record_stop_judgement(work, escalation, judgement.stopped, actor, judgement.reason)


def record_stop_judgement(
    work: Work, escalation: Escalation, stopped: Stopped, actor: Reviewer, why: str = ""
) -> None:
    if stopped != escalation.stopped or why:
        escalation.stopped = stopped
        summary = f"Said that the agent stopped {label(stopped, 'stopped').text.lower()}."
        work.record(
            escalation, EventKind.STOP_JUDGED, summary, actor=actor, text=why, data={"stopped": stopped}
        )
