"""Whoever is on call in a queue's chain, with a real feed on loopback."""

import json
from datetime import datetime, timedelta

import pytest
from django.db import connection

from escalations import tasks
from escalations.actions.rotas import feed as fetching
from escalations.actions.rotas import refresh
from escalations.actions.rotas.feed_to_shifts import shifts_in
from escalations.actions.rotas.refresh import refresh_rotas
from escalations.models import Preference, Rota
from escalations.notifications.sending import notify
from loose_ends.core.encryption import seal
from loose_ends.ops.doctor import rotas as doctor
from reviewers.models import Change, Reviewer
from tests.escalations.actions.ownership.test_deadlines import (
    HOUR,
    MINUTE,
    configure,
    critical,
    recorded,
    steps,
)
from tests.reviewers.visiting import audit, press, settings_page
from tests.support.feeds import SECRET, Feed, calendar, shift
from tests.support.jargon import jargon_in, readable_text
from tests.support.world import NOON

REVIEWER, COLLEAGUE = "reviewer@example.com", "colleague@example.com"
PAGE = "queues/payments/on-call"


@pytest.fixture
def real_reader():
    """Asking for this keeps the reader in a process of its own."""


@pytest.fixture
def feed(request, settings, monkeypatch):
    def in_process(body, now, zone):
        return shifts_in(body, now, now + timedelta(days=30), zone)

    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    if "real_reader" not in request.fixturenames:
        monkeypatch.setattr(fetching, "_shifts", in_process)
    with Feed(shift(REVIEWER)).listening() as server:
        yield server


def put(world, status=200, name="primary", **body):
    return world.manager.call("PUT", f"/queues/payments/rotas/{name}", body, status)


def shown(world):
    return world.manager.get("/queues/payments")["rotas"][0]


def remind(world, escalation):
    """Whom the next reminder is for, and what the timeline says."""
    world.wait(5 * MINUTE)
    return steps(world, escalation)[-1][2:], recorded(world, escalation, "deadline_missed")[-1]["summary"]


def mailed(outbox, words):
    notify()
    return [message.to[0] for message in outbox if words in message.subject]


def test_whoever_is_on_call_is_told_first_with_no_network_even_if_they_muted_it(
    world, feed, settings, mailoutbox
):
    settings.EMAIL_ENABLED = True
    Preference.objects.create(person=world.reviewer.record, muted=["deadline"])
    escalation = critical(world)
    put(world, url=feed.url)
    reached, said = remind(world, escalation)
    assert (reached, said.endswith(f"{REVIEWER} is on call in the rota primary.")) == (("reviewer",), True)
    assert (mailed(mailoutbox, "Deadline missed"), feed.requests) == ([REVIEWER], 1)
    assert [remind(world, escalation)[0] for _ in range(3)] == [("colleague",), ("viewer",), ("manager",)]


