"""Checks that the connections to providers are answering. It reads their stored health, and sends nothing."""

from collections.abc import Iterator

from django.db.models import Count

from escalations.models import Connection, StepLookup
from loose_ends.ops.doctor.findings import Advice, Problem


def examine() -> Iterator[Problem]:
    for each in Connection.objects.order_by("name"):
        if each.failing_since:
            yield Problem(
                f"{each} has been failing since {each.failing_since:%Y-%m-%d %H:%M} UTC. {each.last_error}",
                "If the provider is up, correct it under Settings › Connections, and try a lookup.",
            )
    waiting = StepLookup.objects.filter(awaits_proof=True, due_at__isnull=False)
    for name, step, count in waiting.values_list("connection__name", "step__external_id").annotate(
        Count("pk")
    ):
        yield Advice(
            f"The lookup for {step} at {name} has never found a record for some agent and workflow, so its "
            f"finding none does not count ({count:,} waiting).",
            "Under Settings › Connections, try it on a case whose step did happen.",
        )
