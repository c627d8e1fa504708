"""Summarising an escalation: what is known, what is unknown, what is paused, and who has it."""

from dataclasses import dataclass
from itertools import islice

from escalations.domain.labels import closed_label
from escalations.domain.situation import Situation
from escalations.models.choices import State
from loose_ends_client.rules import Assessment, Outcome, Step, StepState, wrong_writes
from loose_ends_client.rules.duplicates import duplicates
from loose_ends_client.rules.phrases import listed, named

OUTCOMES = {
    Outcome.VERIFIED: "Every step happened, and the end result was checked.",
    Outcome.REPORTED: "Every step is reported done, but the end result was not checked.",
    Outcome.SKIPPED: "The transaction finished without the failed step.",
    Outcome.RESUMED: "The steps so far were settled, and the agent was told to go on with any others.",
    Outcome.COMPENSATED: "Everything was undone, and each undo was checked.",
    Outcome.PARTLY_COMPENSATED: "Everything that can be undone was, but some steps stay done.",
    Outcome.COMPENSATION_REPORTED: "The agent reports the undo as done, but not every undo was checked.",
    Outcome.REJECTED: "The steps that were waiting were not run.",
    Outcome.ABORTED: "The agent stopped and left things as they were.",
    Outcome.SUPERSEDED: "A newer case of this transaction took over.",
    Outcome.WITHDRAWN: "The agent no longer needed a person.",
    Outcome.HAPPENED: "A check found that the step happened. A person closed the case, and nothing more ran.",
    Outcome.DID_NOT_HAPPEN: "The step did not happen. A person closed the case, and nothing more ran.",
    Outcome.ATTESTED: "A person says that it was put right outside the agent.",
    Outcome.UNKNOWN: "It was closed without knowing what happened.",
}
_WITHOUT_SOME_STEPS = {
    Outcome.VERIFIED: "Some steps were left out. The others happened, and the end result was checked.",
    Outcome.REPORTED: "Some steps were left out. Any others are reported done, but not checked.",
}
_KNOWN = {
    StepState.CONFIRMED: "happened, checked",
    StepState.ACCEPTED: "went through, not checked",
    StepState.DIFFERS: "happened, but not as intended",
    StepState.COMPENSATED: "undone",
    StepState.ABSENT: "did not happen, checked",
    StepState.REJECTED: "refused, so it did not happen",
}


@dataclass(frozen=True)
class Answers:
    known: list[tuple[Assessment, str]]
    unknown: list[Assessment]
    waiting: list[Assessment]
    left_out: list[Assessment]


def answers(situation: Situation) -> Answers:
    every, case = list(situation.assessments.values()), situation.case
    return Answers(
        known=[
            (each, _KNOWN[each.state]) for each in every if each.state in _KNOWN and not _is_unsent_undo(each)
        ],
        unknown=[each for each in every if each.state.in_doubt],
        waiting=[each for each in every if each.state == StepState.PREPARED and case.is_live(each.step)],
        left_out=[each for each in every if each.state == StepState.PREPARED and each.step.set_aside],
    )


def _is_unsent_undo(each: Assessment) -> bool:
    """Return whether the step is an undo that was never sent, and was found absent.

    Summaries leave it out: a restore cannot put it in doubt, so its absence may be out of date.
    """
    return bool(each.step.undoes) and not each.step.attempts and each.state == StepState.ABSENT


def outcome_in_general(outcome: Outcome, situation: Situation) -> str:
    """Return a sentence that explains the outcome. It names no step, so it need not be erased later."""
    if outcome in _WITHOUT_SOME_STEPS and _not_run(situation):
        return _WITHOUT_SOME_STEPS[outcome]
    if outcome == Outcome.SKIPPED and situation.failed.state.applied:
        return "The transaction finished, and the failed step was left as it stood."
    return OUTCOMES[outcome]


def left_out(outcome: Outcome, situation: Situation) -> str:
    """Return a sentence naming the steps that the transaction finished without, or "" if there are none."""
    if outcome in (Outcome.HAPPENED, Outcome.DID_NOT_HAPPEN):
        return _left_as_it_stood(situation)
    steps = _not_run(situation) if outcome in (*_WITHOUT_SOME_STEPS, Outcome.SKIPPED, Outcome.RESUMED) else []
    return f"Left out: {listed([named(step) for step in steps], 8)}." if steps else ""


def _left_as_it_stood(situation: Situation) -> str:
    found = answers(situation)
    parts = {
        "Happened": [each for each, _ in found.known if each.state.applied],
        "Did not happen": [e for e, _ in found.known if e.state in (StepState.ABSENT, StepState.REJECTED)],
        "Not run": found.waiting,
    }
    return " ".join(
        f"{label}: {listed([named(each.step) for each in steps], 8)}."
        for label, steps in parts.items()
        if steps
    )


def explain_outcome(situation: Situation) -> str:
    outcome = Outcome(situation.escalation.outcome)
    return f"{outcome_in_general(outcome, situation)} {left_out(outcome, situation)}".strip()


def _not_run(situation: Situation) -> list[Step]:
    return [
        each.step
        for each in situation.assessments.values()
        if not (each.step.undoes or situation.case.is_live(each.step) or each.state.applied)
    ]


def account(situation: Situation) -> str:
    """Return a plain-language account of the transaction, which the agent can pass on to its user."""

    shown = [(e.state, named(e.step)) for e in situation.assessments.values() if not _is_unsent_undo(e)]

    def names(*states: StepState) -> str:
        return listed([name for state, name in shown if state in states], 8)

    found = answers(situation)
    set_aside = [named(step) for step in _not_run(situation) if step.set_aside]
    edited = [named(step) for step in situation.case.steps if step.unedited_input is not None]
    parts = {
        "Done and verified": names(StepState.CONFIRMED),
        "Done but not verified": names(StepState.ACCEPTED),
        "Done, but not as intended": names(StepState.DIFFERS),
        "Undone": names(StepState.COMPENSATED),
        "Did not happen": names(StepState.ABSENT, StepState.REJECTED),
        "Unknown whether it happened": names(StepState.SUBMITTED, StepState.UNRESOLVED),
        "Not run": listed([named(each.step) for each in found.waiting], 8),
        "Left out by a reviewer": listed(set_aside, 8),
        "Changed by a reviewer": listed(edited, 8),
    }
    sentences = [f"{label}: {text}." for label, text in parts.items() if text]
    if wrong_writes(situation.assessments):
        sentences += islice(duplicates(situation.assessments, standing=True), 3)
        sentences.append("Something was done that was not intended or not approved.")
    if not found.unknown and not any(each.step.writes or each.state.applied for each, _ in found.known):
        sentences.insert(0, "Nothing has been changed.")
    return " ".join([*sentences, _ownership(situation)])


def _ownership(situation: Situation) -> str:
    escalation = situation.escalation
    if escalation.is_closed:
        meaning = outcome_in_general(Outcome(escalation.outcome), situation)
        return f"{closed_label(escalation.outcome)}. {meaning}"
    if escalation.assignee is None:
        return f"It is waiting in the queue {escalation.queue}, which {escalation.queue.owner} owns."
    doing = {
        State.ON_HOLD: ", and it is on hold",
        State.AWAITING_APPROVAL: ", and is waiting for a second person to approve a decision",
        State.REMEDIATING: ", and is waiting for the agent to carry out a decision",
    }
    return f"{escalation.assignee} has it{doing.get(State(escalation.state), '')}."
