"""Whoever reads a dump of the database, without the secret key, gets no secret and no session."""

import base64
import re
import subprocess
import zlib
from contextlib import suppress

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.sessions.models import Session
from django.core import signing
from django.test import Client

from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery, Message
from loose_ends.core.encryption import unseal
from loose_ends.core.sealed_columns import sealed_columns
from loose_ends.ops.backups import postgresql
from tests.escalations.actions.retention.planting import columns_holding
from tests.reviewers.visiting import is_signed_in, press, settings_page, sign_in, turn_on_two_factor, visit
from tests.support.callback_listener import Listener
from tests.support.connections import CHARGE
from tests.support.world import Agent, World, handoff


def dump():
    """pg_dump's text, and whatever its base64 and zlib hide, as sessions and the cache use them."""
    with postgresql.running(postgresql.find("pg_dump", 15), "--data-only", stdout=subprocess.PIPE) as process:
        found = [process.stdout.read()]
    for encoded in re.findall(rb"[\w+/-]{24,}", found[0]):
        with suppress(ValueError, zlib.error):
            found.append(base64.urlsafe_b64decode(encoded + b"=="))
            found.append(zlib.decompress(found[-1]))
    return b"\n".join(found).decode("latin-1")


@pytest.mark.full
def test_a_dump_holds_no_secret(transactional_db, settings):
    settings.CALLBACK_ALLOW, settings.EMAIL_ENABLED = ["127.0.0.1"], True
    world = World()
    admin = world.person("admin", admin=True)
    admin.session = sign_in(admin.email, admin.password).browser
    secrets = {"key": settings.SECRET_KEY, "password": admin.password, "token": admin.token}
    secrets["cookie"] = admin.session.cookies["sessionid"].value
    secrets |= {name: f"zq{name}secret" for name in ("user", "query", "run", "chat", "provider", "typed")}

    with Listener() as listener:
        url = f"http://me:{secrets['user']}@127.0.0.1:{listener.port}/hook?key={secrets['query']}"
        added = press(settings_page(admin, "agents"), "Add agent", 200, name="billing", callback_url=url)
        secrets |= {"agent": added.text("#token"), "old signing": added.text("#signing-secret")}
        agent = Agent(secrets["agent"], None)
        case = agent.hand_over(handoff(callback_url=f"{listener.origin}/{secrets['run']}"))
        admin.decide(case, "verify")
        listener.open(500)
        deliver(Delivery.objects.get().pk)
        assert listener.calls
        admin.call(
            "PATCH", "/queues/payments", {"notify": [f"json://127.0.0.1:{listener.port}/{secrets['chat']}"]}
        )
        connection = {
            "kind": "stripe",
            "url": listener.origin,
            "secret": secrets["provider"],
            "queues": ["payments"],
            "lookups": [CHARGE],
        }
        admin.call("PUT", "/connections/psp", connection)
    path = settings_page(admin, "agents").html.find("a", string="billing")["href"].removeprefix("/settings/")
    secrets["signing"] = press(settings_page(admin, path), "Rotate the secret", 200).text("#signing-secret")

    protected = turn_on_two_factor(world.viewer)
    secrets["recovery code"] = protected.codes[0]
    for factor in Authenticator.objects.all():
        secrets[factor.type] = unseal(factor.data.get("secret") or factor.data["seed"])
    secrets["unconfirmed factor"] = visit(admin.session, "/accounts/two-factor/on/").text("#totp-key")
    Client().post("/accounts/password/reset/", {"email": world.manager.email})
    link = re.search(r"http\S+", unseal(Message.objects.get(email=world.manager.email).sealed_body))[0]
    secrets["password link"] = link.rstrip("/").rpartition("-")[2]
    assert Client().get(link).status_code == 302
    sign_in(admin.email, secrets["typed"], 200)

    text = dump()
    assert "billing" in text and "gAAAA" in text
    assert [name for name, secret in secrets.items() if secret in text] == []
    known = {f"{each.table}.{each.name}" for each in sealed_columns()}
    assert columns_holding("gAAAAAB") <= known, "A change of key would not find this column."


def test_a_sessions_id_is_not_enough_to_use_it(world):
    browser, thief = sign_in(world.viewer.email, world.viewer.password).browser, Client()
    session_id = Session.objects.get().pk
    for cookie in (session_id, f"{session_id}.guess"):
        thief.cookies["sessionid"] = cookie
        assert not is_signed_in(thief)
    assert is_signed_in(browser)


def test_a_session_that_an_earlier_version_stored_goes_on(world):
    browser, stored = world.viewer.browser(), Session.objects.get()
    salt = "django.contrib.sessions.SessionStore"
    Session.objects.update(session_data=signing.dumps(stored.get_decoded(), salt=salt, compress=True))
    assert is_signed_in(browser)
