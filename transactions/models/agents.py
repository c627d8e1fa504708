"""Models for agents and their credentials."""

import secrets

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from loose_ends.core.encryption import in_clear
from loose_ends_client.identity import TOKEN_PREFIX, token_prefix
from reviewers.models import Queue, Token


def new_public_id() -> str:
    return secrets.token_hex(8)


class Agent(models.Model):
    name = models.CharField(max_length=100, unique=True)
    # Oldest first. Routing rules and filters match these too, and no other agent may take one.
    former_names = ArrayField(models.TextField(), default=list, db_default=[])
    # Clients derive idempotency keys from it, and mark their journals' records with it. It never changes.
    public_id = models.CharField(max_length=16, default=new_public_id)
    queue = models.ForeignKey(Queue, models.PROTECT, null=True, related_name="agents")
    sealed_callback_url = models.TextField(default="")
    push = models.BooleanField(default=False)
    sealed_signing_secret = models.TextField()
    # After a rotation, callbacks are also signed with the previous secret until it expires.
    sealed_old_signing_secret = models.TextField(default="")
    old_secret_expires_at = models.DateTimeField(null=True)
    polled_at = models.DateTimeField(null=True)
    # A retired agent has no working token, and is sent nothing.
    retired_at = models.DateTimeField(null=True)
    # When the database was last restored from a backup, which forgot the permits issued after it.
    restored_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    callback_url = in_clear("sealed_callback_url")
    signing_secret = in_clear("sealed_signing_secret")
    old_signing_secret = in_clear("sealed_old_signing_secret")

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(push=False) | ~models.Q(sealed_callback_url=""), name="push_needs_callback"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.former_names, self.name)

    @property
    def original_name(self) -> str:
        """The name by which clients recognise the agent's records in their journals. It never changes."""
        return self.names[0]


class InputKey(models.Model):
    """The key of permits' HMACs that an earlier secret key gave, kept so that they can still be compared."""

    id = models.CharField(primary_key=True, max_length=8)
    sealed_key = models.TextField()

    def __str__(self) -> str:
        return self.id


class AgentToken(Token):
    PREFIX = TOKEN_PREFIX

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="tokens")

    def __str__(self) -> str:
        return f"token of {self.agent}"

    @property
    def prefix(self) -> str:
        return token_prefix(self.agent.public_id, self.agent.original_name)
