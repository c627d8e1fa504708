"""What keeps lists and intake quick in a full database gives the same answers as the plain way."""

import re
from collections import Counter
from decimal import Decimal

import pytest
from django.db import connection
from django.db.models import Q

from escalations.models import OPEN, BacklogEntry, Escalation
from escalations.pages.inbox import listing
from escalations.selectors import open_counts, search
from escalations.selectors.open_counts import open_by
from loose_ends.core.db.fast import bulk_write
from tests.escalations.pages.reading import Page
from tests.support.world import attempt, handoff, step
from transactions.models import Transaction

COLUMNS = ("queue", "assignee", "cause")


def counted():
    return {tuple(group): size for *group, size in open_by(*COLUMNS, where=Q())}


def test_the_backlog_equals_the_open_rows_after_every_kind_of_change(world):
    admin = world.person("admin", admin=True)
    first, second, third, _ = (
        world.agent.hand_over(handoff(step("charge", attempt(error=error))))
        for error in ("Reset", *["Late"] * 3)
    )
    for change in (
        lambda: world.reviewer.do(first, "claim"),
        lambda: world.reviewer.do(second, "claim"),
        lambda: world.wait(1),
        lambda: world.reviewer.do(second, "release"),
        lambda: admin.do(first, "transfer", queue="support", reason="Theirs."),
        lambda: world.agent.do(third, "withdraw"),
        lambda: world.wait(1),
    ):
        change()
        assert counted() == Counter(Escalation.objects.filter(OPEN).values_list(*COLUMNS))
    assert sorted(BacklogEntry.objects.values_list("change", flat=True)) == [1, 2]


@pytest.mark.parametrize("few", [1, 2, 3])
def test_a_search_finds_the_same_whether_its_word_is_rare_or_common(world, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    world.other_agent.hand_over(handoff(title="Oak desk"))
    wanted = [world.agent.hand_over(handoff(title=title))["id"] for title in ("Oak chair", "Oak shelf")]
    world.agent.hand_over(handoff(title="Pine shelf"))
    assert [each["id"] for each in world.viewer.get("/escalations?q=oak")["items"]] == wanted[::-1]


@pytest.mark.parametrize(("most", "shown"), [(2, "Over 2 found"), (3, "3 found")])
def test_a_long_list_says_that_it_stopped_counting(world, monkeypatch, most, shown):
    monkeypatch.setattr(listing, "_MOST_COUNTED", most)
    for _ in range(3):
        world.agent.hand_over(handoff())
    assert Page.open(world.viewer, "/?q=charge").text("#matching") == shown


def test_rows_are_stored_as_django_would_store_them(world):
    fields = {
        "agent": world.agent.record,
        "intent": 'A "quote", a \\, a %s, a {brace}, a \U0001f4b8 and a\nline',
        "amount_value": Decimal("1234567890123456789012345678901234567890.10"),
        "amount_currency": "EUR",
        "references": {"z": "1", "a": "null"},
        "due_at": world.agent.record.created_at.replace(microsecond=123456),
    }
    quick, plain = Transaction(external_id="quick", **fields), Transaction(external_id="plain", **fields)
    assert bulk_write.insert_unless_taken(quick)
    assert not bulk_write.insert_unless_taken(Transaction(external_id="quick", **fields))
    plain.save()
    stored = [Transaction.objects.filter(pk=each.pk).values().get() for each in (quick, plain)]
    assert repr(stored[0] | {"id": plain.pk, "external_id": "plain"}) == repr(stored[1])


def test_adding_up_the_backlog_reads_no_table_twice_when_statistics_say_that_it_is_empty(world):
    def add_entries():
        BacklogEntry.objects.bulk_create(
            BacklogEntry(queue_id=world.queue.pk, cause="one", change=1) for _ in range(60)
        )

    add_entries()
    BacklogEntry.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE escalations_backlogentry")
        add_entries()
        cursor.execute(f"EXPLAIN ANALYZE {open_counts._ADD_UP}")
        assert set(re.findall(r"loops=(\d+)", str(cursor.fetchall()))) == {"1"}
    assert list(BacklogEntry.objects.values_list("change", flat=True)) == [60]
