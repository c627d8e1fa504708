"""The export of a list of escalations, from the inbox or from a report."""

from django import forms
from django.http import HttpResponseBase

from escalations.http.export import export
from escalations.http.page_decorator import Visit, page
from escalations.http.permissions import ANY_MANAGER
from escalations.pages.forms import PageForm
from escalations.pages.inbox.listing import Listing


class FormatForm(PageForm):
    # A button with no value: it is posted as "" when pressed, and is None otherwise.
    jsonl = forms.Field(required=False)


@page("POST", ANY_MANAGER)
def export_list(request: Visit) -> HttpResponseBase:
    """Export the whole list that the query string describes. It is a POST because it is audited."""
    listing = Listing.of(request)
    asked = {"list": listing.title, **listing.filters.given}
    is_csv = FormatForm(request.POST).value("jsonl") is None
    return export(listing.matching, "csv" if is_csv else "jsonl", asked, actor=request.user)
