"""Upgrading a stored release, finding everything in it, and finishing the work that it left."""

import json
from datetime import datetime

import time_machine
from django.test import Client

from escalations.actions.sweep import sweep
from escalations.models import Address, Escalation
from loose_ends.core.encryption import unseal
from loose_ends.ops.backups.restore import examine, restore
from tests.escalations.pages.reading import Page
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import Agent, Caller, example
from tests.upgrade import releases


def replay(folder):
    release = releases.read(folder)
    with time_machine.travel(datetime.fromisoformat(release["now"]), tick=False):
        restore(examine(folder / "backup.zip"), moving=True)
        _ask_again(folder, release)
        _read_pages(release)
        _go_on(release)


def _ask_again(folder, release):
    found = []
    for who, path, then in map(json.loads, (folder / "answers.jsonl").read_text().splitlines()):
        found += releases.differences(then, Caller(release["tokens"][who], None).get(path), path)
    assert not found, "\n".join(found)
    assert unseal(Address.objects.get().sealed_url) == release["address"]


def _read_pages(release):
    browser = Client()
    assert browser.post("/accounts/login/", release["sign_in"]).status_code == 302
    for escalation in Escalation.objects.all():
        page = Page(browser, browser.get(escalation.get_absolute_url()))
        assert not (found := jargon_in(readable_text(str(page.html.select_one(".timeline"))))), found


def _go_on(release):
    agent, started = Agent(release["tokens"]["agent"], None), release["instruction"]
    agent.hand_over(release["handoff"], 200)
    assert agent.start(started, "another-runner", 409)["code"] == "already_started"
    assert not list(releases.differences(started, agent.start(started)))
    assert agent.report(started)["outcome"] == "reported"
    assert agent.start(release["pending"])["run"][0]["edits"] == {"cents": 50}
    assert agent.report(release["pending"])["outcome"] == "reported"
    agent.hand_over(example("minimal") | {"key": "after-the-upgrade"})
    sweep()