def test_a_backup_contact_who_has_muted_deadlines_is_skipped_at_once(world, settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    Preference.objects.create(person=world.colleague.record, muted=["deadline"])
    reached, said = remind(world, critical(world))
    assert (reached, mailed(mailoutbox, "Deadline missed")) == (("viewer",), ["viewer@example.com"])
    assert f"{COLLEAGUE} was skipped: they have turned off" in said


@pytest.mark.parametrize(("is_back", "told"), [(False, ["manager@example.com"]), (True, [])])
def test_the_owner_is_not_told_of_a_dead_feed_that_has_come_back(
    world, feed, settings, mailoutbox, is_back, told
):
    settings.EMAIL_ENABLED = True
    put(world, url=feed.url)
    world.wait(6 * HOUR, sweeping=False)
    settings.CALLBACK_ALLOW = []
    refresh_rotas()
    if is_back:
        settings.CALLBACK_ALLOW = ["127.0.0.1"]
        refresh.refresh(Rota.objects.get())
    assert mailed(mailoutbox, "cannot be read") == told


@pytest.mark.parametrize(
    ("on_call", "why"),
    [
        (shift(REVIEWER, 5, 6), "nobody is on call"),
        (shift("reviewer"), "it names “reviewer”, and nobody with access"),
        (shift("outsider@example.com"), "it names “outsider@example.com”, and nobody with access"),
        (shift("left@example.com"), "it names “left@example.com”, and nobody with access"),
    ],
)
def test_a_rota_with_nobody_to_tell_falls_to_the_next_step_at_once(world, feed, on_call, why):
    world.person("left", admin=True)
    feed.publish(on_call)
    escalation = critical(world)
    put(world, url=feed.url)
    Reviewer.objects.filter(email="left@example.com").update(is_active=False)
    reached, said = remind(world, escalation)
    assert reached == ("colleague",) and f"The rota primary was skipped: {why}" in said
    assert [remind(world, escalation)[0] for _ in range(2)] == [("viewer",), ("manager",)]


def test_a_shift_change_tells_the_newcomer_once_and_skips_nobody(world, feed):
    world.person("night", admin=True)
    feed.publish(shift(REVIEWER, -1, 0.1), shift("night@example.com", 0.2, 9))
    escalation = critical(world)
    put(world, url=feed.url)
    reminders = [remind(world, escalation) for _ in range(4)]
    assert [reached for reached, _ in reminders] == [
        ("reviewer",),
        ("colleague",),
        ("viewer", "night"),
        ("manager",),
    ]
    assert reminders[2][1].endswith("night@example.com is now on call in the rota primary.")


def test_a_failing_feed_is_trusted_for_six_hours_and_then_skipped_until_it_is_back(
    world, feed, settings, mailoutbox, caplog
):
    settings.EMAIL_ENABLED = True
    put(world, url=feed.url)
    feed.status = 503
    world.wait(6 * HOUR - 1)
    refresh_rotas()
    assert [shown(world)[name] for name in ("on_call", "error", "dead")] == [
        [REVIEWER],
        "It answered 503.",
        False,
    ]
    assert "The shifts already read are used" in settings_page(world.manager, "queues/payments").text(
        "#ownership"
    )
    assert [type(each).__name__ for each in doctor.examine()] == ["Advice"]

    escalation = critical(world)
    reached, said = remind(world, escalation)
    assert reached == ("colleague",) and "its feed has not been read for too long" in said
    for _ in range(2):
        refresh_rotas()
        world.wait(5 * MINUTE, sweeping=False)
    assert mailed(mailoutbox, "cannot be read") == [world.manager.email]
    assert "This rota is skipped" in settings_page(world.manager, "queues/payments").text("#ownership")
    assert [type(each).__name__ for each in doctor.examine()] == ["Problem"]
    assert caplog.text.count("could not be read") == 1 and SECRET not in caplog.text

    feed.status = 200
    refresh_rotas()
    assert remind(world, escalation)[0] == ("viewer", "reviewer")
    assert (shown(world)["error"], list(doctor.examine())) == (None, [])


def test_the_sweep_only_wakes_the_worker_which_reads_every_five_minutes(world, feed, monkeypatch):
    woken = []
    monkeypatch.setattr(refresh, "wake", woken.append)
    put(world, url=feed.url)
    feed.publish(shift(COLLEAGUE))
    world.wait(5 * MINUTE - 1)
    refresh_rotas()
    world.wait(1)
    assert (woken, feed.requests) == (["escalations.refresh_rotas"], 1)
    for _ in range(2):
        tasks.app.tasks[woken[0]].run()
    assert (shown(world)["on_call"], feed.requests) == ([COLLEAGUE], 2)


def test_no_transaction_is_open_while_a_feed_is_fetched(world, feed, monkeypatch):
    depths, fetch, outside = [], fetching._fetch, len(connection.atomic_blocks)
    monkeypatch.setattr(
        fetching, "_fetch", lambda url: depths.append(len(connection.atomic_blocks)) or fetch(url)
    )
    put(world, url=feed.url)
    press(settings_page(world.manager, PAGE), "Read and add", name="second", url=feed.url)
    press(settings_page(world.manager, PAGE), "Read it now", within="#rota-second")
    world.wait(5 * MINUTE)
    refresh_rotas()
    assert depths == [outside] * 5


def test_a_slow_reading_of_the_old_address_does_not_replace_the_new_one(world, feed):
    put(world, url=feed.url)
    being_read = Rota.objects.get()
    with Feed(shift(COLLEAGUE)).listening() as other:
        put(world, url=other.url)
    refresh.refresh(being_read)
    assert shown(world)["on_call"] == [COLLEAGUE]


def test_an_address_under_another_secret_key_is_asked_for_again(world, feed):
    put(world, url=feed.url)
    Rota.objects.update(sealed_url=seal(feed.url, "another key"), read_due_at=NOON)
    refresh_rotas()
    assert "Enter it again" in shown(world)["error"]


def test_the_api_shows_how_it_stands_and_chain_still_lists_only_people(world, feed, real_reader):
    feed.publish(shift("Reviewer@Example.com", -1, 2), shift(REVIEWER, 2, 4), shift("Ana Lind", 6, 8))
    feed.body = b"\xef\xbb\xbf\r\n" + feed.body
    configure(world, chain=[COLLEAGUE])
    saved = put(world, url=f" {feed.url}\n", step=2)
    times = [saved["until"], saved["next_gap"]["start"], saved["next_gap"]["end"], saved["read_at"]]
    assert [(datetime.fromisoformat(each) - NOON).total_seconds() / HOUR for each in times] == [4, 4, 6, 0]
    assert (saved["on_call"], saved["unknown"], saved["host"]) == ([REVIEWER], ["Ana Lind"], "127.0.0.1")

    queue = world.manager.get("/queues/payments")
    assert queue["chain"] == [COLLEAGUE]
    queue = configure(world, **queue | {"chain": [world.viewer.email, COLLEAGUE]})
    assert (queue["chain"], queue["rotas"][0]["step"]) == ([world.viewer.email, COLLEAGUE], 2)
    assert configure(world, 422, chain=["on-call:primary"])["errors"][0]["path"] == "chain[0]"
    world.manager.call("DELETE", "/queues/payments/rotas/primary")
    world.queue.refresh_from_db()
    assert (world.queue.chain, Rota.objects.count()) == ([world.viewer.email, COLLEAGUE], 0)


def test_the_address_is_in_no_row_answer_or_page(world, feed):
    answers = [put(world, url=feed.url), put(world, url=f"{feed.url}?again"), shown(world)]
    pages = [settings_page(world.manager, path).html for path in (PAGE, "queues/payments", "audit")]
    rows = [list(model.objects.values()) for model in (Rota, Change)]
    assert SECRET not in json.dumps([answers, pages, rows], default=str)
    entries = " ".join(audit(world.manager))
    assert "Whoever is on call (primary)" in entries and "Feed address" in entries


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"body": b"\n<!DOCTYPE html><title>Sign in</title>"}, "such as a sign-in page"),
        ({"body": b'{"error": "Invalid token"}'}, "not an iCalendar feed"),
        ({"body": calendar("X-PADDING:" + "x" * 2**21)}, "over 2 MiB"),
        ({"body": calendar(shift(REVIEWER, 0, 1, "RRULE:FREQ=SECONDLY"))}, "every second"),
        ({"status": 404}, "wrong or was revoked"),
        ({"redirects": {f"/private/{SECRET}/feed": "feed"}}, "redirects more than 3 times"),
    ],
)
def test_a_feed_that_cannot_be_used_is_refused_with_the_cause(world, feed, real_reader, answer, said):
    vars(feed).update(answer)
    [error] = put(world, 422, url=feed.url)["errors"]
    assert error["path"] == "url" and said in error["detail"] and SECRET not in error["detail"]
    assert not Rota.objects.exists()


