"""Upgrading a stored release, finding everything in it, and finishing the work that it left."""

import json
import re
import subprocess
from datetime import datetime
from uuid import uuid4
from zipfile import ZipFile

import time_machine
from django.test import Client
from django.utils import timezone
from standardwebhooks import Webhook

from escalations.actions.remediation.callback_signing import signed_headers
from escalations.actions.sweep import sweep
from escalations.models import Address, Escalation
from loose_ends.core.db.embedded.programs import OLDEST_MAJOR
from loose_ends.core.encryption import unseal
from loose_ends.ops.backups.postgresql import find
from loose_ends.ops.backups.restore import examine, restore
from tests.escalations.actions.retention.planting import columns_holding
from tests.escalations.pages.reading import Page
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import Agent as CallingAgent
from tests.support.world import Caller, example
from tests.upgrade import releases
from transactions.models import Agent


def replay(folder):
    release = releases.read(folder)
    with time_machine.travel(datetime.fromisoformat(release["now"]), tick=False):
        restore(examine(folder / "backup.zip"), moving=True)
        _ask_again(folder, release)
        _check_signatures(folder)
        _read_pages(release)
        _go_on(release)


def _ask_again(folder, release):
    found = []
    for who, path, then in map(json.loads, (folder / "answers.jsonl").read_text().splitlines()):
        found += releases.differences(then, Caller(release["tokens"][who], None).get(path), path)
    assert not found, "\n".join(found)
    assert unseal(Address.objects.get().sealed_url) == release["address"]


def _check_signatures(folder):
    """Each agent's callbacks verify with the secret that the release issued, which is no longer in clear."""
    issued = releases.read(folder).get("signing_secrets") or _secrets_in_dump(folder)
    assert issued and set(issued) == set(Agent.objects.values_list("name", flat=True))
    for name, secret in issued.items():
        headers = signed_headers(Agent.objects.get(name=name), uuid4(), '{"n": 1}', timezone.now())
        assert Webhook(secret).verify('{"n": 1}', headers) == {"n": 1}
        assert columns_holding(secret) == set()


def _secrets_in_dump(folder):
    """0.1.0 stored them in clear, so they are read from its dump without this version's code."""
    with ZipFile(folder / "backup.zip") as file:
        dump = file.read("database.dump")
    command = [find("pg_restore", OLDEST_MAJOR).path, "--data-only", "--table=transactions_agent", "--file=-"]
    rows = subprocess.run(command, input=dump, capture_output=True, check=True).stdout.decode()
    return dict(re.findall(r"^\d+\t([^\t]+)\t.*?\t(whsec_[^\t]+)", rows, re.MULTILINE))


def _read_pages(release):
    browser = Client()
    assert browser.post("/accounts/login/", release["sign_in"]).status_code == 302
    for escalation in Escalation.objects.all():
        page = Page(browser, browser.get(escalation.get_absolute_url()))
        assert not (found := jargon_in(readable_text(str(page.html.select_one(".timeline"))))), found


def _go_on(release):
    agent, started = CallingAgent(release["tokens"]["agent"], None), release["instruction"]
    agent.hand_over(release["handoff"], 200)
    assert agent.start(started, "another-runner", 409)["code"] == "already_started"
    assert not list(releases.differences(started, agent.start(started)))
    assert agent.report(started)["outcome"] == "reported"
    assert agent.start(release["pending"])["run"][0]["edits"] == {"cents": 50}
    assert agent.report(release["pending"])["outcome"] == "reported"
    agent.hand_over(example("minimal") | {"key": "after-the-upgrade"})
    sweep()
