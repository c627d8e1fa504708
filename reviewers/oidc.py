"""Signing in through OpenID Connect: who is let in, and which teams they join."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from loose_ends.core.refusals import Forbidden, Invalid
from reviewers.accounts import may_use_password
from reviewers.audit import record_change
from reviewers.grants import changing_access
from reviewers.models import Identity, Reviewer, TeamSource
from reviewers.people import clean_email
from reviewers.teams import move_member


@dataclass(frozen=True)
class Claims:
    issuer: str
    subject: str
    email: str
    email_is_verified: bool
    groups: frozenset[str]

    @classmethod
    def read(
        cls, id_token: Mapping[str, Any], userinfo: Mapping[str, Any], groups_claim: str, trusts_email: bool
    ) -> "Claims":
        subject = id_token.get("sub")
        if not subject or userinfo.get("sub", subject) != subject:
            raise Forbidden("The provider did not say clearly who you are.")
        # Take `email` and `email_verified` from the same source.
        source = userinfo if userinfo.get("email") else id_token
        verified = str(source.get("email_verified", trusts_email)).lower() == "true"
        groups = userinfo.get(groups_claim, id_token.get(groups_claim))
        names = frozenset(
            each for each in (groups if isinstance(groups, list) else [groups]) if isinstance(each, str)
        )
        return cls(id_token["iss"], str(subject), str(source.get("email") or ""), verified, names)


def admit(claims: Claims) -> Reviewer:
    """Return the person for these claims, and update their teams from the provider's groups.

    The first sign-in is matched by email address. Later ones are matched by subject, so the address may
    change.
    """
    with changing_access(None):
        sources = list(TeamSource.objects.select_related("team"))
        known = Reviewer.objects.filter(identities__issuer=claims.issuer, identities__subject=claims.subject)
        is_expected = any(source.provider_group in claims.groups for source in sources)
        person = known.first() or _link(claims, is_expected)
        if not person.is_active:
            raise Forbidden("This account is deactivated. Ask an administrator.")
        for source in sources:
            is_member = source.provider_group in claims.groups
            move_member(source.team, person, is_member, actor=person, why=", by the provider's groups")
    return person


def _link(claims: Claims, is_expected: bool) -> Reviewer:
    # At many providers anyone can type any address into their profile.
    if not claims.email_is_verified:
        raise Forbidden("The provider has not verified your email address. Verify it there, then try again.")
    try:
        email = clean_email(claims.email)
    except Invalid:
        raise Forbidden("The provider gave no email address for you.") from None
    person = Reviewer.objects.filter(email=email).first()
    if person is None and not is_expected:
        raise Forbidden(
            f"{email} has not been invited, and is in no group that has a team here. Ask an administrator."
        )
    if person and person.identities.filter(issuer=claims.issuer).exists():
        raise Forbidden(
            f"{email} is linked to another account at the provider. An administrator can unlink it."
        )
    after = {"provider": "linked"} | ({} if person else {"joined": "by the provider's groups"})
    person = person or Reviewer.objects.create(email=email)
    Identity.objects.create(reviewer=person, issuer=claims.issuer, subject=claims.subject)
    if not may_use_password(person):
        person.set_unusable_password()
        person.save(update_fields=["password"])
    record_change(actor=person, subject=f"person {person}", after=after)
    return person
