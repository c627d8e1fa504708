"""The list of agents, adding one, and one agent's page."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Greatest
from django.forms import model_to_dict
from django.http import HttpResponse
from django.utils import timezone

from escalations.actions.settings import agents as actions
from escalations.domain.labels import Label
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models import OPEN, CallbackTest, Delivery, Escalation
from escalations.models.choices import IN_FLIGHT, NOT_STARTED, DeliveryState
from escalations.pages.forms import PageForm, RowField, StorableTextField
from escalations.pages.settings.form_actions import (
    Action,
    Checked,
    Done,
    ShownOnce,
    get_or_not_found,
    respond,
    sensitive,
)
from escalations.pages.settings.tokens import RotationForm, token_actions, token_context
from reviewers.models import TRIAGE, Queue, RequestCount
from transactions.agents import (
    add_agent,
    can_sign,
    revoke_old_secret,
    rotate_secret,
    secret_version,
    signing_secrets,
)
from transactions.models import Agent, AgentToken

_MOST_DELIVERIES = 30


@dataclass(frozen=True)
class CallbackRow:
    """A callback or a test callback, as a row in the table on the agent's page."""

    at: datetime
    type: str
    label: Label
    status: int | None
    error: str
    tries: int
    escalation_id: UUID | None = None


class AgentForm(PageForm):
    name = StorableTextField(label="Name")
    queue = RowField("queue", Queue.objects.all(), required=False, label="Queue")
    callback_url = StorableTextField(label="Callback URL")
    push = forms.BooleanField(required=False, label="Push mode")


class SecretRotationForm(RotationForm):
    version = StorableTextField()


@page("GET POST", ADMINISTRATOR)
def agents(request: Visit) -> HttpResponse:
    def context() -> dict[str, Any]:
        rows = _agents().order_by(F("retired_at").desc(nulls_first=True), "name")
        return {"agents": rows, "queues": _queues(), "triage": TRIAGE}

    def add() -> ShownOnce:
        agent, token = add_agent(**AgentForm(request.POST).values(), actor=request.user)
        return ShownOnce(f"Added {agent}.", {"Token": token, "Signing secret": agent.signing_secret})

    checked = sensitive("Add the agent", Checked(add, prepare=lambda: _check_url(request)))
    return respond(request, "settings/agents.html", context, {"add": checked})


@page("GET POST", ADMINISTRATOR)
def agent(request: Visit, agent_id: int) -> HttpResponse:
    actor, agent = request.user, get_or_not_found(Agent.objects.all(), agent_id)

    def context() -> dict[str, Any]:
        current, sent = get_or_not_found(_agents(), agent_id), _callback_rows(agent)
        return token_context(agent) | {
            "agent": current,
            "former_names": [name for name in current.former_names if name != current.name],
            "queues": _queues(),
            "triage": TRIAGE,
            "secret_version": secret_version(current),
            "is_overlapping": len(signing_secrets(current, timezone.now())) > 1,
            "can_sign": can_sign(current),
            "sent": sent,
            "is_waiting": any(each.label.tone == "info" for each in sent),
            "work": _unfinished_work(agent),
        }

    def stored_fields() -> AgentForm:
        stored = Agent.objects.get(pk=agent_id)
        return AgentForm(
            initial=model_to_dict(stored, AgentForm.base_fields) | {"callback_url": stored.callback_url}
        )

    def save() -> Done:
        posted = AgentForm(request.POST).values()
        actions.change_agent(agent.pk, **posted, actor=actor)
        if posted["name"] == agent.name:
            return Done(f"Saved {agent}.")
        return Done(f"{agent} is now called {posted['name']}. Its tokens, rules and links keep working.")

    def rotate() -> ShownOnce:
        form = SecretRotationForm(request.POST)
        overlap = form.period() if agent.signing_secret else timedelta()
        secret = rotate_secret(agent.pk, replacing=form.value("version"), overlap=overlap, actor=actor)
        note = f"The old one stops signing {form.period_in_words()}." if agent.signing_secret else ""
        return ShownOnce("Signing secret rotated.", {"Signing secret": secret}, note)

    def revoke() -> Done:
        revoke_old_secret(agent, actor=actor)
        return Done("The old secret no longer signs.")

    def test() -> Done:
        actions.ask_for_test(agent, actor=actor)
        return Done("A test callback is on its way. Its answer will appear under Callbacks.")

    def retire() -> Done:
        actions.retire_agent(agent.pk, actor=actor)
        return Done(f"Retired {agent}.")

    def reinstate() -> Done:
        actions.reinstate_agent(agent.pk, actor=actor)
        return Done(f"{agent} is back. Issue it a token, and set its callback URL if it has one.")

    saving = Checked(save, edits=stored_fields, prepare=lambda: _check_url(request, agent.callback_url))
    # Whoever is at the callback URL gets signed instructions.
    is_redirected = request.POST.get("callback_url", "").strip() not in ("", agent.callback_url)
    own: dict[str, Action] = {
        "save": sensitive("Save the new callback URL", saving) if is_redirected else saving,
        "rotate_secret": sensitive("Rotate the signing secret", rotate),
        "revoke_secret": Checked(revoke, relies_on=lambda: secret_version(Agent.objects.get(pk=agent_id))),
        "test": test,
        # Counts may drift on a busy agent, but each kind of consequence must have been shown.
        "retire": Checked(retire, relies_on=lambda: [bool(n) for n in _unfinished_work(agent).values()]),
        "reinstate": reinstate,
    }
    return respond(request, "settings/agent.html", context, own | token_actions(request, agent))


