"""Using the settings pages as their forms do."""

import base64
import time
from urllib.parse import urlencode

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client

from escalations.models import Message
from loose_ends.core.encryption import unseal
from tests.escalations.pages.reading import Page
from tests.support.world import attempt, check, handoff, step

NEW_PASSWORD = "a long enough phrase"


def send(browser, path, status=302, headers=None, **fields):
    response = browser.post(
        path, urlencode(fields, doseq=True), "application/x-www-form-urlencoded", headers=headers
    )
    return Page(browser, response, status)


def act(person, path, do, status=302, /, **fields):
    return send(person.browser(), f"/settings/{path}", status, do=do, **fields)


def press(page, button, status=302, /, *, within="main", **typed):
    """Press the button with this text, as a browser would, with these changes to its form's fields."""
    [found] = [each for each in page.html.select(f"{within} button") if each.get_text().strip() == button]
    form, values = found.find_parent("form"), {}
    for control in [*form.select("input, textarea, select"), found]:
        if control.get("type") in ("checkbox", "radio") and not control.has_attr("checked"):
            continue
        if control.name == "select":
            value = (control.select_one("[selected]") or control.option)["value"]
        else:
            value = control.get("value", "on" if control.get("type") == "checkbox" else control.get_text())
        if control.has_attr("name"):
            values.setdefault(control["name"], []).append(value)
    body, path = urlencode(values | typed, doseq=True), form.get("action", page.path).split("#")[0]
    return Page(page.browser, page.browser.post(path, body, "application/x-www-form-urlencoded"), status)


def settings_page(person, path):
    return Page.open(person, f"/settings/{path}")


def refusal(person, path, do, status=409, **fields):
    return act(person, path, do, status, **fields).text("[role=alert]")


def of(person):
    return f"people/{person.record.pk}"


def give(world, holder, role="reviewer", kinds=("verify", "retry"), status=302):
    key = f"person-{holder.record.pk}" if hasattr(holder, "record") else f"team-{holder.pk}"
    return act(world.manager, "queues/payments/grants", "save", status, holder=key, role=role, kinds=kinds)


def safe_to_retry(world):
    return world.agent.hand_over(handoff(step("charge", attempt(), check("absent"))))


def audit(person, query=""):
    return Page.open(person, f"/settings/audit{query}").texts(".records > li")


def sign_in(email, password, status=302, headers=None, **client):
    return send(Client(**client), "/accounts/login/", status, headers, login=email, password=password)


def is_signed_in(browser):
    return browser.get("/settings/account").status_code == 200


def choose_password(link, password=NEW_PASSWORD, status=302, **fields):
    browser = Client()
    form = browser.get(link)["Location"]
    return send(browser, form, status, password1=password, password2=password, **fields)


def visit(browser, path):
    """The page at which this path's redirects end."""
    return Page(browser, browser.get(path, follow=True))


def follow(page):
    return visit(page.browser, page.location)


def turn_on_two_factor(person, browser=None):
    """Gives the person a `session`, the `code()` of their app, and their recovery `codes`."""
    browser = person.session = browser or person.browser()
    page = visit(browser, "/accounts/two-factor/on/")
    assert page.html.select_one(".qr svg path") and not page.html.select("[style], [src^=data]")
    app = TOTP(base64.b32decode(page.text("#totp-key")), 6, SHA1(), 30)
    person.code = lambda: app.generate(time.time()).decode()
    person.codes = follow(press(page, "Turn on", code=person.code())).text("#codes").split()
    return person


def mails_to(person):
    """Subject and body, oldest first."""
    mails = Message.objects.filter(email=person.email).order_by("pk")
    return [(each.subject, unseal(each.sealed_body)) for each in mails]


def is_spent(link):
    return b"no longer works" in Client().get(link, follow=True).content
