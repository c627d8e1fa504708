"""The getting-started page, which takes a new installation to its first handoff."""

import json
import shlex
from typing import Any

from django.conf import settings
from django.http import HttpResponse

from escalations.actions.intake.hand_over import hand_over
from escalations.actions.settings.tokens import issue_token
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import Escalation, new_id
from escalations.pages.forms import PageForm, RowField, StorableTextField
from escalations.pages.settings.form_actions import Done, ShownOnce, respond, sensitive
from escalations.schemas.escalations import Handoff
from reviewers.audit import record_change
from reviewers.installation import FIRST_ADMINISTRATOR
from transactions.agents import add_agent
from transactions.models import Agent
from transactions.schemas.parsing import read


class GuideForm(PageForm):
    name = StorableTextField()
    agent = RowField("agent", Agent.objects.filter(retired_at=None))


@page("GET POST", ADMINISTRATOR)
def guide(request: Visit) -> HttpResponse:
    actor, form = request.user, GuideForm(request.POST)

    def context() -> dict[str, Any]:
        agent = Agent.objects.filter(retired_at=None).order_by("-pk").first()
        return {
            "agent": agent,
            "escalation": Escalation.objects.filter(agent=agent)
            .order_by("pk")
            .only("title", "state")
            .first(),
            "has_mail": settings.EMAIL_ENABLED,
            "is_first_administrator": actor.email == FIRST_ADMINISTRATOR,
        }

    def add() -> ShownOnce:
        agent, token = add_agent(form.value("name"), actor=actor)
        secrets = {"Token": token, "Signing secret": agent.signing_secret, "First handoff": _curl(token)}
        return ShownOnce(f"Added {agent}.", secrets)

    def issue() -> ShownOnce:
        token = issue_token(form.value("agent"), actor=actor)
        return ShownOnce("Token issued.", {"Token": token, "First handoff": _curl(token)})

    def send() -> Done:
        agent = form.value("agent")
        escalation = hand_over(read(Handoff, _sample()), actor=agent).situation.escalation
        record_change(actor=actor, subject=f"agent {agent}", after={"sample_handoff": escalation.key})
        return Done("The sample has been handed over.")

    return respond(
        request,
        "settings/guide.html",
        context,
        {"add": sensitive("Add the agent", add), "issue": sensitive("Issue the token", issue), "send": send},
    )


def _sample() -> dict[str, Any]:
    return {
        "key": f"sample-{new_id().hex[-8:]}",
        "title": "Sample: a card charge timed out",
        "summary": "No money moved. To try it out, record a check, then close it by hand.",
        "transaction": {
            "intent": "Charge the card for order 1042",
            "amount": {"value": "49.00", "currency": "EUR"},
            "steps": [{"id": "charge", "name": "Charge the card", "system": "payments"}],
        },
    }


def _curl(token: str) -> str:
    parts = [
        f"curl {shlex.quote(f'{settings.BASE_URL}/api/v1/escalations')}",
        f"-H 'Authorization: Bearer {token}'",
        "-H 'Content-Type: application/json'",
        f"-d {shlex.quote(json.dumps(_sample()))}",
    ]
    return " \\\n  ".join(parts)
