"""allauth's two forms that set a password, with the offer to revoke the person's API tokens."""

from typing import Any

from allauth.account import forms as allauth
from allauth.core import context
from django import forms

from escalations.actions.settings.passwords import set_password
from escalations.http.allauth_adapters import from_address
from reviewers.models import Reviewer


class SetsPassword(forms.Form):
    user: Reviewer
    where: str

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not self.user:  # allauth builds the form even for a link that no longer works.
            return
        count = self.user.working_tokens().count()
        # Someone who is accepting an invitation has nothing to revoke.
        if count or self.user.last_login:
            self.fields["revoke_tokens"] = forms.BooleanField(
                required=False,
                initial=True,
                label="Also revoke my API tokens",
                help_text=f"You have {count or 'none'}. A token that you keep works without the password.",
            )

    def save(self) -> None:
        set_password(
            self.user,
            self.cleaned_data["password1"],
            revoke_tokens=self.cleaned_data.get("revoke_tokens", False),
            how=f"{self.where}{from_address(context.request)}",
            actor=self.user,
        )


class ChangePasswordForm(SetsPassword, allauth.ChangePasswordForm):  # type: ignore[misc]
    where = "under Your account"


class ChoosePasswordForm(SetsPassword, allauth.ResetPasswordKeyForm):  # type: ignore[misc]
    where = "with a password link"
