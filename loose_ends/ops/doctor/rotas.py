"""Checks of the queues' on-call rotas. It reads what the worker stored, and fetches nothing."""

from collections.abc import Iterator

from escalations.models import Rota
from escalations.notifications.rota_status import status_of
from loose_ends.ops.doctor.findings import Advice, Problem
from loose_ends_client.rules.phrases import listed


def examine() -> Iterator[Problem]:
    for rota in Rota.objects.filter(queue__deleted_at=None).order_by("queue__slug", "name"):
        status, subject = status_of(rota), f"The rota {rota} of {rota.queue}"
        where = f"under Settings › Queues › {rota.queue} › On call"
        if status.step is None:
            continue
        if status.is_dead or rota.last_error:
            yield (Problem if status.is_dead else Advice)(
                f"{subject} was last read at {rota.read_at:%Y-%m-%d %H:%M} UTC. {rota.last_error}".strip(),
                f"Correct its feed {where}." if rota.last_error else "Start the worker and the scheduler.",
            )
        if status.unknown:
            yield Advice(
                f"{subject} names people who cannot be told: {listed(status.unknown)}.",
                f"Give them access, or say who they are {where}.",
            )
        if not (status.is_dead or status.on_call or status.unknown_now):
            yield Advice(
                f"{subject} has nobody on call now.", "If that is wrong, fill the gap in your on-call tool."
            )
