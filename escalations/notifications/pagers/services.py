"""The pagers that have incidents. Every other address is sent messages, through apprise."""

from escalations.models import Address
from escalations.notifications.pagers.alertmanager import Alertmanager
from escalations.notifications.pagers.base import Pager
from escalations.notifications.pagers.pagerduty import PagerDuty

_PAGERS = (PagerDuty, Alertmanager)


def pager_at(url: str) -> Pager | None:
    """Return the pager that a URL names, if it names one. Raise Unusable if it is malformed."""
    return next((pager(url) for pager in _PAGERS if pager.takes(url)), None)


def has_incidents(address: Address) -> bool:
    return any(address.service == pager.name for pager in _PAGERS)
