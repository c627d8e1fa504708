"""Uploading an export as a reviewer does, and reading its preview."""

import csv
import io
from pathlib import Path

import xlsxwriter
from django.core.files.uploadedfile import SimpleUploadedFile

from escalations.models import Escalation
from tests.escalations.pages.reading import Page

PERIOD = {"exported_at": "2026-03-02T11:59", "complete_from": "2026-03-02T11:00", "complete": "on"}
HAPPENED, DID_NOT, DIFFERS, UNDONE, UNKNOWN = (
    "Did happen",
    "Did not happen",
    "Does not match",
    "Undone",
    "May have happened",
)
_MEANINGS = {"“succeeded”": "done", "“failed”": "failed", "“pending”": "pending", "“charge”": "write"}


def sample(provider):
    return (Path(__file__).with_name("exports") / f"{provider}.csv").read_text()


def group_url():
    return f"/groups/{Escalation.objects.earliest('pk').cause}"


def upload(person, content, status=200, name="payments.csv"):
    browser = person.browser()
    file = SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)
    return Page(browser, browser.post(f"{group_url()}/export", {"file": file}), status)


def press(page, labelled=None, status=200, **named):
    """A field that is given as None is not sent."""
    values = {}
    for control in page.html.select("main form :is(input, select)"):
        if control.name == "select":
            values[control["name"]] = (control.select_one("[selected]") or control.option)["value"]
        elif control["type"] != "checkbox" or control.has_attr("checked"):
            values[control["name"]] = control.get("value", "on")
    values |= {page.control(label)["name"]: text for label, text in (labelled or {}).items()}
    sent = {name: value for name, value in (values | named).items() if value is not None}
    return Page(page.browser, page.browser.post(f"{group_url()}/export", sent), status)


def preview(world, content, labelled=None, status=200, **named):
    """Of a complete export in whole units, whose plain statuses mean what they say."""
    form = upload(world.reviewer, content)
    usual = {
        label["for"]: meaning
        for label in form.html.select("#meanings label")
        for text, meaning in _MEANINGS.items()
        if text in label.get_text()
    }
    for label in labelled or ():
        usual.pop(form.control(label)["name"], None)
    return press(form, labelled, status, **PERIOD | {"unit": "whole"} | usual | named)


def results(page):
    """In the order of their references."""
    found = [
        (row.th.get_text(), part.select_one(".badge").get_text())
        for part in page.html.select(".result")
        for row in part.select("tbody tr")
    ]
    return [result for _, result in sorted(found)]


def workbook(*sheets, far_cell=None):
    """Each sheet is the text of a CSV file, or rows."""
    saved = io.BytesIO()
    options = {"in_memory": True, "strings_to_numbers": True, "default_date_format": "d/m/yy h:mm"}
    with xlsxwriter.Workbook(saved, options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(csv.reader(io.StringIO(rows)) if isinstance(rows, str) else rows):
                sheet.write_row(number, 0, row)
            if far_cell:
                sheet.write(far_cell, "x")
    return saved.getvalue()
