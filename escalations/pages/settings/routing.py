"""The pages for editing routing rules. A rule is saved only after its preview has been shown."""

from http import HTTPStatus
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from escalations.actions.settings.routing import RuleForm, read_rules, replace_rules, require_unchanged
from escalations.domain.routing import CONDITIONS, values_of
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ADMINISTRATOR
from escalations.models.choices import Reason, Severity
from escalations.pages.forms import TextField, int_or_zero
from escalations.pages.settings.fields import AmountsField, LinesField, add_refusal
from escalations.pages.settings.form_actions import ActionForm
from escalations.pages.settings.queue_sections import checkboxes
from escalations.schemas.routing import Routing
from escalations.selectors.routing_preview import preview
from loose_ends.core.refusals import Conflict, Invalid, NotFound
from reviewers.models import Queue
from transactions.schemas.parsing import digest, read


class RuleActionForm(ActionForm):
    seen = TextField()  # The digest of the stored rules when the page was opened.
    previewed = TextField()  # The digest of the rules that were last previewed.


class RuleFields(forms.Form):
    name = forms.CharField(max_length=100, help_text="The queue's people see it on each escalation.")
    queue = forms.ChoiceField(
        label="Send to",
        choices=lambda: [("", "Choose a queue"), *Queue.objects.order_by("slug").values_list("slug", "slug")],
    )
    position = forms.TypedChoiceField(label="Tried", coerce=int)
    agent = LinesField(required=False, help_text="One name to a line.")
    workflow = LinesField(required=False)
    system = LinesField(required=False, help_text="That of the failed step.")
    reason = checkboxes(Reason, "Reason")
    severity = checkboxes(Severity, "Severity")
    from_amount = AmountsField(required=False, help_text="One currency to a line, such as EUR 500.")

    def __init__(self, data: Any, rule: RuleForm | None, others: list[RuleForm], position: int) -> None:
        initial: dict[str, Any] = {"position": position}
        if rule:
            initial |= {"name": rule["name"], "queue": rule["queue"], **rule["match"]}
            initial |= {name: values_of(rule["match"], name) for name in CONDITIONS}
        super().__init__(data, initial=initial)
        places = ["First", *(f"After “{other['name']}”" for other in others)]
        self.fields["position"].choices = list(enumerate(places))  # type: ignore[attr-defined]

    def inserted_into(self, others: list[RuleForm]) -> Routing:
        typed = self.cleaned_data
        match = {name: typed[name] for name in (*CONDITIONS, "from_amount") if typed[name]}
        rule, at = {"name": typed["name"], "queue": typed["queue"], "match": match}, typed["position"]
        return read(Routing, {"rules": [*others[:at], rule, *others[at:]]})


@page("GET", ADMINISTRATOR)
def rules_page(request: Visit) -> HttpResponse:
    rules = [(rule, _conditions(rule["match"])) for rule in read_rules(actor=request.user)]
    return render(request, "settings/routing.html", {"rules": rules})


@page("GET POST", ADMINISTRATOR)
def rule_page(request: Visit) -> HttpResponse:
    """Preview, save or delete rule number `?n=`. Without that parameter, add a rule."""
    rules, n = read_rules(actor=request.user), int_or_zero(request.GET.get("n"))
    action = RuleActionForm(request.POST).values()
    seen = action["seen"] or digest(rules)
    if n > len(rules) and request.method == "GET":
        raise NotFound
    rule = rules[n - 1] if 0 < n <= len(rules) else None
    others = [each for each in rules if each is not rule]
    form = RuleFields(request.POST or None, rule, others, n - 1 if rule else len(others))
    context: dict[str, Any] = {"form": form, "rule": rule, "seen": seen}
    try:
        require_unchanged(rules, seen)
        if rule and action["do"] == "delete":
            replace_rules(read(Routing, {"rules": others}), actor=request.user, seen=seen)
            messages.success(request, f"Deleted the rule “{rule['name']}”.")
            return redirect("routing")
        if form.is_valid():
            routing, position = form.inserted_into(others), form.cleaned_data["position"]
            previewed = digest(routing.content())
            if action["do"] == "save" and action["previewed"] == previewed:
                replace_rules(routing, actor=request.user, seen=seen)
                messages.success(request, f"Saved the rule “{routing.rules[position].name}”.")
                return redirect("routing")
            context |= {
                "preview": preview(routing.rules, position),
                "previewed": previewed,
                "takes_all": not routing.rules[position].match.stored(),
                "edited": action["do"] == "save",
            }
    except Invalid as refusal:
        add_refusal(form, refusal)
    except Conflict as refusal:
        context["stale"] = refusal.detail
    refused = form.errors or "stale" in context
    status = HTTPStatus.UNPROCESSABLE_ENTITY if refused else HTTPStatus.OK
    return render(request, "settings/rule.html", context, status=status)


def _conditions(match: dict[str, Any]) -> list[tuple[str, list[str]]]:
    found = [(f"{name} is", values_of(match, name)) for name in CONDITIONS]
    amounts = [f"{code} {value}" for code, value in match.get("from_amount", {}).items()]
    return [(label, values) for label, values in [*found, ("amount is at least", amounts)] if values]
