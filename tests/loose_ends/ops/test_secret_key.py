"""Changing the secret key, and what happens under a wrong one. Heartbeat rows stand for other processes."""

import io
from importlib import import_module
from pathlib import Path

import pytest
from allauth.mfa.models import Authenticator
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils.crypto import salted_hmac

from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery, Escalation, Heartbeat
from escalations.monitoring.heartbeat import HeartbeatThread
from loose_ends.core import environment, key_files, sealed_columns
from loose_ends.core.encryption import unseal
from loose_ends.core.errors import SetupError
from loose_ends.ops.doctor import keys, processes
from loose_ends.ops.secret_key import guards
from loose_ends_client.exact_json import canonical
from tests.escalations.actions.retention.planting import columns_holding
from tests.escalations.monitoring.beats import beat
from tests.escalations.pages.reading import Page
from tests.reviewers.visiting import act, is_signed_in, sign_in, turn_on_two_factor
from tests.support.callback_listener import Listener
from tests.support.permits import ask, refused, report, write
from tests.support.world import attempt, check, handoff, step
from transactions.models import Agent, Permit

NEW = "a-new-secret-key-of-enough-characters"
PAID = {"id": "charge", "input": {"card": "4242424242424242"}}
OTHER_CARD = {"id": "charge", "input": {"card": "5555555555554444"}}


class Site:
    def __init__(self, settings, monkeypatch, folder):
        self.settings, self.monkeypatch, self.folder = settings, monkeypatch, folder
        self.first_key, settings.DATA_DIR = settings.SECRET_KEY, folder
        # Commands look for the embedded database in the data directory.
        (folder / "postgres").mkdir()
        (folder / "secret-key").write_text(self.first_key)

    def set(self, key="", new="", old=""):
        """Give this process these variables, and read the keys as a start does."""
        for name, value in {"": key, "NEW_": new, "OLD_": old}.items():
            self.monkeypatch.setenv(f"LOOSE_ENDS_{name}SECRET_KEY", value)
        found = environment.secret_keys(self.folder)
        self.settings.SECRET_KEY, self.settings.SECRET_KEY_FALLBACKS = found.current, found.others

    def start(self, part, **variables):
        self.set(**variables)
        Heartbeat.objects.filter(part=part).delete()
        guards.require_right_key()
        guards.require_others_to_hold_key()
        beat(part, variables=HeartbeatThread(part)._row.variables)

    def change_key(self, *arguments):
        call_command("change_key", *arguments, stdout=(printed := io.StringIO()))
        return printed.getvalue()

    def next_step(self):
        with pytest.raises(SetupError, match="Not finished") as unfinished:
            self.change_key()
        return str(unfinished.value)

    def doctor(self):
        return " ".join(f"{each.what} {each.fix}" for each in keys.examine())


@pytest.fixture
def site(world, settings, monkeypatch, tmp_path):
    return Site(settings, monkeypatch, tmp_path)


