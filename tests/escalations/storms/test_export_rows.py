"""Which row of an export settles which charge. No export may unlock a second one."""

from datetime import UTC, datetime

import pytest

from escalations.storms.provider_export.dates import UNREADABLE, DateFormat, Dates
from escalations.storms.provider_export.table import read_table
from tests.escalations.pages.reading import Page
from tests.escalations.storms.exporting import (
    DID_NOT,
    DIFFERS,
    HAPPENED,
    PERIOD,
    UNKNOWN,
    group_url,
    press,
    preview,
    results,
    upload,
)
from tests.escalations.storms.storm import charge, charges
from tests.support.world import NOON, attempt, check, handoff, step
from transactions.models import Check

LONG = [f"41002003004005{end}" for end in (10, 27, 33, 48)]


def row(order, amount="100.00", at="2026-03-02T11:49:50Z", status="succeeded", id="", currency="EUR"):
    return f'{id},"{at}",charge,{order},{amount},{currency},{status}\n'


def export(*rows):
    return "id,created,type,order,amount,currency,status\n" + "".join(rows)


def orders(world, *references, **fields):
    return [
        charge(world, number, transaction={"references": {"order": each}}, **fields)
        for number, each in enumerate(references)
    ]


def order_of(world, *steps, amount="100.00"):
    """Order 6001, whose last step timed out."""
    transaction = {"references": {"order": "6001"}, "amount": {"value": amount, "currency": "EUR"}}
    return world.agent.hand_over(handoff(*steps, transaction=transaction, failed_step=steps[-1]["id"]))


def deposit(reference="ch_dep", system="cards", seconds_ago=660):
    found = check("present", seconds_ago - 5, reference=reference)
    return step("deposit", attempt(seconds_ago=seconds_ago), found, system=system)


def balance(system="cards", **fields):
    return step("balance", attempt(), system=system, **fields)


def test_long_numbers_that_a_spreadsheet_cut_are_not_called_absent(world):
    orders(world, *LONG)
    page = preview(world, export(*(row(each[:-1] + "0") for each in LONG)))
    assert results(page) == [HAPPENED, UNKNOWN, UNKNOWN, UNKNOWN]
    assert page.texts("#strays [data-label=Reference]") == [each[:-1] + "0" for each in LONG[1:]]
    assert results(preview(world, export(*map(row, LONG[:3])))) == [HAPPENED] * 3 + [DID_NOT]


@pytest.mark.parametrize("pair", [("4100200300400510", "4100200300400513"), ("7.1", "7.10")])
def test_a_number_that_was_cut_into_another_real_one_settles_neither(world, pair):
    orders(world, *pair)
    assert results(preview(world, export(row(pair[0])))) == [UNKNOWN, UNKNOWN]


@pytest.mark.parametrize("saved", [("Nov-26", "Dec-26"), ("46327", "46357"), ("", "")])
def test_a_reference_that_was_changed_in_any_way_keeps_its_case_unknown(world, saved):
    found = orders(world, "2026-11", "2026-12", "2026-13")
    page = preview(world, export(*map(row, saved), row("2026-13")))
    assert results(page) == [UNKNOWN, UNKNOWN, HAPPENED]
    assert page.texts("#strays tbody th") == ["2", "3"]
    press(page, status=302, record="yes")
    assert [world.viewer.read(each)["verdict"]["retry"] for each in found[:2]] == ["check_first"] * 2


def test_an_unmatched_row_keeps_unknown_only_what_it_could_be(world):
    charge(world, 0), charge(world, 1), charge(world, 2, amount="30.00")
    world.agent.do(charge(world, 3), "withdraw")
    for stray, result in [
        (row("77"), UNKNOWN),
        (row("77", status="pending"), UNKNOWN),
        (row("77", status="a word nobody explained"), UNKNOWN),
        (row("77", amount="n/a"), UNKNOWN),
        (row("77", at="2026-03-02"), UNKNOWN),
        (row("77", at="2026-03-02 03:49:50"), UNKNOWN),
        (row("77", at="03/02/2026 11:49:50 UTC"), UNKNOWN),
        (row("77", at="2 mars"), UNKNOWN),
        (row("77", amount="99.00"), DID_NOT),
        (row("77", currency="USD"), DID_NOT),
        (row("77", status="failed"), DID_NOT),
        (row("77", at="2026-03-02T11:30:00Z"), UNKNOWN),
        (row("77", at="2026-03-02T11:29:59Z"), DID_NOT),
        (row("77", at="2026-02-27"), DID_NOT),
        (row("1003"), DID_NOT),
    ]:
        assert results(preview(world, export(row("1000"), stray)))[1] == result, stray
    assert results(preview(world, export(row("1000"), row("77")))) == [HAPPENED, UNKNOWN, DID_NOT]


