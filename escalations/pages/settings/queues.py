"""The list of queues. A manager sees those they manage; an administrator also adds and deletes."""

from typing import Any

from django.db.models import Count
from django.http import HttpResponse
from django.urls import reverse

from escalations.actions.settings.queues import delete_queue, restore_queue
from escalations.http.page_decorator import Visit, page, roles
from escalations.http.permissions import ANY_MANAGER
from escalations.models import OPEN, Escalation
from escalations.pages.forms import PageForm, RowField, StorableTextField
from escalations.pages.settings.form_actions import Done, respond
from escalations.pages.settings.grants import QueueForm
from escalations.pages.settings.pickers import active_people, person_label
from reviewers.grants import Role, require_administrator
from reviewers.models import TRIAGE, Queue, Reviewer
from reviewers.queues import add_queue


class NewQueueForm(PageForm):
    slug = StorableTextField()
    owner = RowField("owner", Reviewer.objects.filter(is_active=True))


@page("GET POST", ANY_MANAGER)
def queues(request: Visit) -> HttpResponse:
    actor, people = request.user, active_people()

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
            "people": [(each, person_label(each)) for each in people],
            "triage": TRIAGE,
        }

    def add() -> Done:
        require_administrator(actor)
        queue = add_queue(**NewQueueForm(request.POST).values(), actor=actor)
        return Done(f"Added {queue}. Now choose who works in it.", reverse("grants", args=[queue.slug]))

    def chosen_queue() -> Queue:
        # Check this before the lookup, or the error would tell a manager which other queues exist.
        require_administrator(actor)
        queue: Queue = QueueForm(request.POST).value("queue")
        return queue

    def delete() -> Done:
        delete_queue(queue := chosen_queue(), actor=actor)
        return Done(f"Deleted {queue}. Its closed cases can still be read.")

    def restore() -> Done:
        restore_queue((queue := chosen_queue()).pk, actor=actor)
        return Done(f"Restored {queue}, with its settings and access.")

    return respond(
        request, "settings/queues.html", context, {"add": add, "delete": delete, "restore": restore}
    )
