"""Listing and ending a person's sessions. allauth's `UserSession` records the browser at each sign-in."""

from dataclasses import dataclass
from datetime import datetime

from allauth.usersessions.models import UserSession
from django.conf import settings
from django.contrib.auth import HASH_SESSION_KEY, update_session_auth_hash
from django.contrib.sessions.models import Session
from django.db.models import F
from django.http import HttpRequest
from django.utils import timezone

from loose_ends.core.refusals import Conflict
from reviewers.audit import record_change
from reviewers.models import Reviewer

# `UserSession` must have an address, and a request over a Unix socket has none.
UNKNOWN_ADDRESS = "0.0.0.0"


@dataclass(frozen=True)
class ListedSession:
    """A session that still works. One that was opened before sessions were recorded has only an `id`."""

    id: int
    is_current: bool
    since: datetime | None
    browser: str
    address: str


def open_sessions(person: Reviewer, current_key: str | None) -> list[ListedSession]:
    """Return the current session, and then the others, newest first. Unlike allauth's list, it only reads."""
    records = UserSession.objects.filter(user=person).order_by("-created_at", "-pk")
    stored = Session.objects.filter(pk__in=records.values("session_key"), expire_date__gt=timezone.now())
    hashes = {person.get_session_auth_hash(), *person.get_session_auth_fallback_hash()}
    working = {each.pk for each in stored if each.get_decoded().get(HASH_SESSION_KEY) in hashes}
    listed = [
        ListedSession(
            each.pk,
            each.session_key == current_key,
            None if each.data.get("start_is_unknown") else each.created_at,
            _browser(each.user_agent),
            "" if each.ip == UNKNOWN_ADDRESS else each.ip,
        )
        for each in records
        if each.session_key in working
    ]
    return sorted(listed, key=lambda each: not each.is_current)


def end_session(person: Reviewer, session_id: int) -> None:
    record = UserSession.objects.filter(user=person, pk=session_id).first()
    if record is None:
        raise Conflict("session_ended", "That session has already ended.")
    record.end()
    record_change(actor=person, subject=f"person {person}", after={"signed_out": "one session"})


def sign_out_everywhere(person: Reviewer, *, actor: Reviewer) -> None:
    end_all_sessions(person)
    record_change(actor=actor, subject=f"person {person}", after={"signed_out": "everywhere"})


def end_all_sessions(person: Reviewer) -> None:
    """End every session, whether it is listed or not, and every sign-in that is waiting for its code."""
    Reviewer.objects.filter(pk=person.pk).update(session_generation=F("session_generation") + 1)
    person.session_generation += 1


def end_other_sessions(request: HttpRequest, person: Reviewer) -> None:
    """End every session but this one. It gets a new key, so that a copy of its cookie ends too."""
    old_key = request.session.session_key
    end_all_sessions(person)
    update_session_auth_hash(request, person)
    _follow(request, old_key)


def follow_change_of_key(request: HttpRequest) -> None:
    """Keep the session listed during a change of the secret key, when loading its user gives it a new id."""
    old_key = request.session.session_key
    if settings.SECRET_KEY_FALLBACKS and request.user.is_authenticated:
        _follow(request, old_key)


def _follow(request: HttpRequest, old_key: str | None) -> None:
    if request.session.session_key != old_key:
        UserSession.objects.filter(session_key=old_key).update(session_key=request.session.session_key)


def _browser(user_agent: str) -> str:
    import ua_parser  # noqa: PLC0415  At the top, it would add a tenth of a second to every process's start.

    browser, system = ua_parser.parse_user_agent(user_agent), ua_parser.parse_os(user_agent)
    return " on ".join(
        [browser.family if browser else "Unknown browser", *([system.family] if system else [])]
    )