def test_a_column_that_the_matching_rows_contradict_rules_nothing_out(world):
    charges(world, 2)
    net_of_fees = export(row("1000", "97.10"), row("77", "97.10"))
    assert results(preview(world, net_of_fees)) == [DIFFERS, UNKNOWN]
    wrong_zone = export(*(row(each, at="2026-03-02T10:49:50Z") for each in ("1000", "77")))
    assert results(preview(world, wrong_zone)) == [UNKNOWN, UNKNOWN]
    assert results(preview(world, export(row("77", "108.00", currency="USD")))) == [UNKNOWN, UNKNOWN]
    assert results(preview(world, export(row("77", "10000")))) == [UNKNOWN, UNKNOWN]


def test_an_unmatched_row_could_be_the_part_that_a_step_pays(world):
    order_of(world, balance(input={"amount_cents": 7000}))
    assert results(preview(world, export(row("77", "70.00")))) == [UNKNOWN]
    assert results(preview(world, export(row("77", "60.00")))) == [DID_NOT]


@pytest.mark.parametrize("system", ["cards", ""])
def test_the_deposits_row_does_not_settle_the_balance(world, system):
    order_of(world, deposit(system=system), balance(system))
    first = row("6001", id="ch_dep", at="2026-03-02T11:48:58Z")
    assert results(preview(world, export(first))) == [DID_NOT]
    assert results(preview(world, export(first), type="")) == [UNKNOWN]
    assert results(preview(world, export(first), id="")) == [UNKNOWN]
    assert results(preview(world, export(row("6001")))) == [UNKNOWN]
    assert results(preview(world, export(first, row("77", "70.00")))) == [UNKNOWN]

    first = first.replace("100.00", "30.00")
    assert results(preview(world, export(first, row("6001", "60.00", id="ch_bal")))) == [UNKNOWN]
    both = preview(world, export(first, row("6001", "70.00", id="ch_bal")))
    assert results(both) == [HAPPENED]
    press(both, status=302, record="yes")
    assert Check.objects.get(method="manual").reference == "ch_bal"


def test_a_deposit_in_a_closed_transaction_keeps_its_row(world):
    order_of(world, balance())
    world.agent.do(order_of(world, deposit(), amount="30.00"), "withdraw")
    assert results(preview(world, export(row("6001", "30.00", id="ch_dep")))) == [DID_NOT]
    assert results(preview(world, export(row("6001", id="ch_dep"), row("6001", id="ch_bal")))) == [HAPPENED]
    assert results(preview(world, export(row("6001")))) == [UNKNOWN]


def test_a_check_that_was_withdrawn_gives_no_row_to_its_step(world):
    found = order_of(world, step("deposit", attempt(seconds_ago=660), system="cards"), balance())
    mistaken = check("present", 650, "manual", reference="ch_dep", detail="In the dashboard")
    world.reviewer.add_evidence(found, step("deposit", mistaken))
    text = export(row("6001", id="ch_dep"))
    assert results(preview(world, text)) == [DID_NOT]
    world.reviewer.do(found, "withdraw-check", step="deposit", check=1, reason="The wrong order")
    assert results(preview(world, text)) == [UNKNOWN]


def test_a_row_that_a_later_check_gave_to_another_step_proves_no_absence(world):
    found = check("present", reference="ch_dep")
    order_of(world, step("deposit", attempt(seconds_ago=660), found, system="cards"), balance())
    page = preview(world, export(row("6001", id="ch_dep")))
    assert results(page) == [UNKNOWN]
    assert "Line 2 was already found for its step “deposit”" in page.text()


@pytest.mark.parametrize(("system", "result"), [("stock", HAPPENED), ("", HAPPENED), ("cards", UNKNOWN)])
def test_only_a_step_that_could_have_charged_competes_for_a_row(world, system, result):
    order_of(world, step("first", attempt("succeeded", 610), system=system), balance())
    assert results(preview(world, export(row("6001")))) == [result]


