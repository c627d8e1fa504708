"""Reading a provider's export, and what it shows."""

import csv
import io
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from escalations.domain.situation import load_situations
from escalations.models import Escalation
from escalations.storms.provider_export.amounts import read_amount
from escalations.storms.provider_export.column_mapping import ColumnMapping
from escalations.storms.provider_export.matching import match
from escalations.storms.provider_export.statuses import RowType, Status
from escalations.storms.provider_export.table import decode, read_table
from loose_ends.core.refusals import Invalid
from tests.escalations.storms.storm import charge, charges
from tests.support.world import NOON, check

SAMPLE = Path(__file__).with_name("payments.csv").read_text()
ROWS = list(csv.reader(io.StringIO(SAMPLE)))
READING = ColumnMapping(
    match_by="Reference “order”",
    reference=3,
    status=7,
    statuses={"succeeded": Status.DONE, "failed": Status.FAILED, "pending": Status.PENDING},
    exported_at=NOON,
    complete_from=NOON - timedelta(hours=1),
    amount=5,
    currency=6,
    type=2,
    types={"charge": RowType.WRITE, "refund": RowType.UNDO, "fee": RowType.OTHER},
)
# For the orders 1000 to 1007.
FOUND = ["present", "differs", "differs", "inconclusive", "absent", "undone", "differs", "absent"]


def saved(rows=ROWS, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


@pytest.mark.parametrize(
    "content",
    [
        saved(delimiter=";", encoding="cp1252"),
        saved(delimiter="\t", encoding="utf-16"),
        saved(encoding="utf-8-sig", quoting=csv.QUOTE_ALL),
        saved(lineterminator="\r"),
        b"sep=;\n" + saved(delimiter=";"),
        saved([["Payments, March"], ["Account", "Acme"], [], *ROWS], delimiter=";"),
        saved([["Payments", *[""] * 7], [""] * 8, *ROWS[:4], [], [""] * 8, ROWS[0], *ROWS[4:], []]),
    ],
    ids=["semicolons", "tabs", "mark", "old line ends", "sep", "title", "empty rows"],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    table = read_table(decode(content))
    assert [table.columns, *(row.cells for row in table.rows)] == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04 a workbook", "Save it as CSV"),
        (b"", "no table"),
        (saved(ROWS[:1]), "no rows"),
        (saved(ROWS[1:]), "Line 1 holds data"),
        (SAMPLE.replace('"Reyes, Daniel"', "Reyes, Daniel", 1).encode(), "Line 3 has 9 cells"),
        (SAMPLE.replace("Priya", '"Priya').encode(), "Line 6 cannot be read"),
        (SAMPLE[:-20].encode(), "ends in the middle of line 12"),
    ],
    ids=["workbook", "empty", "only a header", "no header", "stray separator", "stray quote", "cut short"],
)
def test_a_file_that_cannot_be_read_for_certain_is_refused(content, cause):
    with pytest.raises(Invalid, match=cause):
        read_table(decode(content))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *(
            (cell, "1240.5")
            for cell in ("1,240.50", "1.240,50 €", "1 240,5", "1'240.50", "EUR 1240.50", "+$1240.5")
        ),
        *((cell, "-12.5") for cell in ("(12.50)", "12,50-", "-€12.50", "\N{MINUS SIGN}12.5")),
        ("0.125", "0.125"),
        ("1,234,567", "1234567"),
        ("1,24,000.00", "124000"),
    ],
)
def test_amounts(cell, value):
    assert read_amount(cell).value == Decimal(value)


@pytest.mark.parametrize("cell", ["1.240", "1,240", "", "n/a", "1e3", "1.2.3", "12,34.5"])
def test_an_amount_is_never_guessed(cell):
    with pytest.raises(ValueError, match=r"could be 1.240 or 1240|not an amount"):
        read_amount(cell)


