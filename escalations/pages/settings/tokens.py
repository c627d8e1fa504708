"""The API tokens section, shared by the pages of agents and people."""

from datetime import timedelta
from typing import Any

from django import forms

from escalations.actions.settings import tokens
from escalations.http.page_decorator import Visit
from escalations.pages.forms import IdField, PageForm, StorableTextField
from escalations.pages.settings.form_actions import Action, Done, ShownOnce, sensitive
from reviewers.token_expiry import read_expiry

OVERLAPS = {"24": "in 24 hours", "1": "in 1 hour", "168": "in 7 days", "0": "at once"}
_CHOOSE = dict.fromkeys(("required", "invalid_choice"), "Choose when the old one stops working.")


class RotationForm(PageForm):
    """How many hours the old token or secret keeps working beside the new one."""

    overlap = forms.ChoiceField(choices=OVERLAPS, error_messages=_CHOOSE)

    def period(self) -> timedelta:
        return timedelta(hours=int(self.value("overlap")))

    def period_in_words(self) -> str:
        return OVERLAPS[self.value("overlap")]


class TokenForm(RotationForm):
    token = IdField()
    token_name = StorableTextField()
    expires = StorableTextField()
    read_only = forms.BooleanField(required=False)


def token_context(holder: tokens.Holder) -> dict[str, Any]:
    return {"tokens": tokens.working_tokens(holder).annotate(used_at=tokens.last_use()), "overlaps": OVERLAPS}


def token_actions(request: Visit, holder: tokens.Holder) -> dict[str, Action]:
    form = TokenForm(request.POST)

    def issue() -> ShownOnce:
        text = tokens.issue_token(
            holder,
            form.value("token_name"),
            read_only=form.value("read_only"),
            valid_until=read_expiry(form.value("expires")),
            actor=request.user,
        )
        return ShownOnce("Token issued.", {"Token": text})

    def rotate() -> ShownOnce:
        text = tokens.rotate_token(holder, form.value("token"), form.period(), actor=request.user)
        return ShownOnce(
            "Token rotated.", {"Token": text}, f"The old one stops working {form.period_in_words()}."
        )

    def revoke() -> Done:
        tokens.revoke_token(holder, form.value("token"), actor=request.user)
        return Done("The token is revoked.")

    return {
        "issue_token": sensitive("Issue the token", issue),
        "rotate_token": sensitive("Rotate the token", rotate),
        "revoke_token": revoke,
    }