def test_a_row_from_before_the_first_attempt_settles_nothing(world):
    charge(world, 0)
    early = row("1000", at="2026-03-02T11:44:59Z")
    assert results(preview(world, export(row("1000", at="2026-03-02T11:45:00Z")))) == [HAPPENED]
    assert results(preview(world, export(early))) == [UNKNOWN]
    assert results(preview(world, export(early, row("1000")))) == [UNKNOWN]
    deposit_before = row("1000", "30.00", at="2026-03-02T11:29:59Z")
    assert results(preview(world, export(deposit_before, row("1000")))) == [HAPPENED]
    as_released = dict.fromkeys(("date", "id", "refunded"))
    assert results(preview(world, export(early), **as_released)) == [UNKNOWN]


@pytest.mark.parametrize(
    ("at", "fitting", "too_early"),
    [
        ("2026-03-02 12:49:50", {"date_zone": "Europe/Berlin"}, {"date_zone": "Asia/Tokyo"}),
        ("02/03/2026 11:49 UTC", {"date_order": "day"}, {"date_order": "month"}),
        ("2026-03-02", {"none_earlier": "on"}, {"date_zone": "UTC"}),
    ],
)
def test_an_unclear_date_settles_nothing_until_the_reviewer_explains_it(world, at, fitting, too_early):
    charge(world, 0)
    page = preview(world, export(row("1000", at=at)))
    assert results(page) == [UNKNOWN]
    assert at in page.text("#dates")
    assert results(press(page, **fitting)) == [HAPPENED]
    assert results(press(page, **too_early)) == [UNKNOWN]


def test_a_time_with_no_zone_must_not_be_early_in_the_readers_zone(world):
    charge(world, 0)
    form = upload(world.reviewer, "order,created\n1000,2026-03-02 11:49:50\n")
    assert results(press(form, **PERIOD)) == [HAPPENED]
    form.browser.cookies["zone"] = "Europe/Berlin"
    assert results(press(form, exported_at="2026-03-02T12:59")) == [UNKNOWN]


def when(*cells):
    table = read_table("order,created\n" + "".join(f'1,"{cell}"\n' for cell in cells))
    return Dates(table, DateFormat(column=1), NOON).of(table.rows[0])


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-02-25T13:05:09Z", "2026-02-25T13:05:09.250+00:00", "2026-02-25 14:05:09 +0100"),
        *("25.02.2026 14:05:09 CET", "2/25/26 5:05:09 AM PST", "Feb 25, 2026, 1:05:09 p.m. UTC"),
        *("Wed, 25 Feb 2026 16:05:09 GMT+3", "2026/02/25 18:35:09 +05:30", "1772024709", "1772024709000"),
        *("25-Feb-26 13:05:09 GMT", "20260225 13:05:09 UTC", "46078 13:05:09 UTC"),
    ],
)
def test_spellings_of_one_moment(cell):
    moment = datetime(2026, 2, 25, 13, 5, 9, tzinfo=UTC)
    assert (when(cell).earliest, when(cell).latest, when(cell).unclear) == (moment, moment, "")


@pytest.mark.parametrize(
    "cell", ["", "Feb 25", "Feb-26", "13:05", "2026-02-30", "0001-01-01", "2026-02-25 25:00"]
)
def test_a_date_that_is_not_whole_could_be_any(cell):
    assert when(cell) == UNREADABLE


def test_a_file_shows_its_own_order_of_day_and_month():
    assert when("01/02/2026 10:00 UTC", "25/01/2026").earliest.month == 2
    assert when("01/02/2026 10:00 UTC", "01/25/2026").latest.month == 1
    assert when("01/02/2026 10:00 UTC", "25/01/2026", "01/25/2026").unclear
    assert when("2026-02-25 10:00 CST").unclear


def test_a_charge_that_was_undone_is_not_counted_as_unknown(world):
    charges(world, 2)
    assert Page.open(world.reviewer, group_url()).texts("#part-undone") == []
    charge(world, 5, "undone")
    page = Page.open(world.reviewer, group_url())
    assert page.texts("#list-undone, #list-unknown") == ["1 case", "2 cases"]
