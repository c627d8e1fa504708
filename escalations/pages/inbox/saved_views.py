"""The page that saves the inbox's filters under a name, and asks before it replaces a saved view."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from escalations.actions.settings import runbooks
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import VIEWER
from escalations.pages.forms import PageForm, TextField
from escalations.pages.inbox.listing import Listing, saved_views_of
from loose_ends.core.refusals import Conflict, Invalid


class SavedViewForm(PageForm):
    name = TextField()
    forget = forms.BooleanField(required=False)
    # The id of the saved view that the user agreed to replace.
    replace = TextField()


@page("GET POST", VIEWER)
def save_view(request: Visit) -> HttpResponse:
    """Save the filters in the query string as a named view or, with `forget`, delete that view."""
    listing, form = Listing.of(request).first_page, SavedViewForm(request.POST)
    if request.method != "POST":
        views = {str(view.pk): view for view in saved_views_of(request.user.pk)}
        if taken := views.get(request.GET.get("taken", "")):
            return render(request, "inbox/replace_view.html", {"listing": listing, "taken": taken})
        return redirect(listing.url)
    try:
        if form.value("forget"):
            runbooks.forget_view(listing.query, actor=request.user)
        else:
            replace = form.value("replace")
            runbooks.save_view(form.value("name"), listing.query, replace=replace, actor=request.user)
    except Conflict as refusal:
        return redirect(f"{reverse('save_view')}?{listing.query}&taken={refusal.extra['view_id']}")
    except Invalid as refusal:
        messages.error(request, f"The view was not saved. {refusal.problem}")
    return redirect(listing.url)
