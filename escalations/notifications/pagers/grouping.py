"""Put each escalation that a pager must hear of in an incident: its outage's, or a new one."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import count

from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone

from escalations.domain.timing.deadlines import Deadlines
from escalations.models import OPEN, Address, Escalation, Event, Incident, IncidentCase, Notification
from escalations.models.choices import IncidentState, Severity, State, Topic
from escalations.models.incident import UNRESOLVED
from escalations.notifications.content import severity_to_send
from escalations.notifications.pagers.states import move, open_cases
from transactions.schemas.parsing import digest

# An outage has ended once no case with its cause has come for this long.
_OUTAGE_GAP = timedelta(minutes=30)
# After incidents for this many causes in `_RECENT`, cases share one whatever their causes.
_MOST_RECENT = 5
_RECENT = timedelta(minutes=5)
# The wait before paging again for a recent cause. Cases that close as fast as they come then page nobody.
_REPEAT_WAIT = timedelta(minutes=1)
_SEVERITIES: list[str] = list(Severity)


def add_to_incidents(notifications: Sequence[tuple[Address, Notification]]) -> None:
    """Call it inside `atomic()`."""
    by_address: dict[Address, list[tuple[Event, str]]] = defaultdict(list)
    for address, notification in notifications:
        if notification.event:
            by_address[address].append((notification.event, notification.topic))
    # Locked, so that nobody else opens an incident for one meanwhile, or removes it.
    rows = Address.objects.filter(pk__in=[each.pk for each in by_address]).select_for_update(no_key=True)
    for address in rows.order_by("pk"):
        _Grouping(address).add(by_address[address])


class _Grouping:
    def __init__(self, address: Address) -> None:
        self.address, self.now = address, timezone.now()
        wanted = address.incidents.filter(UNRESOLVED | Q(resolved_at__gt=self.now - _RECENT)).exclude(
            topic=""
        )
        # Locked, so that none is resolved while a case joins it.
        self.incidents = list(wanted.select_for_update(no_key=True).order_by("pk"))

    def add(self, events: Sequence[tuple[Event, str]]) -> None:
        rows = Escalation.objects.filter(OPEN, queue=self.address.queue_id)
        escalations = rows.only("agent", "key", "cause", "severity", "claimed_at").in_bulk(
            [e.escalation_id for e, _ in events]
        )
        unresolved = {each.pk: each for each in self.incidents if each.resolved_at is None}
        placed = IncidentCase.objects.filter(incident__in=unresolved, escalation__in=escalations)
        incident_of = {case: unresolved[pk] for case, pk in placed.values_list("escalation", "incident")}
        unclaimed = {pk for pk in incident_of if escalations[pk].claimed_at is None}
        ignored = unclaimed & {event.escalation_id for event, topic in events if topic == Topic.DEADLINE}
        for incident, first in {incident_of[case]: escalations[case] for case in sorted(ignored)}.items():
            if self._is_abandoned(incident):
                successor = self._replace(incident, first)
                incident_of = {
                    case: successor if its == incident else its for case, its in incident_of.items()
                }

        joining = []
        for event, topic in events:
            if (escalation := escalations.get(event.escalation_id)) and escalation.pk not in incident_of:
                incident = incident_of[escalation.pk] = self._incident_for(escalation, topic)
                joining.append(IncidentCase(incident=incident, escalation=escalation, event=event))
        IncidentCase.objects.bulk_create(joining)
        Incident.objects.filter(pk__in={each.incident_id for each in joining}).update(last_joined_at=self.now)

    def _incident_for(self, escalation: Escalation, topic: str) -> Incident:
        severity = severity_to_send(escalation.severity, topic)
        # A case never hides behind an incident that is less severe than it is.
        rivals = [
            each for each in self.incidents if _SEVERITIES.index(each.severity) <= _SEVERITIES.index(severity)
        ]
        for cause, gap in ((escalation.cause, _OUTAGE_GAP), ("", _RECENT)):
            for each in reversed(rivals):
                if each.cause == cause and each.resolved_at is None and each.last_joined_at > self.now - gap:
                    return each
        recent = {each.cause for each in rivals if each.created_at > self.now - _RECENT}
        cause = escalation.cause if len(recent) < _MOST_RECENT else ""
        is_repeat = cause in recent
        return self._open(escalation, cause, severity, topic, _REPEAT_WAIT if is_repeat else timedelta())

    def _is_abandoned(self, incident: Incident) -> bool:
        """Return whether it is acknowledged, but nobody has worked on it for the time to claim."""
        if incident.state != IncidentState.ACKNOWLEDGED:
            return False
        claimed = open_cases(incident.pk, incident.queue_id).filter(escalation__claimed_at__isnull=False)
        if claimed.exclude(escalation__state=State.ON_HOLD).exists():
            return False
        allowed = Deadlines.of(self.address.queue, incident.severity)
        since = allowed.before(self.now, allowed.claim_seconds)
        by_people = Event.objects.filter(
            escalation__in=incident.cases.values("escalation"), reviewer__isnull=False
        )
        return not by_people.filter(at__gt=since).exists()

    def _replace(self, old: Incident, first: Escalation) -> Incident:
        """Neither pager can take back an acknowledgement, so only a new incident can page again."""
        latest = Event.objects.filter(escalation=OuterRef("escalation")).order_by("-pk").values("pk")[:1]
        cases = open_cases(old.pk, old.queue_id).values_list("escalation", Subquery(latest)).order_by("pk")
        new = self._open(first, old.cause, severity_to_send(old.severity, Topic.DEADLINE), Topic.DEADLINE)
        IncidentCase.objects.bulk_create(
            [IncidentCase(incident=new, escalation_id=case, event_id=event) for case, event in cases],
            batch_size=2000,
        )
        move(old, IncidentState.RESOLVED, self.now)
        return new

    def _open(
        self, first: Escalation, cause: str, severity: str, topic: str, wait: timedelta = timedelta()
    ) -> Incident:
        # Not random, so that a handoff that is sent again after a restore finds the incident that it had.
        keys = (
            f"loose-ends-{digest([self.address.pk.hex, first.agent_id, first.key, n])[:24]}" for n in count()
        )
        incident = Incident.objects.create(
            key=next(key for key in keys if not Incident.objects.filter(key=key).exists()),
            queue_id=self.address.queue_id,
            address=self.address,
            sealed_url=self.address.sealed_url,
            cause=cause,
            severity=severity,
            topic=topic,
            created_at=self.now,
            last_joined_at=self.now,
            due_at=self.now + wait,
        )
        self.incidents.append(incident)
        return incident