def test_a_rule_that_would_take_hours_to_expand_is_stopped(world, feed, real_reader, monkeypatch):
    monkeypatch.setattr(fetching, "_CPU_SECONDS", 1)
    sixty = ",".join(map(str, range(60)))
    feed.publish(shift(REVIEWER, -200_000, -199_999, f"RRULE:FREQ=HOURLY;BYMINUTE={sixty};BYSECOND={sixty}"))
    assert "takes too long" in put(world, 422, url=feed.url)["errors"][0]["detail"]


def test_every_address_passes_the_outbound_guard(world, feed, settings):
    feed.redirects = {"/moved": feed.url}
    moved = f"http://localhost:{feed.server_port}/moved"
    assert put(world, url=moved)["on_call"] == [REVIEWER]
    for allowed, requests in ((["localhost"], 1), ([], 0)):
        settings.CALLBACK_ALLOW, feed.requests = allowed, 0
        assert "LOOSE_ENDS_CALLBACK_ALLOW" in put(world, 422, url=moved)["errors"][0]["detail"]
        assert feed.requests == requests


def test_webcal_means_https_and_a_redirect_may_not_leave_it():
    assert fetching.fetchable(" WEBCAL://rota.example/feed ") == "https://rota.example/feed"
    with pytest.raises(fetching.Unreadable, match="not encrypted"):
        fetching._redirected("https://rota.example/feed", "http://rota.example/feed")


def test_bad_settings_name_the_field(world, feed):
    for number in range(5):
        assert put(world, name=f"level-{number}", url=feed.url)["step"] == number + 1
    for name, body, path in [
        ("new", {}, "url"),
        ("new", {"url": "rota.example/feed"}, "url"),
        ("new", {"url": feed.url}, "name"),
        ("a@b", {"url": feed.url}, "name"),
        ("level-0", {"time_zone": "Mars"}, "time_zone"),
        ("level-0", {"people": {"Ana": world.outsider.email}}, "people.Ana"),
        ("level-0", {"people": {"Ana": REVIEWER, "ANA": COLLEAGUE}}, "people.ANA"),
    ]:
        assert put(world, 422, name, **body)["errors"][0]["path"] == path


def test_a_manager_adds_a_rota_says_who_is_who_and_moves_it(world, feed):
    feed.publish(shift("<b>Ana</b> Lind (user) is on call for schedule: Payments."))
    feed.status = 403
    refused = press(settings_page(world.manager, PAGE), "Read and add", 422, url=feed.url)
    assert "revoked" in refused.text("[role=alert]")
    feed.status = 200
    press(refused, "Read and add")
    page = settings_page(world.manager, PAGE)
    assert "<b>Ana</b> Lind until 3 Mar, 12:00:00 Cannot be told" in page.text("#rota-primary")
    assert jargon_in(readable_text(str(page.html))) == set()
    assert "already has" in press(page, "Read and add", 422, name="Primary", url=feed.url).text(
        "[role=alert]"
    )

    press(page, "Save the names", emails=REVIEWER)
    queue = settings_page(world.manager, "queues/payments")
    assert f"On call now {REVIEWER} until" in queue.text("#ownership")
    press(queue, "Save all changes", chain=[COLLEAGUE, "on-call:primary"])
    assert shown(world)["step"] == 2
    press(settings_page(world.manager, "queues/payments"), "Save all changes", chain=[COLLEAGUE])
    page = settings_page(world.manager, PAGE)
    assert "Nobody on this rota is told" in page.text("#rota-primary")
    press(page, "Remove")
    assert not Rota.objects.exists()
