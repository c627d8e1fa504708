"""Issuing, rotating and revoking tokens. People manage their own, and administrators those of agents."""

from datetime import datetime, timedelta

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.transaction import atomic
from django.utils import timezone

from loose_ends.core.refusals import Conflict
from reviewers import tokens
from reviewers.audit import record_change
from reviewers.grants import require_administrator
from reviewers.models import RequestCount, Reviewer, ReviewerToken
from reviewers.names import clean_name
from transactions.agents import locked_active_agent
from transactions.models import Agent, AgentToken

Holder = Reviewer | Agent
Tokens = QuerySet[ReviewerToken] | QuerySet[AgentToken]


def working_tokens(holder: Holder) -> Tokens:
    if isinstance(holder, Reviewer):
        return holder.working_tokens().order_by("-pk")
    return holder.tokens.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now())).order_by("-pk")


def last_use() -> Subquery:
    """Return an annotation for a token's last use, to the minute, read from the rate limit's counters."""
    return Subquery(RequestCount.objects.filter(digest=OuterRef("digest")).values("since"))


@atomic
def issue_token(
    holder: Holder,
    name: str = "",
    *,
    read_only: bool = False,
    valid_until: datetime | None = None,
    actor: Reviewer,
) -> str:
    """Issue and return a token. Only a person's has limits: an agent must be able to report what it did."""
    if holder != actor:
        require_administrator(actor)
    token = (
        AgentToken(agent=locked_active_agent(holder.pk))
        if isinstance(holder, Agent)
        else ReviewerToken(reviewer=holder, read_only=read_only, valid_until=valid_until)
    )
    token.name = clean_name(name, "token_name") if name.strip() else ""
    text = tokens.issue(token)
    _audit(holder, token, tokens.issued_in_words(token), actor)
    return text


@atomic
def rotate_token(holder: Holder, token_id: int, overlap: timedelta, *, actor: Reviewer) -> str:
    """Issue and return a replacement with the same limits. The old token keeps working for `overlap`."""
    token = _locked(holder, token_id, actor)
    if token.expires_at:
        raise Conflict("already_rotated", "This token has been replaced already.")
    read_only, valid_until = (
        (token.read_only, token.valid_until) if isinstance(token, ReviewerToken) else (False, None)
    )
    token.expires_at = min(filter(None, [timezone.now() + overlap, valid_until]))
    token.save()
    _audit(holder, token, f"rotated, ends {tokens.moment(token.expires_at)}", actor)
    return issue_token(holder, token.name, read_only=read_only, valid_until=valid_until, actor=actor)


@atomic
def revoke_token(holder: Holder, token_id: int, *, actor: Reviewer) -> None:
    token = _locked(holder, token_id, actor)
    token.expires_at = timezone.now()
    token.save()
    _audit(holder, token, "revoked", actor)


def _locked(holder: Holder, token_id: int, actor: Reviewer) -> ReviewerToken | AgentToken:
    if holder != actor:
        require_administrator(actor)
    token = working_tokens(holder).select_for_update().filter(pk=token_id).first()
    if token is None:
        raise Conflict("token_ended", "That token no longer works.")
    return token


def _audit(holder: Holder, token: ReviewerToken | AgentToken, what: str, actor: Reviewer) -> None:
    subject = f"agent {holder}" if isinstance(holder, Agent) else f"person {holder}"
    record_change(actor=actor, subject=subject, after={"token": f"{token.label} {what}"})
