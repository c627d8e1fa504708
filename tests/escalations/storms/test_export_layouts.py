"""Providers' own layouts, workbooks, statuses and minor units."""

import io
import re
import zipfile
from datetime import datetime

import pytest

from escalations.storms.provider_export.table import decode
from loose_ends.core.refusals import Invalid
from tests.escalations.storms.exporting import (
    DID_NOT,
    DIFFERS,
    HAPPENED,
    UNDONE,
    UNKNOWN,
    press,
    preview,
    results,
    sample,
    upload,
    workbook,
)
from tests.escalations.storms.storm import charge, charges
from tests.support.world import attempt, handoff, step

# What each sample shows of the orders 1000 to 1006.
SHOWN = [HAPPENED, DIFFERS, UNDONE, UNKNOWN, DID_NOT, DIFFERS, DID_NOT]
PROVIDERS = ["stripe", "paypal", "shopify", "adyen"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_recognised_export_needs_only_the_statement_that_it_is_complete(world, provider):
    charges(world, 7, amount="25.00")
    for content in (sample(provider), workbook(sample(provider))):
        form = upload(world.reviewer, content)
        assert provider in form.text("#recognised").lower()
        page = press(form, complete="on")
        assert results(page) == SHOWN
        assert "EUR 10.00 of EUR 25.00 was refunded" in page.text()
    assert DID_NOT not in results(press(form))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_recognised_export_does_not_take_charges_for_refunds(world, provider):
    for order in ("1000", "1006"):
        refund = step("refund", attempt())
        world.agent.hand_over(handoff(refund, transaction={"references": {"order": order}}))
    if provider == "paypal":
        assert (
            "Say what “express checkout payment” means" in preview(world, sample(provider), status=422).text()
        )
    else:
        assert results(preview(world, sample(provider))) == [UNKNOWN, UNKNOWN]


def test_the_period_is_filled_in_only_where_the_rows_show_it(world):
    charges(world, 7, amount="25.00")
    header, _, *rows, _ = sample("stripe").splitlines(keepends=True)
    form = upload(world.reviewer, "".join([header, *rows]))
    assert [form.control(label)["value"] for label in ("Exported at", "Its period starts")] == ["", ""]


def test_columns_of_an_unknown_layout_are_not_mistaken(world):
    charge(world, 0, amount="25.00")
    text = (
        "Statement Descriptor,Amount Refunded,Amount,Order,Payment Status\nACME,10.00,25.00,1000,succeeded\n"
    )
    assert results(preview(world, text)) == [DIFFERS]


def test_a_file_with_no_status_column(world):
    charges(world, 3)
    page = preview(world, "order,amount,note\n1000,100.00,\n1001,100.00,Declined\n")
    assert results(page) == [HAPPENED, UNKNOWN, DID_NOT]
    assert "every row counts as done" in page.text("#outcome")
    form = upload(world.reviewer, "order,status\n1000,failed\n")
    form.html.select_one("#status [selected]").decompose()
    assert "has a status column" in press(form, status=422).text()


@pytest.mark.parametrize(
    "status",
    ["uncaptured", "on-hold", "wc-on-hold", "SentForSettle", "Received", "CaptureFailed", "partially_paid"],
)
def test_a_status_that_is_no_failure_cannot_count_as_failed(world, status):
    charge(world, 0)
    page = preview(world, f"order,status\n1000,{status}\n", {"Status “": "failed"}, 422)
    assert "cannot count as failed" in page.text()


def test_an_unfamiliar_status_counts_as_failed_only_with_a_warning(world):
    charge(world, 0)
    for status, is_warned in (("offen", True), ("Declined", False)):
        page = preview(world, f"order,status\n1000,{status}\n", {"Status “": "failed"})
        assert ("never means that money moved" in page.text()) == is_warned
    assert "cannot count as done" in press(page, {"Status “": "done"}, 422).text()


@pytest.mark.parametrize(
    ("currency", "cents", "unit", "result"),
    [
        *((currency, "500000", "minor", HAPPENED) for currency in ("HUF", "IDR", "COP")),
        ("KWD", "5000000", "minor", HAPPENED),
        ("ISK", "500000", "minor", UNKNOWN),
        ("ISK", "500000", "Stripe", HAPPENED),
        ("MGA", "5000", "Stripe", HAPPENED),
        ("IDR", "5000", "Adyen", HAPPENED),
        ("HUF", "5000", "minor", DIFFERS),
    ],
)
def test_minor_units(world, currency, cents, unit, result):
    charge(world, 0, amount="5000", currency=currency)
    assert results(preview(world, f"order,amount\n1000,{cents}\n", unit=unit)) == [result]


def test_a_workbooks_cells_keep_their_values_and_row_numbers():
    rows = [
        [],
        ["order", "at", "note"],
        [4100200300400520, datetime.fromisoformat("2026-03-02 11:49:50"), "a\nb"],
    ]
    text = decode(workbook([["Only a title"]], [*rows, [0.1 + 0.2, 1e20, True]]))
    assert text.splitlines()[2:] == ["4100200300400520,2026-03-02 11:49:50,a b", "0.3,1e+20,True"]


def archive(name, content):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(name, content)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: archive("xl/workbook.xml", " " * (32 * 2**20 + 1)), "32 MiB once a workbook is unpacked"),
        (lambda: workbook([["x" * 30_000, "y"]] * 100), "holds more text than that"),
        (lambda: workbook("a,b\n1,2\n", far_cell="XFD1048576"), "a cell far from its table"),
        (lambda: workbook("a,b\n1,2\n", far_cell="XFD5000"), "a cell far from its table"),
        (lambda: workbook("a,b\n1,2\n", "a,b\n3,4\n"), "several sheets"),
        (lambda: workbook("a,b\n1,2\n")[:-200], "not an .xlsx workbook that can be read"),
        (lambda: archive("xl/workbook.xml", "no XML"), "not an .xlsx workbook that can be read"),
        (lambda: archive("payments.csv", "a,b\n1,2\n"), "Unpack it"),
        (lambda: b"\n<!doctype html><title>Sign in</title>", "a web page"),
        (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "one with a password"),
    ],
)
def test_a_workbook_that_is_too_large_or_is_none_is_refused(content, cause):
    with pytest.raises(Invalid, match=cause):
        decode(content())


@pytest.mark.parametrize(
    ("provider", "result"), [("stripe", UNKNOWN), ("shopify", UNKNOWN), ("adyen", DID_NOT)]
)
def test_a_capture_of_an_older_payment_is_in_no_export_by_creation_date(world, provider, result):
    transaction = {"references": {"order": "1006"}, "amount": {"value": "70.00", "currency": "EUR"}}
    world.agent.hand_over(handoff(step("capture", attempt()), transaction=transaction))
    assert results(preview(world, sample(provider))) == [result]


def test_adyens_payments_stay_apart_when_a_spreadsheet_has_rounded_their_ids(world):
    charges(world, 7, amount="25.00")
    second_try = "AcmeShop,QX7KD2M4PLW8RTB4,1004,visa,2026-03-02 12:49:50,CET,EUR,25.00,Authorised\n"
    rounded = re.sub(r"QX7\w+", "8.81617E+15", sample("adyen") + second_try)
    assert results(preview(world, rounded)) == [*SHOWN[:4], UNKNOWN, *SHOWN[5:]]
