"""How a rota stands now, for a queue's settings, the API and `doctor`."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from escalations.models import Rota
from escalations.models.rota import READ_AHEAD, Shift
from escalations.notifications.recipients import Audience
from reviewers.models import Queue


class Gap(NamedTuple):
    """A time with no shift. With no `end`, it lasts as far as the feed was read."""

    start: datetime
    end: datetime | None


@dataclass(frozen=True)
class RotaStatus:
    rota: Rota
    # Its place in the escalation chain, from 1.
    step: int | None
    is_dead: bool
    # The emails of those who would be told now, and the names of those on call who would not.
    on_call: list[str]
    unknown_now: list[str]
    # When that changes. None if nobody is on call, or if it lasts as far as the feed was read.
    until: datetime | None
    next_gap: Gap | None
    # The names in shifts to come that are nobody with access to the queue.
    unknown: list[str]


def rota_statuses(queue: Queue) -> list[RotaStatus]:
    return [status_of(rota) for rota in queue.rotas.order_by("pk")]


def status_of(rota: Rota) -> RotaStatus:
    now, chain, horizon = timezone.now(), rota.queue.chain, rota.read_at + READ_AHEAD
    shifts, names_now, audience = rota.shifts_from(now), rota.names_at(now), Audience(rota.queue)
    names = dict.fromkeys(name for shift in shifts for name in shift.names)
    known = {person.email for person in audience.resolve(map(rota.email_of, names))}
    return RotaStatus(
        rota=rota,
        step=chain.index(rota.chain_entry) + 1 if rota.chain_entry in chain else None,
        is_dead=rota.is_dead(now),
        on_call=[person.email for person in audience.resolve(map(rota.email_of, names_now))],
        unknown_now=[name for name in names_now if rota.email_of(name) not in known],
        until=shifts[0].end if names_now and shifts[0].end < horizon else None,
        next_gap=None if rota.is_dead(now) else _first_gap(shifts, now, horizon),
        unknown=[name for name in names if rota.email_of(name) not in known],
    )


def _first_gap(shifts: list[Shift], covered_until: datetime, horizon: datetime) -> Gap | None:
    for shift in shifts:
        if shift.start > covered_until:
            return Gap(covered_until, shift.start)
        covered_until = shift.end
    return Gap(covered_until, None) if covered_until < horizon else None