@given(st.integers(0, 10**12), st.integers(0, 3), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_exact_once_its_decimal_mark_is_given(number, places, marks):
    value = Decimal(number).scaleb(-places)
    assert read_amount(f"{value:,f}".translate(str.maketrans(",.", marks)), marks[1]).value == value


@pytest.fixture
def matched(world):
    charges(world, 8, amount="1240.50")

    def matched(text=SAMPLE, **changes):
        situations = load_situations(list(Escalation.objects.order_by("pk")))
        return [each.result for each in match(read_table(text), replace(READING, **changes), situations)]

    return matched


def test_what_the_sample_shows(matched):
    assert matched() == FOUND
    # Without the type, a fee or a refund is a second done row, which is the safe misreading.
    assert matched(type=None)[0::5] == ["differs", "differs"]
    assert matched(SAMPLE.replace("-1240.50", "-40.00"))[5] == "differs"
    assert matched(SAMPLE.replace("charge,1005", "charge,5"), type=None)[5] == "differs"


def test_absence_needs_a_complete_export_that_covers_the_attempt_and_its_settling(matched):
    unproven = [result.replace("absent", "inconclusive") for result in FOUND]
    assert matched(complete_from=None) == unproven
    assert matched(complete_from=NOON - timedelta(seconds=600)) == unproven
    assert matched(exported_at=NOON - timedelta(seconds=500)) == unproven
    assert set(matched(exported_at=NOON - timedelta(seconds=700))) == {"inconclusive"}
    with pytest.raises(Invalid, match="may still go through"):
        matched(statuses={"pending": Status.FAILED})
    assert matched(statuses={})[:7] == ["inconclusive"] * 7


def test_a_reference_that_is_written_another_way_is_never_taken_for_absent(matched):
    for cell in ("001000", "1000.0", "'1000", " 1000 ", '"1,000"'):
        assert matched(SAMPLE.replace(",1000,", f",{cell},"))[0] == "present", cell
    for cell in ("Order #1000", "ORD1000"):
        assert matched(SAMPLE.replace(",1000,", f",{cell},"))[0] == "inconclusive", cell
    assert set(matched(reference=0)) == {"inconclusive"}
    assert set(matched(match_by="Transaction id")) == {"inconclusive"}
    with pytest.raises(Invalid, match="rounded the reference"):
        matched(SAMPLE.replace(",987,", ",1.23457E+15,"))


def test_a_shared_reference_shows_nothing(world, matched):
    charge(world, 50, transaction={"references": {"order": "1000"}})
    assert matched()[0::8] == ["inconclusive", "inconclusive"]


def test_cents_and_whole_units(world, matched):
    in_cents = SAMPLE.replace(".", "")
    assert matched(in_cents, in_minor_units=True) == FOUND
    assert matched(in_cents)[0] == "differs"
    with pytest.raises(Invalid, match=r"Line 2: “1240\.50” has decimals"):
        matched(in_minor_units=True)
    charge(world, 9, amount="4860", currency="JPY")
    assert matched(f"{in_cents}ch_c1,,charge,1009,,4860,jpy,succeeded", in_minor_units=True)[8] == "present"


def test_a_currency_that_is_unclear_gets_a_message(matched):
    assert matched(SAMPLE.replace("EUR", "eur.")) == matched(SAMPLE.replace("EUR", "€")) == FOUND
    assert matched(SAMPLE.replace("1240.50", "$1240.50", 1), currency=None)[0] == "differs"
    with pytest.raises(Invalid, match="is not in EUR"):
        matched(SAMPLE.replace("1240.50", "$1240.50", 1))
    with pytest.raises(Invalid, match="“Euros” is not a currency"):
        matched(SAMPLE.replace("EUR", "Euros"))


@pytest.mark.parametrize(
    "row",
    [
        "ch_c1,,charge,{}-retry,,1240.50,EUR,succeeded",
        "ch_c1,,charge,,Payment for order {},1240.50,EUR,succeeded",
        'ch_c1,,charge,5,"Ana\nch_c2,,charge,{},Bo",1.00,EUR,succeeded',
        "fe_c1,,fee,{},,-18.25,EUR,succeeded",
        "re_c1,,refund,{},,-1240.50,EUR,failed",
    ],
    ids=["suffix", "in a description", "swallowed by quotes", "a fee", "a failed refund"],
)
def test_any_sign_of_a_charge_rules_absence_out_even_beside_a_failed_row(matched, row):
    assert matched(f"{SAMPLE}{row.format(1004)}\n{row.format(1007)}\n")[4::3] == ["inconclusive"] * 2


def test_a_reference_of_several_numbers_is_found_inside_a_longer_one(world, matched):
    charge(world, 50, transaction={"references": {"order": "26-71"}})
    other = f"{SAMPLE}ch_c1,,charge,26-70,,1.00,EUR,succeeded\n"
    assert matched(other)[8] == "absent"
    assert matched(f"{other}ch_c2,,charge,26-71-b,,1.00,EUR,succeeded\n")[8] == "inconclusive"


def test_a_payment_that_was_taken_for_the_header_is_not_absent(world, matched):
    text = "order-1000,succeeded\norder-1001,succeeded\n"
    columns = {"reference": 0, "status": 1, "amount": None, "currency": None, "type": None}
    assert matched(text, match_by="Escalation key", **columns)[:3] == ["inconclusive", "present", "absent"]


def test_what_a_search_found_is_not_called_absent(world, matched):
    charge(world, 50, check("present", method="search"))
    charge(world, 51, check("present", method="self_report"))
    assert matched()[8:] == ["inconclusive", "absent"]


@pytest.mark.parametrize("status", ["succeeded", "paid", "partially_refunded"])
def test_a_status_that_went_through_cannot_count_as_failed(matched, status):
    with pytest.raises(Invalid, match="went through"):
        matched(statuses={status: Status.FAILED})


def test_limits():
    assert len(read_table("order,status\n" + "1,ok\n" * 50_000).rows) == 50_000
    with pytest.raises(Invalid, match="limit is 50,000 rows"):
        read_table("order,status\n" + "1,ok\n" * 50_001)
    with pytest.raises(Invalid, match="limit is 500 columns"):
        read_table(("a," * 500 + "a\n") * 2)
