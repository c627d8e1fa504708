"""The pages for editing routing rules. A rule is saved only after its preview has been shown."""

from http import HTTPStatus
from typing import Any

from babel.numbers import is_currency
from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from escalations.actions.settings.routing import RuleForm, read_rules, replace_rules, require_unchanged
from escalations.domain.labels import label
from escalations.domain.routing import CONDITIONS, values_of
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models.choices import Reason, Severity
from escalations.pages.forms import TextField, int_or_zero
from escalations.pages.settings.amounts import AmountsField, amount_lines
from escalations.pages.settings.fields import LinesField, add_refusal, checkboxes, labelled
from escalations.pages.settings.form_actions import ActionForm, Done, respond
from escalations.schemas.routing import Routing
from escalations.selectors.routing_preview import preview
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from reviewers.models import Queue
from transactions.models import Agent, Transaction
from transactions.schemas.parsing import digest, read


class RuleActionForm(ActionForm):
    rules = TextField()  # The digest of the stored rules when the page was opened.
    previewed = TextField()  # The digest of the rules that were last previewed.


class RuleFields(forms.Form):
    name = forms.CharField(max_length=100, help_text="Shown on each case that this rule sends.")
    queue = forms.ChoiceField(
        label="Send to",
        choices=lambda: [("", "Choose a queue"), *Queue.objects.order_by("slug").values_list("slug", "slug")],
    )
    position = forms.TypedChoiceField(label="Place in the order", coerce=int)
    agent = checkboxes(
        {}, "Agent", error_messages={"invalid_choice": "There is no agent called “%(value)s”."}
    )
    reason = checkboxes(labelled(Reason, "reason"), "Why the agent stopped")
    severity = checkboxes(labelled(Severity, "severity"), "Severity")
    workflow = LinesField(required=False, help_text="As the agent names it, one to a line, such as checkout.")
    system = LinesField(required=False, help_text="Where the failed step ran, one to a line.")
    from_amount = AmountsField(
        label="Amount, at least", required=False, help_text="One currency to a line, such as EUR 500."
    )

    def __init__(self, data: Any, rule: RuleForm | None, others: list[RuleForm], position: int) -> None:
        match, agents = rule["match"] if rule else {}, _agents_by_name()
        named = {name: agents.get(name.casefold()) for name in values_of(match, "agent")}
        initial: dict[str, Any] = {"position": position, **match}
        initial |= {"name": rule["name"], "queue": rule["queue"]} if rule else {}
        initial |= {name: values_of(match, name) for name in CONDITIONS}
        initial["agent"] = [str(agent or name) for name, agent in named.items()]
        super().__init__(data, initial=initial)

        fields: dict[str, Any] = self.fields
        places = ["First", *(f"After “{other['name']}”" for other in others)]
        fields["position"].choices = list(enumerate(places))
        # The API accepts a rule for an agent that has not been added yet, and editing must not drop it.
        offered = {each.name: each for each in agents.values() if not each.retired_at}
        offered |= {str(agent or name): agent for name, agent in named.items()}  # type: ignore[misc]
        fields["agent"].choices = sorted((name, _agent_label(name, each)) for name, each in offered.items())
        fields["from_amount"].stored = match.get("from_amount", {})
        fields["from_amount"].reported = Transaction.objects.all()

    def inserted_into(self, others: list[RuleForm]) -> Routing | None:
        """Return all the rules with this one in its place, or None if the form has errors."""
        if not self.is_valid():
            return None
        typed = self.cleaned_data
        match = {name: typed[name] for name in (*CONDITIONS, "from_amount") if typed[name]}
        rule, at = {"name": typed["name"], "queue": typed["queue"], "match": match}, typed["position"]
        try:
            return read(Routing, {"rules": [*others[:at], rule, *others[at:]]})
        except Invalid as refusal:
            add_refusal(self, refusal)
            return None


