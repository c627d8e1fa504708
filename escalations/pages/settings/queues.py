"""The list of queues. A manager sees those they manage; an administrator also adds and deletes."""

from typing import Any

from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from escalations.actions.settings.queues import delete_queue, restore_queue
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import ANY_MANAGER
from escalations.models import OPEN, Escalation
from escalations.pages.settings.form_actions import Done, picked, respond, typed
from reviewers.grants import Role, require_administrator
from reviewers.models import TRIAGE, Queue, Reviewer
from reviewers.queues import add_queue


@page("GET POST", ANY_MANAGER)
def queues(request: Visit) -> HttpResponse:
    actor, people = request.user, Reviewer.objects.filter(is_active=True).order_by("email")

    def context() -> dict[str, Any]:
        managed = [queue for queue, role in roles(request).items() if role == Role.MANAGER]
        counted = (
            Escalation.objects.filter(OPEN, queue__in=managed).values_list("queue").annotate(Count("pk"))
        )
        counts = dict(counted)
        rows = Queue.with_deleted.filter(pk__in=managed).select_related("owner").order_by("slug")
        return {
            "queues": [(queue, counts.get(queue.pk, 0)) for queue in rows if not queue.deleted_at],
            "deleted": [queue for queue in rows if queue.deleted_at],
            "people": people,
            "triage": TRIAGE,
        }

    def add() -> Done:
        require_administrator(actor)
        queue = add_queue(typed(request, "slug"), owner=picked(request, "owner", people), actor=actor)
        return Done(f"Added {queue}. Now choose who works in it.", reverse("grants", args=[queue.slug]))

    def any_queue() -> Queue:
        # Before looking, or the answer would tell a manager which other queues exist.
        require_administrator(actor)
        return picked(request, "queue", Queue.with_deleted.all())

    def delete() -> Done:
        delete_queue(queue := any_queue(), actor=actor)
        return Done(f"Deleted {queue}. Its closed escalations can still be read.")

    def restore() -> Done:
        restore_queue((queue := any_queue()).pk, actor=actor)
        return Done(f"Restored {queue}, with its settings and grants.")

    return respond(
        request, "settings/queues.html", context, {"add": add, "delete": delete, "restore": restore}
    )
