"""The ways of writing a pager's URL that are read, and those that are refused."""

import pytest

from escalations.models import Incident
from tests.escalations.notifications.pagers import KEY, fail, work
from tests.escalations.notifications.test_addresses import set_addresses

pytestmark = pytest.mark.usefixtures("pager")


@pytest.mark.parametrize(
    ("url", "region", "fields"),
    [
        (f"PagerDuty://{KEY}@API_KEY", "us", {"source": "127.0.0.1", "severity": "warning"}),
        (f"https://events.eu.pagerduty.com/integration/{KEY}/enqueue", "eu", {}),
        (f"pagerduty://API_KEY?integrationkey={KEY}&dedup=fixed&Region=EU", "eu", {}),
        (
            f"pagerduty://{KEY}@API_KEY/my%20shop/till?severity=crit&class=a+b&group=g",
            "us",
            {"source": "my shop", "component": "till", "severity": "critical", "class": "a+b", "group": "g"},
        ),
    ],
)
def test_apprises_urls_and_pagerdutys_own_are_read(world, pager, url, region, fields):
    set_addresses(world, url)
    fail(world)
    work(world)
    [incident] = pager.incidents
    assert (pager.paths, incident["name"]) == ([f"/{region}"], (KEY, Incident.objects.get().key))
    assert fields.items() <= incident.items()


def test_a_malformed_url_is_refused_without_quoting_it(world):
    whys = {
        "pagerduty://": "integration key",
        "pagerduty://SECRET?region=asia": "us or eu",
        "pagerduty://SECRET?severity=dire": "critical, error",
        "alertmanager://": "only the host",
        "alertmanager://me:SE/CRET@127.0.0.1": "%2F",
        "alertmanager://127.0.0.1:99999": "HOST:PORT",
        "alertmanager://127.0.0.1?my-team=SECRET": "label's name",
        "alertmanager://127.0.0.1?incident=SECRET": "itself",
        "alertmanager://127.0.0.1?claim=SECRET": "claim=silence",
    }
    errors = set_addresses(world, *whys, status=422)["errors"]
    assert [why in error["detail"] for why, error in zip(whys.values(), errors, strict=True)] == [True] * 9
    assert "CRET" not in str(errors)
