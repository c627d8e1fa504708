"""The add- commands, beside a running server."""

import base64
from functools import partial

from tests.e2e.api.callers import Agent, Person, unique
from tests.support.installation import Installation
from tests.support.world import handoff


def test_people_queues_and_agents_are_usable_as_soon_as_they_are_added(installation):
    add = partial(Installation.add, installation)  # A new process for each, as a user's would be.
    email, slug, name = f"{unique('ann')}@example.com", unique("refunds"), unique("billing")
    first = add("reviewer", f" {email.upper()} ")
    assert (sorted(first), first["email"]) == (["email", "password", "token"], email)
    assert add("queue", slug.upper(), "--owner", email) == {"slug": slug}
    printed = add("agent", name, "--queue", slug)
    assert (sorted(printed), printed["name"]) == (["name", "signing_secret", "token"], name)
    assert len(base64.b64decode(printed["signing_secret"].removeprefix("whsec_"))) == 32

    owner = Person(installation, first)
    assert owner.read(Agent(installation, printed).hand_over(handoff()))["queue"] == slug
    assert owner.get(f"/queues/{slug}")["owner"] == email
    owner.get("/queues/triage", status=404)

    again = add("reviewer", email, "--grant", "triage:Manager", "--grant", f"{slug}:viewer")
    assert (again["password"], again["token"] == first["token"]) == (None, False)
    for person in (owner, Person(installation, again)):
        assert person.get("/queues/triage")["owner"] == "admin@loose-ends.localhost"
        person.get(f"/queues/{slug}")


def test_a_blocked_callback_address_gets_one_line_that_names_the_variable(installation):
    arguments = ("add-agent", unique("blocked"), "--callback-url", f"{installation.url}/callback")
    done = installation.run(*arguments, environment={"LOOSE_ENDS_CALLBACK_ALLOW": ""})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "add 127.0.0.1 to LOOSE_ENDS_CALLBACK_ALLOW" in done.stderr
