"""The action buttons on an escalation's page, with a reason for each one that is disabled."""

from dataclasses import dataclass

from django.urls import reverse

from escalations.domain.approvals import missing_grant
from escalations.domain.labels import ACTIONS, action_for
from escalations.domain.situation import Situation
from escalations.models import Remediation
from escalations.pages.detail.effects import effect
from loose_ends_client.rules import Kind, Plan, StepState, wrong_writes
from reviewers.grants import Role
from reviewers.models import Reviewer
from transactions.agents import RETIRED

_MOST_OBSTACLES = 3


@dataclass(frozen=True)
class Choice:
    name: str
    label: str
    url: str
    # What it does in a sentence, and, for a decision that is available, what it would run in a few words.
    asks: str
    effect: str = ""
    obstacle: str = ""


def why_cannot_decide(
    situation: Situation, person: Reviewer, role: Role, in_flight: Remediation | None
) -> str:
    """Return why this person cannot decide anything now, or "" if they can."""
    escalation = situation.escalation
    if role < Role.REVIEWER:
        return f"You can read {escalation.queue}, but not act in it. Its owner is {escalation.queue.owner}."
    if escalation.assignee not in (None, person):
        who = "You can" if role == Role.MANAGER else "They or a manager can"
        return f"{escalation.assignee} has claimed this, so it is theirs to decide. {who} release it."
    if in_flight and in_flight.blocks_other_actions:
        where = "" if in_flight.escalation_id == escalation.pk else " in another case of this transaction"
        decision = ACTIONS[Kind(in_flight.kind)].to_do
        return f"A decision to {decision} is under way{where}. Nothing else can be decided until it ends."
    return ""


def choices(
    situation: Situation, role: Role, granted: frozenset[Kind], *, agent_is_away: bool
) -> list[Choice]:
    """Return the action buttons: the recommended one, the other available ones, then the disabled ones."""
    escalation = situation.escalation
    found = {kind: _decision(situation, Kind(kind), granted) for kind in escalation.kinds}
    by_hand = [
        ("check", "Record a check", "record_check", "Look in the system yourself, and say what you found.")
    ]
    if role == Role.MANAGER and situation.conditions.authority_expired:
        by_hand.append(
            ("renew", "Renew permission", "renew", "This lets the agent go on, and runs nothing yet.")
        )
    by_hand.append(("close", "Close by hand", "close", "Say how it ended. Nothing more runs."))
    for name, label, route, asks in by_hand:
        found[name] = Choice(name, label, reverse(route, args=[escalation.pk]), asks)

    recommended = _without_the_agent(situation) if agent_is_away else _recommended(situation)
    best = next(name for name in recommended if name in found and not found[name].obstacle)
    return [found.pop(best), *sorted(found.values(), key=lambda choice: bool(choice.obstacle))]


def _decision(situation: Situation, kind: Kind, granted: frozenset[Kind]) -> Choice:
    plan = situation.plan(kind)
    obstacle = _obstacle(situation, plan, granted)
    url = reverse("decide", args=[situation.escalation.pk, kind])
    action = action_for(kind, has_lookups=situation.transaction.has_lookups)
    return Choice(
        kind, action.button, url, action.asks, "" if obstacle else effect(situation, plan), obstacle
    )


def _obstacle(situation: Situation, plan: Plan, granted: frozenset[Kind]) -> str:
    if situation.escalation.agent.retired_at and situation.escalation.needs_the_agent(plan.kind):
        return RETIRED
    kind = plan.kind
    if not plan.allowed and _allowed_after_dropping(situation, kind):
        # Keep the button enabled, because its dialog is the only place to drop a paused action.
        return "" if kind in granted else missing_grant(situation, plan, granted)
    return missing_grant(situation, plan, granted) or " ".join(plan.obstacles[:_MOST_OBSTACLES])


def _allowed_after_dropping(situation: Situation, kind: Kind) -> bool:
    """Return whether only paused actions that can never be approved block this kind of remediation."""
    case = situation.case
    to_drop = (situation.shortened | case.disputed) & case.paused_actions
    drops = {step_id: False for step_id in to_drop if not situation.assessments[step_id].state.applied}
    if not (kind.goes_on and drops):
        return False
    plan = situation.plan(kind, drops)
    return plan.allowed and (kind != Kind.APPROVE or bool(plan.run))


def _without_the_agent(situation: Situation) -> list[str]:
    needs_a_check = any(
        each.state.in_doubt or each.finding.found_despite_refusal for each in situation.assessments.values()
    )
    return ["check" if needs_a_check or situation.failed.state == StepState.ACCEPTED else "close"]


def _recommended(situation: Situation) -> list[str]:
    """Return the names of the actions to recommend, best first."""
    states = {each.state for each in situation.assessments.values()}
    # A check by the agent cannot resolve sources that disagree, or a write that should not have happened.
    needs_a_person = any(each.finding.doubted_for for each in situation.assessments.values())
    needs_a_person |= bool(wrong_writes(situation.assessments))
    checks = ["check"] if needs_a_person else [Kind.VERIFY, "check"]
    if situation.case.undo_attempted:
        return [Kind.COMPENSATE, *checks]
    if situation.failed.finding.found_despite_refusal:
        return ["check"]
    if situation.escalation.retest:
        # The agent has already carried out a decision, so only the evidence is missing.
        return [Kind.RETRY, *checks]
    undo = [Kind.COMPENSATE] if StepState.DIFFERS in states else []
    renew = [] if any(state.in_doubt for state in states) else ["renew"]
    approve = [Kind.APPROVE] if situation.failed.step.paused else []
    return [*approve, Kind.CONFIRM, Kind.RETRY, Kind.APPROVE, *undo, *renew, *checks]
