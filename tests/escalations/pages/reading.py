"""Reading a page, and submitting its form, as a browser with no scripts would."""

from urllib.parse import urlencode

from bs4 import BeautifulSoup


class Page:
    def __init__(self, browser, response, status=200):
        assert response.status_code == status, response.content.decode()[-3000:]
        self.browser, self.size = browser, len(response.content)
        self.path = response.wsgi_request.get_full_path()
        self.location = response.get("Location")
        self.html = BeautifulSoup(response.content, "html.parser")

    @classmethod
    def open(cls, person, path, status=200):
        browser = person.browser()
        return cls(browser, browser.get(path), status)

    def text(self, selector="body"):
        return " ".join(self.html.select_one(selector).get_text().split())

    def texts(self, selector):
        return [" ".join(found.get_text().split()) for found in self.html.select(selector)]

    def control(self, label):
        [found] = [each for each in self.html.select("label") if each.get_text().strip().startswith(label)]
        return self.html.find(id=found["for"]) if found.get("for") else found.input

    def typed(self):
        """What the preview's form would send as it stands."""
        values = {}
        for control in self.html.select("form.preview :is(input, textarea, select)"):
            if control.name == "textarea":
                values[control["name"]] = control.get_text().removeprefix("\n").replace("\n", "\r\n")
            elif control.name == "select":
                values[control["name"]] = (control.select_one("[selected]") or control.option)["value"]
            elif control.get("type") not in ("radio", "checkbox") or control.has_attr("checked"):
                values[control["name"]] = control.get("value", "on" if control.get("type") else "")
        return values

    def submit(self, labelled=None, status=302, **named):
        """Returns the page that a refusal shows."""
        values = self.typed() | {
            self.control(label)["name"]: text for label, text in (labelled or {}).items()
        }
        action = self.html.select_one("form.preview")["action"]
        response = self.browser.post(action, urlencode(values | named), "application/x-www-form-urlencoded")
        return Page(self.browser, response, status)


def page_of(person, escalation, part="", status=200):
    return Page.open(person, f"/escalations/{escalation['id']}{part}", status)
