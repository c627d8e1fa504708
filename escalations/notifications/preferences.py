"""Read and save a person's notification preferences."""

from collections.abc import Collection

from django.db.transaction import atomic

from escalations.models import Preference
from escalations.models.choices import Severity, Topic
from reviewers.audit import record_change
from reviewers.models import Queue, Reviewer


def preference_of(person: Reviewer) -> Preference:
    return Preference.objects.filter(person=person).first() or Preference(person=person)


@atomic
def save_preferences(
    *, topics: Collection[str], least_severity: Severity, muted_queues: Collection[int], actor: Reviewer
) -> None:
    """Save and audit the actor's preferences. What is muted is stored, so new topics and queues start on."""
    preference, _ = Preference.objects.select_for_update().get_or_create(person=actor)
    before = _audit_values(preference)
    preference.muted = [topic.value for topic in Topic if topic not in topics]
    preference.least_severity, preference.muted_queues = least_severity, sorted(muted_queues)
    preference.save()
    record_change(
        actor=actor, subject=f"notifications of {actor}", before=before, after=_audit_values(preference)
    )


def _audit_values(preference: Preference) -> dict[str, object]:
    queues = Queue.objects.filter(pk__in=preference.muted_queues).order_by("slug")
    return {
        "muted": preference.muted,
        "least_severity": preference.least_severity,
        "muted_queues": [queue.slug for queue in queues],
    }
