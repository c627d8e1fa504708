"""Keeps a copy of the database from giving away sessions, or what they hold."""

from typing import Any

from django.conf import settings
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.signing import BadSignature, JSONSerializer, Signer
from django.http import HttpRequest, HttpResponse

from loose_ends.core.encryption import SEALED_PREFIX, seal, unseal

# The separator is one that a cookie may hold without quotes.
_SIGNING: dict[str, Any] = {"salt": "session cookie", "sep": "."}
_NEEDS_SIGNATURE = "_cookie_is_signed"


class SealedSerializer(JSONSerializer):
    """Django only signs a session's data, which can hold a two-factor secret or a password link's key."""

    def dumps(self, obj: Any) -> bytes:
        return seal(super().dumps(obj).decode("latin-1")).encode()

    def loads(self, data: bytes) -> Any:
        text = data.decode("latin-1")
        # A session that 0.1.0 stored is not sealed.
        return super().loads((unseal(text) or "{}").encode() if text.startswith(SEALED_PREFIX) else data)


class SignedSessionMiddleware(SessionMiddleware):
    """Signs the cookie, so that a session's id, which the database holds, is not enough to use it."""

    def process_request(self, request: HttpRequest) -> None:
        cookie = request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")
        try:
            request.session = self.SessionStore(Signer(**_SIGNING).unsign(cookie))
        except BadSignature:
            # The bare id serves for a session that 0.1.0 stored, until it is saved again or expires.
            request.session = self.SessionStore(cookie if cookie.isalnum() else None)
            if request.session.session_key and request.session.get(_NEEDS_SIGNATURE):
                request.session = self.SessionStore()

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.session.modified and not request.session.is_empty():
            request.session[_NEEDS_SIGNATURE] = True
        response = super().process_response(request, response)
        if (cookie := response.cookies.get(settings.SESSION_COOKIE_NAME)) and cookie.value:
            response.cookies[cookie.key] = Signer(**_SIGNING).sign(cookie.value)
        return response