@page("GET", ADMINISTRATOR)
def rules_page(request: Visit) -> HttpResponse:
    agents = _agents_by_name()
    rules = [(rule, conditions_in_words(rule["match"], agents)) for rule in read_rules(actor=request.user)]
    return render(request, "settings/routing.html", {"rules": rules})


@page("GET POST", ADMINISTRATOR)
def rule_page(request: Visit) -> HttpResponse:
    """Preview, save or delete rule number `?n=`. Without that parameter, add a rule."""
    rules, n = read_rules(actor=request.user), int_or_zero(request.GET.get("n"))
    posted = RuleActionForm(request.POST).values()
    seen = posted["rules"] or digest(rules)
    if n > len(rules) and request.method == "GET":
        raise NotFound
    is_stale = seen != digest(rules)
    rule = rules[n - 1] if 0 < n <= len(rules) else None
    others = [each for each in rules if each is not rule]
    data = request.POST if request.method == "POST" and posted["do"] != "delete" else None
    form = RuleFields(data, rule, others, n - 1 if rule else len(others))
    routing = None if is_stale else form.inserted_into(others)

    def context() -> dict[str, Any]:
        shown = {"form": form, "rule": rule, "rules_seen": seen, "is_stale": is_stale}
        if routing is None:
            return shown | ({"problem": "Correct what is marked below."} if form.errors else {})
        position = form.cleaned_data["position"]
        return shown | {
            "preview": preview(routing.rules, position),
            "previewed": digest(routing.content()),
            "takes_all": not routing.rules[position].match.stored(),
            "edited": posted["do"] == "save",
        }

    def save() -> Done:
        require_unchanged(rules, seen)
        if routing is None:
            raise Invalid("", "Correct what is marked below.")
        if posted["previewed"] != digest(routing.content()):
            raise Conflict("not_previewed", "Check the new preview below, then save.")
        replace_rules(routing, actor=request.user, seen=seen)
        return Done(
            f"Saved the rule “{routing.rules[form.cleaned_data['position']].name}”.", reverse("routing")
        )

    def delete() -> Done:
        require_unchanged(rules, seen)
        if rule is None:
            raise NotFound
        replace_rules(read(Routing, {"rules": others}), actor=request.user, seen=seen)
        return Done(f"Deleted the rule “{rule['name']}”.", reverse("routing"))

    if request.method == "POST" and posted["do"] not in ("save", "delete"):
        status = HTTPStatus.OK if routing else HTTPStatus.UNPROCESSABLE_ENTITY
        return render(request, "settings/rule.html", context(), status=status)
    return respond(request, "settings/rule.html", context, {"save": save, "delete": delete})


def conditions_in_words(
    match: dict[str, Any], agents: dict[str, Agent] | None = None
) -> list[tuple[str, list[str]]]:
    """Return each condition's words and values. Given `agents`, mark the names that match none of them."""
    names, amounts = values_of(match, "agent"), match.get("from_amount", {})
    if agents is not None:
        names = [_agent_label(name, agents.get(name.casefold())) for name in names]
    found = {
        "the agent is": names,
        "the workflow is": values_of(match, "workflow"),
        "the system is": values_of(match, "system"),
        "the reason is": [label(each, "reason").text for each in values_of(match, "reason")],
        "the severity is": [label(each, "severity").text for each in values_of(match, "severity")],
        "the amount is at least": [
            line if is_currency(code) else f"{line} (not a standard currency)"
            for code, line in zip(amounts, amount_lines(amounts), strict=True)
        ],
    }
    return [(words, values) for words, values in found.items() if values]


def _agents_by_name() -> dict[str, Agent]:
    return {name.casefold(): agent for agent in Agent.objects.all() for name in agent.names}


def _agent_label(name: str, agent: Agent | None) -> str:
    if agent is None:
        return f"{name} (no such agent)"
    return f"{agent} (retired)" if agent.retired_at else agent.name
