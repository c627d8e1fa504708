"""Finds the agent or reviewer who owns a bearer token, and checks the route's permission."""

from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from ninja.security import HttpBearer

from escalations.http.permissions import Permission
from escalations.selectors.access import Actor
from loose_ends.core.db.fast.compiled import compiled
from loose_ends.core.refusals import Forbidden, Unauthorized
from reviewers import tokens
from reviewers.models import ReviewerToken
from transactions.models import AgentToken


class Bearer(HttpBearer):
    def __init__(self, permission: Permission) -> None:
        super().__init__()
        self.permission = permission

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        actor = _owner(token.strip(), request.method)
        if actor and request.resolver_match:
            self.permission.enforce(actor, request.resolver_match.kwargs)
        return actor


def _owner(text: str, method: str | None) -> Actor | None:
    digest = tokens.digest_of(text)
    token = (_agent_token if text.startswith(AgentToken.PREFIX) else _reviewer_token).first(digest)
    if token is None:
        return None
    _require_working(token)
    tokens.count_request(token)
    if isinstance(token, AgentToken):
        return token.agent
    if token.read_only and method not in ("GET", "HEAD"):
        detail = "This token is read-only. To change anything, issue another under Settings, Your account."
        raise Forbidden(detail, "read_only_token")
    return token.reviewer


def _require_working(token: AgentToken | ReviewerToken) -> None:
    if token.expires_at and token.has_expired:
        detail = (
            f"This token was revoked or replaced, and stopped working at {tokens.moment(token.expires_at)}."
        )
        raise Unauthorized("unauthorized", detail)
    if isinstance(token, ReviewerToken) and token.valid_until and token.valid_until <= timezone.now():
        detail = f"This token expired at {tokens.moment(token.valid_until)}."
        raise Unauthorized("token_expired", f"{detail} Issue another under Settings, Your account.")


@compiled
def _agent_token(digest: str) -> QuerySet[AgentToken]:
    return AgentToken.objects.select_related("agent").filter(digest=digest)


@compiled
def _reviewer_token(digest: str) -> QuerySet[ReviewerToken]:
    return ReviewerToken.objects.select_related("reviewer").filter(digest=digest, reviewer__is_active=True)
