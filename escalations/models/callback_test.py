"""The CallbackTest model."""

from django.db import models
from django.db.models import Q

from escalations.models.ids import new_id
from transactions.models import Agent


class CallbackTest(models.Model):
    """A callback that only tests whether an agent can be reached.

    It is never retried, because the administrator who asked for it is waiting for the first answer.
    """

    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="callback_tests")
    created_at = models.DateTimeField()
    sent_at = models.DateTimeField(null=True)
    status = models.IntegerField(null=True)
    error = models.TextField(default="")

    class Meta:
        indexes = [
            models.Index(fields=["created_at"], condition=Q(sent_at=None), name="callback_tests_unsent")
        ]

    def __str__(self) -> str:
        return f"test of {self.agent}"
