"""Finds the agent or reviewer who owns a bearer token, and checks the route's permission."""

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja.security import HttpBearer

from escalations.http.permissions import Permission
from escalations.selectors.access import Actor
from loose_ends.core.db.fast.compiled import compiled
from reviewers import tokens
from reviewers.models import ReviewerToken
from transactions.models import AgentToken


class Bearer(HttpBearer):
    def __init__(self, permission: Permission) -> None:
        super().__init__()
        self.permission = permission

    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        actor = _owner(token.strip())
        if actor and request.resolver_match:
            self.permission.enforce(actor, request.resolver_match.kwargs)
        return actor


def _owner(text: str) -> Actor | None:
    digest = tokens.digest_of(text)
    token = (_agent_token if text.startswith(AgentToken.PREFIX) else _reviewer_token).first(digest)
    if token is None or token.has_expired:
        return None
    tokens.count_request(token)
    return token.agent if isinstance(token, AgentToken) else token.reviewer


@compiled
def _agent_token(digest: str) -> QuerySet[AgentToken]:
    return AgentToken.objects.select_related("agent").filter(digest=digest)


@compiled
def _reviewer_token(digest: str) -> QuerySet[ReviewerToken]:
    return ReviewerToken.objects.select_related("reviewer").filter(digest=digest, reviewer__is_active=True)
