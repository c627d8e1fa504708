"""Find the next step of a queue's escalation chain, whose entries are people and rotas."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from escalations.models import Escalation, Rota
from escalations.models.choices import EventKind, Topic
from escalations.notifications.recipients import Audience
from loose_ends_client.rules.phrases import listed
from reviewers.models import ON_CALL


@dataclass
class Step:
    """Whom one reminder is for. `notes` are sentences for the timeline."""

    to: list[str] = field(default_factory=list)
    # How many entries have been skipped since the chain started, because they named nobody who could be told.
    skipped: int = 0
    # Everyone now on call in the rotas that the chain has reached.
    on_call: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def data(self) -> dict[str, Any]:
        """Return the part of the event's data from which the next step goes on."""
        optional = {"skipped": self.skipped, "on_call": self.on_call}
        return {"to": self.to} | {name: value for name, value in optional.items() if value}


def next_step(escalation: Escalation, now: datetime) -> Step:
    """Return the reminder numbered `escalation.chain_step`.

    It is for the next entry that names someone who can be told, or else the owner, or else administrators. It
    is also for the assignee, and for anyone who has come on call in a rota that the chain has passed.
    """
    queue, audience, last = escalation.queue, Audience(escalation.queue), _last_reminder(escalation)
    has_rotas = any(entry.startswith(ON_CALL) for entry in queue.chain)
    rotas = {rota.chain_entry: rota for rota in queue.rotas.all()} if has_rotas else {}
    step = Step(skipped=last.get("skipped", 0))
    passed = escalation.chain_step - 1 + step.skipped

    def reachable(*names: str) -> list[str]:
        return [person.email for person in audience.resolve(names)]

    def on_call(rota: Rota) -> list[str]:
        emails = reachable(*map(rota.email_of, rota.names_at(now)))
        step.on_call += [email for email in emails if email not in step.on_call]
        return emails

    for entry in queue.chain[passed:]:
        if rota := rotas.get(entry):
            step.to = on_call(rota)
            step.notes.append(_who_is_on_call(step.to, rota) if step.to else _why_skipped(rota, now))
        elif audience.resolve([entry], Topic.DEADLINE):
            step.to = [entry]
        elif reachable(entry):
            step.notes.append(f"{entry} was skipped: they have turned off mail about missed deadlines.")
        if step.to:
            break
        step.skipped += 1
    else:
        step.to = reachable(queue.owner.email) or [person.email for person in audience.administrators]

    for rota in filter(None, map(rotas.get, queue.chain[:passed])):
        if new := [email for email in on_call(rota) if email not in last.get("on_call", ())]:
            step.to += new
            step.notes.append(_who_is_on_call(new, rota, "now on call"))
    holder = reachable(escalation.assignee.email) if escalation.assignee else []
    step.to = list(dict.fromkeys([*step.to, *holder]))
    return step


def _last_reminder(escalation: Escalation) -> dict[str, Any]:
    if escalation.chain_step == 1 or not escalation.queue.chain:
        return {}
    reminders = escalation.events.filter(kind=EventKind.DEADLINE_MISSED).order_by("pk")
    return reminders.values_list("data", flat=True).last() or {}


def _who_is_on_call(emails: list[str], rota: Rota, state: str = "on call") -> str:
    return f"{listed(emails, 6)} {'are' if emails[1:] else 'is'} {state} in the rota {rota}."


def _why_skipped(rota: Rota, now: datetime) -> str:
    if rota.is_dead(now):
        why = "its feed has not been read for too long"
    elif names := rota.names_at(now):
        why = f"it names {listed([f'“{name}”' for name in names])}, and nobody with access goes by that name"
    else:
        why = "nobody is on call"
    return f"The rota {rota} was skipped: {why}."
