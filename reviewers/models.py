"""Who may act: people, the queues they are granted, and their tokens."""

from collections.abc import Iterator
from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import Group, PermissionsMixin
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone
from django.utils.crypto import salted_hmac
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

TRIAGE = "triage"
# Starts an entry of an escalation chain that means whoever is on call. The rota's name follows.
ON_CALL = "on-call:"


class ReviewerManager(BaseUserManager["Reviewer"]):
    def get_by_natural_key(self, username: str | None) -> "Reviewer":
        return self.get(email=(username or "").strip().lower())

    def create_superuser(self, email: str, password: str | None = None) -> "Reviewer":
        reviewer = Reviewer(email=email.strip().lower(), is_superuser=True)
        reviewer.set_password(password)
        reviewer.save()
        return reviewer


class Reviewer(AbstractBaseUser, PermissionsMixin):
    """A person. `is_superuser` marks an administrator, who manages every queue."""

    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    # Raising it ends every session, as changing the password does.
    session_generation = models.PositiveIntegerField(default=0, db_default=0)

    USERNAME_FIELD = EMAIL_FIELD = "email"
    objects: ClassVar[ReviewerManager] = ReviewerManager()

    class Meta:
        constraints = [
            models.CheckConstraint(condition=models.Q(email=Lower("email")), name="email_lower_case")
        ]

    def __str__(self) -> str:
        return self.email

    def get_session_auth_hash(self) -> str:
        return self._with_generation(super().get_session_auth_hash())

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        return map(self._with_generation, super().get_session_auth_fallback_hash())

    def _with_generation(self, auth_hash: str) -> str:
        # Generation 0 leaves Django's hash as it is, so that the sessions of 0.1.0 outlast an upgrade.
        if not self.session_generation:
            return auth_hash
        return salted_hmac(
            "sessions", str(self.session_generation), auth_hash, algorithm="sha256"
        ).hexdigest()

    def working_tokens(self) -> models.QuerySet["ReviewerToken"]:
        now = timezone.now()
        return self.tokens.exclude(expires_at__lte=now).exclude(valid_until__lte=now)


class SignInPolicy(models.Model):
    """What administrators require of everyone who signs in. It has one row, or none until they choose."""

    requires_two_factor = models.BooleanField(default=False)

    def __str__(self) -> str:
        return "sign-in policy"


class QueueManager(models.Manager["Queue"]):
    def get_queryset(self) -> models.QuerySet["Queue"]:
        return super().get_queryset().filter(deleted_at=None)


class Queue(models.Model):
    slug = models.SlugField(unique=True)
    owner = models.ForeignKey(Reviewer, models.PROTECT, related_name="owned_queues")
    absent_lasts_seconds = models.PositiveIntegerField(default=3600)
    start_within_seconds = models.PositiveIntegerField(default=3600)
    # A cause is a recurring failure once it has hit `recurring_threshold` transactions in `recurring_days`.
    recurring_threshold = models.PositiveIntegerField(default=3)
    recurring_days = models.PositiveIntegerField(default=7)
    # 0 means that LOOSE_ENDS_RETENTION_DAYS applies.
    retention_days = models.PositiveIntegerField(default=0, db_default=0)
    second_approval_kinds = ArrayField(models.TextField(), default=list)
    # Currency to amount, the amount as text so that it stays exact.
    second_approval_amounts = models.JSONField(default=dict)
    # The standing order: the manager who gave it, and the amounts under which it confirms, as above.
    standing_order_by = models.ForeignKey(
        Reviewer, models.PROTECT, null=True, db_index=False, related_name="+"
    )
    standing_order_amounts = models.JSONField(default=dict, db_default={})
    # Severity to `claim_seconds` and `close_seconds`, where they are not the defaults.
    deadlines = models.JSONField(default=dict)
    working_hours = models.JSONField(default=dict)
    # The escalation chain: email addresses and rotas to notify, in turn, while a deadline stays missed.
    chain = ArrayField(models.TextField(), default=list)
    claim_lapses_seconds = models.PositiveIntegerField(default=4 * 3600)
    # Limits on automatic checks, which the API calls `looks`.
    looks_per_escalation = models.PositiveIntegerField(default=0)
    looks_every_seconds = models.PositiveIntegerField(default=600)
    looks_per_minute = models.PositiveIntegerField(default=30)
    # Whether people with no grant on it may learn its name and transfer to it.
    open_to_transfers = models.BooleanField(default=False)
    # Incremented on each change of settings, so that the sweep can recalculate due dates.
    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)
    # A deleted queue keeps its row and grants, so that its closed escalations can still be read.
    deleted_at = models.DateTimeField(null=True)

    objects: ClassVar[QueueManager] = QueueManager()
    with_deleted: ClassVar[models.Manager["Queue"]] = models.Manager()

    class Meta:
        default_permissions = ("view",)
        permissions = [("review_queue", "Can decide in queue"), ("manage_queue", "Can manage queue")]

    def __str__(self) -> str:
        return self.slug


class ReviewerGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Queue, models.CASCADE)
    # Set on the `review_queue` row: the kinds of remediation that the holder may decide. Null means all.
    kinds = ArrayField(models.TextField(), null=True)


class TeamGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Queue, models.CASCADE)
    kinds = ArrayField(models.TextField(), null=True)


class TeamSource(models.Model):
    """The group at the OpenID Connect provider whose members make up a team."""

    team = models.OneToOneField(Group, models.CASCADE, related_name="source")
    provider_group = models.TextField()

    def __str__(self) -> str:
        return self.provider_group


class Identity(models.Model):
    """Who a person is at an OpenID Connect provider. A subject is unique only within its issuer."""

    reviewer = models.ForeignKey(Reviewer, models.CASCADE, db_index=False, related_name="identities")
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_per_subject"),
            models.UniqueConstraint(fields=["reviewer", "issuer"], name="one_subject_per_person"),
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Token(models.Model):
    """A bearer token. Only its digest is stored; tokens are long and random, so a fast hash is enough."""

    PREFIX: ClassVar[str]

    digest = models.CharField(max_length=64, unique=True)
    name = models.TextField(default="")
    # The token's last characters, shown so that people can tell their tokens apart.
    ending = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    # Set by rotating or revoking it.
    expires_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def prefix(self) -> str:
        """The start of the token's text, before the secret part."""
        return self.PREFIX

    @property
    def label(self) -> str:
        return f"{self.name} …{self.ending}".strip() if self.ending else f"number {self.pk}"

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class ReviewerToken(Token):
    PREFIX = "le_reviewer_"

    reviewer = models.ForeignKey(Reviewer, models.CASCADE, related_name="tokens")
    # The expiry that its holder chose.
    valid_until = models.DateTimeField(null=True)
    read_only = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return f"token of {self.reviewer}"


class RequestCount(models.Model):
    """Requests made with one token this minute, for rate limiting. The table is unlogged, for speed."""

    digest = models.CharField(max_length=64, primary_key=True)
    since = models.DateTimeField()
    count = models.IntegerField()

    def __str__(self) -> str:
        return f"{self.count} requests"


class Change(models.Model):
    """One entry in the audit of settings. A trigger refuses to update or delete it."""

    at = models.DateTimeField(default=timezone.now)
    # Null for the command line.
    actor = models.ForeignKey(Reviewer, models.PROTECT, null=True, related_name="+")
    subject = models.TextField()
    # The queue whose managers may read it. If null, only administrators may.
    queue = models.ForeignKey(Queue, models.PROTECT, null=True, related_name="+")
    before = models.JSONField()
    after = models.JSONField()

    def __str__(self) -> str:
        return f"change to {self.subject}"
