"""What the add- commands refuse, and the first administrator."""

import json

import pytest
from django.core.management import CommandError, call_command

from reviewers.installation import ensure_installed, first_sign_in
from reviewers.models import Queue, Reviewer, ReviewerToken
from transactions.models import Agent


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["add_reviewer", "ann"], "not an email address"),
        (["add_reviewer", "ann\udcff@example.com"], "not an email address"),
        (["add_reviewer", "ann@ex\udcffample.com"], "not an email address"),
        (["add_reviewer", "ann@example.com", "--grant", "payments"], "QUEUE:ROLE"),
        (["add_reviewer", "ann@example.com", "--grant", "payments:boss"], "viewer, reviewer or manager"),
        (
            ["add_reviewer", "ann@example.com", "--grant", "payments:viewer", "--grant", "no:viewer"],
            "add-queue no",
        ),
        (["add_queue", "card payments", "--owner", "manager@example.com"], "such as card-payments"),
        (["add_queue", "refunds", "--owner", "nobody@example.com"], "add-reviewer"),
        (["add_queue", "payments", "--owner", "viewer@example.com"], "manager@example.com owns it"),
        (["add_agent", "checkout"], "already an agent"),
        (["add_agent", " "], "such as checkout-agent"),
        (["add_agent", "new", "--queue", "nothing"], "no queue nothing"),
        (["add_agent", "new", "--push"], "needs a callback URL"),
        (["add_agent", "new", "--callback-url", "127.0.0.1/hook"], "whole http or https address"),
        (["add_agent", "new", "--callback-url", "http://localhost:9/"], "LOOSE_ENDS_CALLBACK_ALLOW"),
    ],
)
def test_a_refusal_names_the_cause_and_adds_nothing(world, arguments, words):
    def counts():
        return [model.objects.count() for model in (Reviewer, ReviewerToken, Queue, Agent)]

    before = counts()
    with pytest.raises(CommandError, match=words):
        call_command(*arguments)
    assert counts() == before


def test_an_administrator_manages_every_queue(world, capsys):
    call_command("add_reviewer", "viewer@example.com", "--admin")
    world.viewer.token = json.loads(capsys.readouterr().out)["token"]
    assert world.viewer.get("/queues/support")["owner"] == "outsider@example.com"


@pytest.mark.parametrize("ending", ["someone signs in", "the password changes"])
def test_the_first_sign_in_is_offered_until_it_is_no_longer_needed(world, ending):
    offered = first_sign_in()
    ensure_installed()
    owner = Queue.objects.get(slug="triage").owner
    assert (first_sign_in(), owner.email, owner.is_superuser) == (offered, offered.email, True)
    assert owner.check_password(offered.password)
    if ending == "someone signs in":
        world.viewer.browser()
    else:
        owner.set_password("another")
        owner.save()
    assert first_sign_in() is None