@pytest.fixture
def listener(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Listener() as listening:
        yield listening.open()


@pytest.fixture
def pushed(world, listener):
    agent = world.add_agent("pushed", callback_url=listener.url, push=True)
    agent.secret = agent.record.signing_secret
    return agent


@pytest.fixture
def protected(world):
    person = turn_on_two_factor(world.reviewer)
    world.wait(120, sweeping=False)
    return person


def give_code(person):
    browser = sign_in(person.email, person.password).browser
    answer = browser.post("/accounts/two-factor/", {"code": person.code()})
    return is_signed_in(browser), answer.content.decode()


def decide(world, agent, **fields):
    escalation = agent.hand_over(handoff(step("charge", attempt(), check("absent")), **fields))
    return escalation, world.manager.decide(escalation, "retry")


def send_callbacks():
    for pk in Delivery.objects.values_list("pk", flat=True):
        deliver(pk)


def test_a_key_in_the_environment_is_changed_one_process_at_a_time(world, site, pushed, listener, protected):
    old = site.first_key
    decide(world, pushed, callback_url=f"{listener.origin}/run/7")
    for part in ("web", "worker"):
        site.start(part, key=old)
    with pytest.raises(SetupError, match="LOOSE_ENDS_OLD_SECRET_KEY"):
        site.change_key()
    with pytest.raises(SetupError, match=r"worker on .* could not open"):
        site.start("web", key=NEW, old=old)

    site.start("web", key=old, new=NEW)
    assert "has not reached worker" in site.doctor() and "restart worker" in site.next_step()
    site.start("worker", key=old, new=NEW)
    assert "Every process has the new" in site.doctor() and "move the present key" in site.next_step()

    site.start("web", key=NEW, old=old)
    assert "still used by worker" in site.doctor() and "restart worker" in site.next_step()
    assert "SECRET_KEY" not in str(list(processes.processes()))
    assert is_signed_in(protected.session)
    site.start("worker", key=NEW, old=old)
    assert "still needed" in site.doctor()
    assert "unset LOOSE_ENDS_OLD_SECRET_KEY" in site.change_key()
    assert "can be dropped" in site.doctor() and "Nothing was changed" in site.change_key()

    site.start("web", key=NEW)
    assert (site.doctor(), {key for _, key in sealed_columns.keys_in_use()}) == ("", {NEW})
    assert is_signed_in(protected.session) and give_code(protected)[0]
    send_callbacks()
    (call,) = listener.calls
    assert (call.path, call.verify(pushed.secret)["type"]) == ("/run/7", "remediation.started")


def test_a_generated_key_is_changed_with_two_restarts(site):
    site.start("web")
    assert "restart web" in site.next_step()
    assert key_files.read(site.folder / "secret-key") == site.first_key
    site.start("web")
    assert "to use the new key" in site.next_step()
    site.start("web")
    assert "secret-key.old" in site.change_key() and "can be dropped" in site.doctor()


@pytest.mark.parametrize("dies_in", [None, (Path, "replace"), (sealed_columns.SealedColumn, "rewrite")])
def test_an_interrupted_change_loses_nothing_and_is_finished_by_the_next(world, site, monkeypatch, dies_in):
    before = [each.signing_secret for each in Agent.objects.order_by("pk")]
    if dies_in:
        original = getattr(*dies_in)

        def dying(*arguments):
            if dies_in[1] == "rewrite" and not original(*arguments):
                return 0
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(*dies_in, dying)
            site.change_key()
        site.set()
        assert "can be dropped" not in site.doctor()
        assert [each.signing_secret for each in Agent.objects.order_by("pk")] == before
    site.change_key()
    (site.folder / "secret-key.old").unlink()
    site.start("web")
    assert site.first_key != site.settings.SECRET_KEY
    assert [each.stat().st_mode & 0o777 for each in site.folder.glob("secret-key*")] == [0o600]
    assert [each.signing_secret for each in Agent.objects.order_by("pk")] == before


def test_an_old_key_that_was_left_behind_is_not_taken_for_a_new_change(site):
    assert "Generated a new key" in site.change_key()
    site.set()
    said = site.change_key()
    assert "Nothing was changed" in said and "Sealed" not in said and "secret-key.old" in said


def test_an_old_key_file_that_was_emptied_does_not_cost_the_present_key(site):
    before = [each.signing_secret for each in Agent.objects.order_by("pk")]
    (site.folder / "secret-key.old").touch()
    site.change_key()
    site.set()
    assert (site.folder / "secret-key.old").read_text() == site.first_key
    assert [each.signing_secret for each in Agent.objects.order_by("pk")] == before


def test_permits_still_tell_two_cards_apart_after_any_number_of_changes(world, site):
    agent = world.agent
    write(agent, PAID)
    declined = ask(agent, PAID, transaction="order-2")
    report(agent, declined, "rejected")
    # The form in which released versions stored it.
    message = canonical([agent.record.pk, "order-1", "charge", PAID["input"]])
    key_id, mac = (
        salted_hmac("permitted input", each, algorithm="sha256").hexdigest() for each in ("", message)
    )
    assert Permit.objects.filter(input_hmac=f"{key_id[:8]}:{mac}").exists()

    for old, new in [(site.first_key, NEW), (NEW, NEW * 2)]:
        site.set(key=new, old=old)
        assert (refused(agent, PAID), refused(agent, OTHER_CARD)) == ("already_applied", "input_differs")
        site.change_key()
        site.set(key=new)
        assert (refused(agent, PAID), refused(agent, OTHER_CARD)) == ("already_applied", "input_differs")
    again = ask(agent, PAID, transaction="order-2")
    report(agent, again, "rejected")
    other = ask(agent, OTHER_CARD, transaction="order-2")
    assert declined["idempotency_key"] == again["idempotency_key"] != other["idempotency_key"]


def test_under_a_wrong_key_nothing_starts_or_is_sent(world, site, pushed, listener, protected):
    site.settings.EMAIL_ENABLED = True
    with pytest.raises(SetupError, match="LOOSE_ENDS_SECRET_KEY opens none"):
        site.start("worker", key=NEW)
    for command in (["add_agent", "another"], ["change_key"], ["changepassword", protected.email]):
        with pytest.raises(SetupError, match="opens none"):
            call_command(*command)
    assert "opens none" in site.doctor()
    is_in, said = give_code(protected)
    assert not is_in and "wrong secret key" in said

    escalation, remediation = decide(world, pushed, callback_url=f"{listener.origin}/run/7")
    for _ in range(2):
        send_callbacks()
        world.wait(30, sweeping=False)
    (failure,) = [each for each in world.viewer.events(escalation) if each["kind"] == "callback_failed"]
    assert "another secret key" in failure["text"] and listener.calls == []
    assert pushed.get(f"/remediations/{remediation['id']}")["state"] == "pending"

    site.set(key=NEW, old=site.first_key)
    send_callbacks()
    assert listener.calls[0].verify(pushed.secret)["data"]["id"] == remediation["id"]


def test_after_a_lost_key_the_agents_page_leads_to_new_secrets(world, site, pushed, listener, protected):
    site.start("web")
    site.set(key=NEW)
    with pytest.raises(SetupError, match="has another secret key"):
        site.change_key("--lose-secrets")
    Heartbeat.objects.all().delete()
    said = site.change_key("--lose-secrets")
    assert f"turned off for {protected.email}" in said and "No callback can be sent to pushed" in said
    site.start("web", key=NEW)
    assert is_signed_in(sign_in(protected.email, protected.password).browser)

    admin, path = world.person("administrator", admin=True), f"agents/{pushed.record.pk}"
    page = Page.open(admin, f"/settings/{path}")
    assert "rotate the signing secret and enter the callback URL again" in page.text("#cannot-sign")
    act(admin, path, "test", 409)
    version = page.html.select_one("[name=version]")["value"]
    secret = act(admin, path, "rotate_secret", 200, version=version).text("#signing-secret")
    act(admin, path, "save", 422, name="renamed")
    act(admin, path, "save", name="pushed", queue=world.queue.pk, callback_url=listener.url, push="on")
    assert not Page.open(admin, f"/settings/{path}").html.select("#cannot-sign") and site.doctor() == ""
    decide(world, pushed)
    send_callbacks()
    assert listener.calls[0].verify(secret)["type"] == "remediation.started"


def test_the_upgrade_seals_factors_and_callback_urls_which_go_on_working(world, pushed, listener, protected):
    """The stored release has no second factor, and this migration calls code that can change."""
    decide(world, pushed, callback_url=(url := f"{listener.origin}/run/7"))
    Escalation.objects.update(sealed_callback_url=url)
    in_clear = [url]
    for factor in Authenticator.objects.all():
        name = "secret" if factor.type == "totp" else "seed"
        factor.data[name] = unseal(factor.data[name])
        factor.save()
        in_clear.append(factor.data[name])
    assert len(in_clear) == 3 and all(map(columns_holding, in_clear))

    import_module("escalations.migrations.0020_sealed_secrets").Migration.operations[-1].code(None, None)
    assert not any(map(columns_holding, in_clear))
    assert Escalation.objects.get().callback_url == url and give_code(protected)[0]


@pytest.mark.parametrize(
    ("has_run", "is_embedded", "key", "refusal"),
    [
        (True, False, "", None),
        (True, True, NEW, "last ran with"),
        (False, False, "", "generated on this machine"),
        (False, False, NEW, None),
        (False, True, "", None),
    ],
)
def test_secrets_are_first_sealed_only_under_the_installations_key(site, has_run, is_embedded, key, refusal):
    if has_run:
        site.start("web")
    MigrationRecorder(connection).migration_qs.filter(name__endswith="_sealed_secrets").delete()
    Agent.objects.update(sealed_signing_secret="")
    site.settings.EMBEDDED_DATABASE = is_embedded
    site.set(key=key)
    if refusal:
        with pytest.raises(SetupError, match=refusal):
            call_command("migrate")
    else:
        guards.require_key_for_sealing()


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"new": NEW}, "needs the present key"),
        ({"key": NEW, "old": "short"}, "LOOSE_ENDS_OLD_SECRET_KEY must be"),
        ({"key": NEW, "new": NEW * 2, "old": NEW * 3}, "Finish one change"),
    ],
)
def test_keys_that_make_no_sense_are_refused(site, variables, said):
    with pytest.raises(SetupError, match=said):
        site.set(**variables)