def _check_url(request: Visit, stored: str = "") -> None:
    if (url := AgentForm(request.POST).value("callback_url")) != stored:
        actions.guarded_url(url)


def _unfinished_work(agent: Agent) -> dict[str, int]:
    decisions = agent.remediations.filter(state__in=IN_FLIGHT).aggregate(
        waiting=Count("pk", filter=Q(state__in=NOT_STARTED)),
        running=Count("pk", filter=~Q(state__in=NOT_STARTED)),
    )
    return {"open": Escalation.objects.filter(OPEN, agent=agent).count(), **decisions}


def _agents() -> QuerySet[Agent]:
    """Return agents with `seen_at`. A database crash loses request counts, so use polls and handoffs too."""
    digests = AgentToken.objects.filter(agent=OuterRef(OuterRef("pk"))).values("digest")
    requested = RequestCount.objects.filter(digest__in=digests).order_by("-since").values("since")[:1]
    handed_over = Escalation.objects.filter(agent=OuterRef("pk")).order_by("-pk").values("created_at")[:1]
    seen_at = Greatest(Subquery(requested), Subquery(handed_over), "polled_at")
    return Agent.objects.select_related("queue").annotate(seen_at=seen_at)


def _queues() -> QuerySet[Queue]:
    return Queue.objects.exclude(slug=TRIAGE).order_by("slug")


def _callback_rows(agent: Agent) -> list[CallbackRow]:
    deliveries = Delivery.objects.filter(escalation__agent=agent).order_by("-pk")[:_MOST_DELIVERIES]
    tests = agent.callback_tests.order_by("-pk")[:_MOST_DELIVERIES]
    rows = [
        *(
            CallbackRow(
                d.created_at,
                d.type,
                _delivery_label(d),
                d.last_status,
                d.last_error,
                d.tries,
                d.escalation_id,
            )
            for d in deliveries
        ),
        *(CallbackRow(t.created_at, actions.TEST_TYPE, _test_label(t), t.status, t.error, 1) for t in tests),
    ]
    return sorted(rows, key=lambda row: row.at, reverse=True)[:_MOST_DELIVERIES]


def _delivery_label(delivery: Delivery) -> Label:
    if delivery.state == DeliveryState.DELIVERED:
        return Label("Delivered", "good")
    if delivery.state == DeliveryState.PENDING:
        return Label("Will try again", "warn") if delivery.last_error else Label("Sending", "info")
    return Label("Given up", "bad") if delivery.last_error else Label("No longer needed", "plain")


def _test_label(test: CallbackTest) -> Label:
    if test.status and 200 <= test.status < 300:
        return Label("Delivered", "good")
    if test.status or test.error:
        return Label("Failed", "bad")
    is_late = timezone.now() > test.created_at + actions.TEST_LASTS
    return Label("No worker finished it", "bad") if is_late else Label("Sending", "info")
