"""The list of tokens, as an agent's page and a person's own both have it."""

from datetime import timedelta
from typing import Any

from escalations.actions.settings import tokens
from escalations.http.page_decorator import Visit
from escalations.pages.settings.form_actions import Action, Done, ShownOnce, typed, typed_id
from loose_ends.core.refusals import Invalid

OVERLAPS = {"24": "in 24 hours", "1": "in 1 hour", "168": "in 7 days", "0": "at once"}


def typed_overlap(request: Visit) -> timedelta:
    hours = typed(request, "overlap")
    if hours not in OVERLAPS:
        raise Invalid("overlap", "Choose when the old one ends.")
    return timedelta(hours=int(hours))


def token_context(holder: tokens.Holder) -> dict[str, Any]:
    return {"tokens": tokens.working_tokens(holder).annotate(used_at=tokens.last_use()), "overlaps": OVERLAPS}


def token_actions(request: Visit, holder: tokens.Holder) -> dict[str, Action]:
    token_id = typed_id(typed(request, "token"))

    def issue() -> ShownOnce:
        text = tokens.issue_token(holder, typed(request, "token_name"), actor=request.user)
        return ShownOnce("Token issued.", {"Token": text})

    def rotate() -> ShownOnce:
        text = tokens.rotate_token(holder, token_id, typed_overlap(request), actor=request.user)
        return ShownOnce(
            "Token rotated.", {"Token": text}, f"The old one ends {OVERLAPS[typed(request, 'overlap')]}."
        )

    def revoke() -> Done:
        tokens.revoke_token(holder, token_id, actor=request.user)
        return Done("The token is revoked.")

    return {"issue_token": issue, "rotate_token": rotate, "revoke_token": revoke}
