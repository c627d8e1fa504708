"""The fast queries give the same results as Django's ORM."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from django.db import DataError, IntegrityError, OperationalError, connection
from django.db.models import Model
from django.db.transaction import atomic
from django.urls import reverse
from django.utils import timezone

from escalations.actions.intake import hand_over
from escalations.domain.routing import Route
from escalations.models import Batch, Escalation, RecurringFailure
from escalations.models.choices import RoutedBy
from escalations.reports.snapshot import read_in_parallel
from escalations.schemas.escalations import Handoff
from loose_ends.core.db.analyze import analyse_outgrown_tables
from loose_ends.core.db.fast import prepared
from loose_ends.core.db.fast.compiled import compiled
from reviewers.models import Queue
from tests.support.world import World, attempt, example, handoff, step
from transactions.models import Step, Transaction
from transactions.schemas.parsing import read


def held(row):
    related = {name: other and held(other) for name, other in row._state.fields_cache.items()}
    return vars(row) | {"_state": (row._state.db, row._state.adding, related)}


def test_a_handoffs_size_counts_its_numbers_as_they_are_written(world):
    world.agent.hand_over(handoff(state_snapshot=[10**300] * 100))
    assert 30_000 < Transaction.objects.get().size < 32_000


def test_a_compiled_query_gives_its_queryset_afresh(world):
    def build(queue_ids, key):
        found = Escalation.objects.filter(queue__in=queue_ids, title__contains="5% 'off'").exclude(key=key)
        return found.select_related("transaction", "assignee").defer("terms").order_by("pk")

    query, queues = compiled(build), [world.queue.pk]
    assert query(queues, "") == []
    keys = [world.agent.hand_over(handoff(title=title))["key"] for title in ("5% 'off'", "50 'off'") * 2]
    for arguments, count in (((queues, keys[0]), 1), ((queues, "'; --%s"), 2), (([], ""), 0)):
        found = query(*arguments)
        assert list(map(held, found)) == list(map(held, build(*arguments)))
        assert len(found) == count


def test_a_row_is_loaded_as_django_would_load_it(world):
    world.agent.hand_over(example("charge-timed-out"))
    for model in (Escalation, Transaction, Step):
        names = [field.attname for field in model._meta.concrete_fields]
        for loaded in (names, [name for name in names if name.endswith("id")]):
            values = model.objects.values_list(*loaded).first()
            plain = Model.from_db.__func__(model, "default", loaded, values)
            assert held(model.from_db("default", loaded, values)) == held(plain)


def test_threads_that_share_a_compiled_query_get_their_own_rows(transactional_db):
    World()
    query = compiled(lambda slug: Queue.objects.filter(slug=slug).values_list("slug", flat=True))

    def ask(slug):
        try:
            return {found for _ in range(200) for found in query(slug)}
        finally:
            connection.close()

    slugs = ["payments", "support"] * 2
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ask, slugs)) == [{slug} for slug in slugs]


def test_a_prepared_statement_is_rolled_back_and_fails_as_djangos_do(transactional_db):
    World()
    rename = "UPDATE reviewers_queue SET slug = %s WHERE slug = 'support'"
    with pytest.raises(IntegrityError), atomic():
        prepared.run(rename, "renamed")
        prepared.run("UPDATE reviewers_queue SET slug = 'same'")
    assert Queue.objects.filter(slug="support").exists()
    with pytest.raises(DataError):
        prepared.run(rename, "cut\0short")
    with pytest.raises(OperationalError):
        prepared.run("SELECT pg_terminate_backend(pg_backend_pid())")
    connection.close()
    moment = datetime(2026, 3, 2, 9, 14, 33, 5, UTC)
    assert repr(prepared.run("SELECT %s::timestamptz, %s::text", moment, None)) == repr([(moment, None)])


@pytest.mark.parametrize("name", ["charge-timed-out", "refund-approval"])
def test_a_handoff_is_stored_alike_in_one_statement_and_under_the_lock(world, monkeypatch, name):
    def stored():
        with atomic():
            savepoint = connection.savepoint()
            answer = world.agent.hand_over(example(name))
            assert answer == world.agent.read(answer)
            row = Escalation.objects.values().get()
            connection.savepoint_rollback(savepoint)
        row["terms"] = [term for term in row["terms"] if term.split()[0] not in answer["id"].split("-")]
        return answer | {"id": 0, "url": 0}, row | {"id": 0, "transaction_id": 0}

    at_once = stored()
    monkeypatch.setattr(hand_over, "_check_and_reserve_ids", lambda *_: (False, {}))
    assert stored() == at_once


def test_a_handoff_that_loses_the_race_for_a_new_transaction_joins_it(world, monkeypatch):
    check_first, order = hand_over._check_and_reserve_ids, {"id": "order-1"}

    def overtaken(*arguments):
        seen = check_first(*arguments)
        monkeypatch.undo()
        world.agent.hand_over(handoff(step("reserve", attempt()), transaction=order))
        return seen

    monkeypatch.setattr(hand_over, "_check_and_reserve_ids", overtaken)
    later = world.agent.hand_over(handoff(step("charge", attempt()), transaction=order))
    assert [each["id"] for each in later["transaction"]["steps"]] == ["reserve", "charge"]
    assert (Transaction.objects.count(), Step.objects.count(), Escalation.objects.count()) == (1, 2, 2)


def test_both_halves_of_a_report_read_one_moment_in_one_zone(transactional_db):
    world = World()

    def count():
        return Escalation.objects.count(), timezone.get_current_timezone_name()

    def arrive():
        world.agent.hand_over(handoff())
        connection.close()

    def count_after_an_arrival():
        with ThreadPoolExecutor(1) as elsewhere:
            elsewhere.submit(arrive).result()
        return count()

    world.agent.hand_over(handoff())
    with timezone.override(ZoneInfo("Asia/Tokyo")):
        assert read_in_parallel(count, count_after_an_arrival) == ((1, "Asia/Tokyo"),) * 2
    assert Escalation.objects.count() == 2


def test_a_table_that_has_outgrown_its_plans_is_analysed(db):
    with connection.cursor() as cursor:
        cursor.execute('CREATE SCHEMA "Ours"; SET LOCAL search_path = "Ours"')
        cursor.execute('CREATE TABLE "Young" AS SELECT 1 AS number; ANALYZE "Young"')
        for added, believed in ((10, 1), (5000, 5011)):
            cursor.execute('INSERT INTO "Young" SELECT generate_series(1, %s)', [added])
            analyse_outgrown_tables()
            assert prepared.run("SELECT reltuples FROM pg_class WHERE relname = 'Young'") == [(believed,)]


def test_addresses_that_are_spelt_out_are_those_of_their_pages():
    pk = uuid4()
    for model, name in (
        (Escalation, "escalation"),
        (Batch, "batch"),
        (RecurringFailure, "recurring_failure"),
    ):
        assert model(pk=pk).get_absolute_url() == reverse(name, args=[pk])
    assert (reverse("inbox"), reverse("my_notifications")) == ("/", "/settings/notifications")


def test_a_handoff_that_the_database_refuses_at_its_end_leaves_nothing(transactional_db, monkeypatch):
    world = World()
    monkeypatch.setattr(
        hand_over, "first_route", lambda *_: Route(Queue(pk=0, owner=world.queue.owner), RoutedBy.AGENT)
    )
    with pytest.raises(IntegrityError, match="queue"):
        hand_over.hand_over(read(Handoff, example("charge-timed-out")), actor=world.agent.record)
    assert (Transaction.objects.count(), Step.objects.count(), Escalation.objects.count()) == (0, 0, 0)
