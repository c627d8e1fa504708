"""The tabs of the settings pages, and who sees each. Access is enforced by each page's own Permission."""

from dataclasses import dataclass
from enum import IntEnum

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import VIEWER
from reviewers.grants import Role


class Audience(IntEnum):
    EVERYONE = 1
    MANAGERS = 2  # Of any queue.
    ADMINISTRATORS = 3


@dataclass(frozen=True)
class Tab:
    """A tab, which is highlighted on any path that starts with its own URL or with one in `also`."""

    label: str
    url_name: str
    audience: Audience
    also: tuple[str, ...] = ()


TABS = [
    Tab("Queues", "queues", Audience.MANAGERS),
    Tab("Routing", "routing", Audience.ADMINISTRATORS),
    Tab("People", "people", Audience.ADMINISTRATORS),
    Tab("Teams", "teams", Audience.ADMINISTRATORS),
    Tab("Agents", "agents", Audience.ADMINISTRATORS, also=("/settings/guide",)),
    Tab("Connections", "connections", Audience.ADMINISTRATORS),
    Tab("Audit", "audit", Audience.MANAGERS),
    Tab("Your notifications", "my_notifications", Audience.EVERYONE),
    Tab("Your account", "account", Audience.EVERYONE, also=("/accounts/",)),
]


@dataclass(frozen=True)
class ShownTab:
    label: str
    url: str
    current: bool


def audience_of(request: Visit) -> Audience:
    if request.user.is_superuser:
        return Audience.ADMINISTRATORS
    return Audience.MANAGERS if Role.MANAGER in roles(request).values() else Audience.EVERYONE


def tabs_for(request: Visit) -> list[ShownTab]:
    audience = audience_of(request)
    urls = {tab: reverse(tab.url_name) for tab in TABS if tab.audience <= audience}
    return [ShownTab(tab.label, url, request.path.startswith((url, *tab.also))) for tab, url in urls.items()]


@page("GET", VIEWER)
def first_tab(request: Visit) -> HttpResponse:
    return redirect(tabs_for(request)[0].url)
