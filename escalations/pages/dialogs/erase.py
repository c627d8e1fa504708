"""The dialog in which a manager erases an escalation's evidence."""

from typing import Any

from django import forms
from django.http import HttpResponse

from escalations.actions.retention.erase import erase_now
from escalations.domain.situation import Situation
from escalations.http.permissions import MANAGER
from escalations.models import OPEN
from escalations.pages.dialogs.base import Dialog
from escalations.pages.forms import TextField
from escalations.schemas.escalations import Erasure


class EraseDialog(Dialog):
    template, permission = "dialogs/erase.html", MANAGER

    reason = TextField()
    even_if_open = forms.BooleanField(required=False)

    def submit(self) -> HttpResponse:
        return self.run(erase_now, Erasure)

    def context(self, situation: Situation) -> dict[str, Any]:
        every = situation.transaction.escalations
        return {"others": every.count() - 1, "is_open": every.filter(OPEN).exists()}
