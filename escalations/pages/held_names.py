"""The managers' list of held names, and the dialog in which they release one."""

from http import HTTPStatus
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from escalations.actions.held_names.release import release_name
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import ANY_MANAGER, MANAGER
from escalations.pages.dialogs.base import ReasonForm, done
from escalations.schemas.held_names import Release
from escalations.selectors.held_names import get_name, held_names
from loose_ends.core.refusals import Conflict, Invalid
from loose_ends_client.exact_json import storable
from reviewers.grants import Role
from transactions.schemas.parsing import read

_PAGE_SIZE = 50


@page("GET", ANY_MANAGER)
def held_names_page(request: Visit) -> HttpResponse:
    granted, wanted = roles(request), str(storable(request.GET.get("q", ""))).strip()
    # Permits come and go within seconds, so what has been held longest is what needs a person.
    names = held_names(granted, wanted).order_by("-waiting", "held_since", "pk")
    context = {
        "q": wanted,
        "shown": Paginator(names, _PAGE_SIZE).get_page(request.GET.get("page")),
        "visible": granted,
        "managed": {queue for queue, role in granted.items() if role >= Role.MANAGER},
    }
    return render(request, "held_names/list.html", context)


@page("GET POST", MANAGER)
def release_dialog(request: Visit, name_id: UUID) -> HttpResponse:
    name, refusal = get_name(name_id, actor=request.user), None
    is_from_case = bool(name.case_id) and "from_case" in request.GET
    if request.method == "POST":
        try:
            release_name(name_id, read(Release, ReasonForm(request.POST).values()), actor=request.user)
        except (Conflict, Invalid) as error:
            refusal = error
        else:
            if is_from_case:
                return done(request, name.case_id)
            messages.success(
                request, "Released. Other work can use the name, unless something else holds it."
            )
            return redirect("held_names")
    context = {
        "frame": "dialogs/modal_frame.html" if request.htmx else "dialogs/page_frame.html",
        "name": name,
        "typed": request.POST,
        "refusal": refusal,
        "problem": refusal.problem if isinstance(refusal, Invalid) else refusal and refusal.detail,
        "back_url": reverse("escalation", args=[name.case_id]) if is_from_case else reverse("held_names"),
    }
    status = refusal.status if refusal else HTTPStatus.OK
    return render(request, "held_names/release.html", context, status=status)
