"""A person at a browser, who finds things by what they are called."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
TOO_WIDE = """[...document.querySelectorAll("html, .main, .detail, .rows, .dialog")]
    .find((area) => area.scrollWidth > area.clientWidth + 1)?.cloneNode().outerHTML"""
# Passing the whole of axe's result to Python takes longer than finding it.
SERIOUS = """axe.run({resultTypes: ["violations"], selectors: false}).then(({violations}) => violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .map(({id, nodes}) => [id, nodes[0].html.slice(0, 200)]))"""
SCREENS = {"dark": 375, "light": 1440}


class Operator:
    def __init__(self, browser, url, email, password, **context):
        self.page = browser.new_context(base_url=url, **context).new_page()
        self.page.set_default_timeout(60_000)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note_blocked)
        self.page.goto("/")
        self.page.get_by_label("Email").fill(email)
        self.page.get_by_label("Password").fill(password)
        self.page.get_by_role("button", name="Sign in", exact=True).click()
        expect(self.page.get_by_role("searchbox")).to_be_visible()
        self.dialog = self.page.get_by_role("dialog")
        self.verdict = self.page.locator("#verdict")

    def _note_blocked(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(message.text)

    def open(self, text):
        """Click the row, and mark the window so that `never_reloaded` can tell."""
        self.page.locator(".row").filter(has_text=text).click()
        expect(self.page.locator("#escalation")).to_contain_text(text)
        self.page.evaluate("window.sameWindow = true")

    def never_reloaded(self):
        return self.page.evaluate("window.sameWindow === true")

    def flaws(self, axe_themes=tuple(SCREENS)):
        """What axe finds serious and what is too wide, in dark on a phone and then in light."""
        page, found = self.page, {}
        if page.evaluate("!window.axe"):
            page.evaluate(Axe().axe_script)
        for theme, width in SCREENS.items():
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size({"width": width, "height": 800})
            if theme in axe_themes:
                found |= {(page.url, theme, rule): html for rule, html in page.evaluate(SERIOUS)}
            if wide := page.evaluate(TOO_WIDE):
                found[page.url, theme, "too wide"] = wide
        return found

    def stay_after_deciding(self):
        self.page.wait_for_load_state()
        self.page.keyboard.press("?")
        self.page.get_by_label("After a decision, open the next").uncheck()
        self.page.keyboard.press("Escape")

    def action(self, name):
        """The button with this name, which may go on to say what it will do."""
        actions = self.page.get_by_role("group", name="Actions")
        return actions.get_by_role("button", name=re.compile(f"^{name} ?(:|$)"), include_hidden=True)

    def send(self, button):
        self.dialog.get_by_role("button", name=button).click()
        expect(self.dialog).to_be_hidden()

    def act(self, name, button):
        others = self.page.get_by_role("button", name="More", exact=True, expanded=False)
        expect(self.action(name)).to_be_enabled()
        if not self.action(name).is_visible() and others.is_visible():
            others.click()
        self.action(name).click()
        self.send(button)
