"""The `page` decorator for HTML views, and the signed-in user's rights, cached on the request."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from escalations.http.permissions import Permission
from loose_ends_client.rules import Kind
from reviewers.decision_rights import kinds_by_queue
from reviewers.grants import Role, roles_of
from reviewers.models import Reviewer
from reviewers.sessions import follow_change_of_key
from reviewers.two_factor import must_set_up

View = Callable[..., HttpResponseBase]


class Visit(HttpRequest):
    """A request from a signed-in user."""

    user: Reviewer
    htmx: HtmxDetails
    must_set_up_two_factor: bool
    roles: dict[int, Role]
    kinds: dict[int, frozenset[Kind]]


def page(methods: str, permission: Permission, *, during_set_up: bool = False) -> Callable[[View], View]:
    """Restrict a view to `methods`, such as "GET POST", enforce `permission`, and disable caching.

    Someone who lacks a required second factor may open only the views that are marked `during_set_up`.
    """
    allowed = methods.replace("GET", "GET HEAD").split()

    def declare(view: View) -> View:
        @wraps(view)
        def handle(request: Visit, **arguments: Any) -> HttpResponseBase:
            if request.method not in allowed:
                return HttpResponseNotAllowed(allowed)
            follow_change_of_key(request)
            if not permission.public:
                if not request.user.is_authenticated:
                    return _to_sign_in(request)
                request.must_set_up_two_factor = must_set_up(request, request.user)
                if request.must_set_up_two_factor and not during_set_up:
                    set_up = reverse("mfa_activate_totp")
                    return HttpResponseClientRedirect(set_up) if request.htmx else redirect(set_up)
                permission.enforce(request.user, arguments)
            response = view(request, **arguments)
            add_never_cache_headers(response)
            return response

        handle.permission = permission  # type: ignore[attr-defined]
        return handle

    return declare


def _to_sign_in(request: Visit) -> HttpResponse:
    if not request.htmx:
        return redirect_to_login(request.get_full_path() if request.method == "GET" else "/")
    # Redirect the whole window, or htmx would swap the sign-in page into a fragment.
    current = urlsplit(request.htmx.current_url_abs_path or "/")
    return HttpResponseClientRedirect(redirect_to_login(current.geturl()).url)


def to_confirmation(then: str) -> HttpResponse:
    """Ask the user to confirm who they are, and then send them to the path `then`."""
    return redirect(reverse("account_reauthenticate", query={"next": then}))


def roles(request: Visit) -> dict[int, Role]:
    """Return the user's role by queue id, fetched once per request."""
    if not hasattr(request, "roles"):
        request.roles = roles_of(request.user)
    return request.roles


def kinds(request: Visit) -> dict[int, frozenset[Kind]]:
    """Return the kinds of remediation that the user may decide, by queue id, fetched once per request."""
    if not hasattr(request, "kinds"):
        request.kinds = kinds_by_queue(request.user)
    return request.kinds
