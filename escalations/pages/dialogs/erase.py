"""A manager erases an escalation's evidence."""

from uuid import UUID

from django.http import HttpResponse

from escalations.actions.retention.erase import erase_now
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import MANAGER
from escalations.models import OPEN
from escalations.pages.detail.views import situation_of
from escalations.pages.dialogs.base import done, show_dialog, typed_text
from escalations.schemas.escalations import Erasure
from loose_ends.core.refusals import Conflict, Invalid
from transactions.schemas.parsing import read


@page("GET POST", MANAGER)
def erase(request: Visit, escalation_id: UUID) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            posted = {"reason": typed_text(request, "reason"), "even_if_open": "even_if_open" in request.POST}
            erase_now(escalation_id, read(Erasure, posted), actor=request.user)
            return done(request, escalation_id)
        except (Conflict, Invalid) as error:
            refusal = error
    situation = situation_of(request, escalation_id)
    every = situation.transaction.escalations
    context = {"others": every.count() - 1, "is_open": every.filter(OPEN).exists()}
    return show_dialog(request, "dialogs/erase.html", situation, refusal, **context)
