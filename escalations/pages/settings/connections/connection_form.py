"""The form for a connection's address, secret, queues and limits."""

from typing import Any

from django import forms
from django.http import QueryDict

from escalations.models import Connection
from escalations.pages.settings.fields import add_refusal, checkboxes
from loose_ends.core.refusals import Invalid
from loose_ends_client.lookups import KINDS
from reviewers.models import Queue

_LIMITS = ("per_second", "max_pages", "watch_days")
_EXACT = {"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false"}
# For each kind, the label and the help of the fields whose meaning depends on it.
_WORDS = {
    "stripe": {
        "url": ("Address", "Leave this as it is, unless you use an imitation of Stripe."),
        "secret": ("Restricted key", "Let it read charges, payment intents and refunds, and nothing else."),
    },
    "woocommerce": {
        "url": ("Address of the shop", "Such as https://shop.example.com"),
        "user": ("Consumer key", "Of a REST API key that may only read. A user name works too."),
        "secret": ("Consumer secret", "With a user name, give that user's application password."),
    },
    "wordpress": {
        "url": ("Address of the site", "Such as https://www.example.com"),
        "user": ("User name", "An administrator's, or an editor's if you look up only posts."),
        "secret": ("Application password", "Make one at the foot of that user's profile in WordPress."),
    },
    "http": {
        "url": ("Address", "What comes before each path, such as https://api.example.com"),
        "secret": ("Token", "A bearer token, or a whole header such as X-Api-Key: abc123. It may be empty."),
    },
}


def text_input(**attributes: str) -> forms.TextInput:
    """Return an input for text that a browser must not correct."""
    return forms.TextInput(_EXACT | attributes)


def stored_settings(connection: Connection) -> dict[str, Any]:
    """Return the body that would save the connection as it is."""
    kept = {name: getattr(connection, name) for name in ("kind", "url", "lookups", *_LIMITS)}
    return kept | {"queues": [queue.slug for queue in connection.queues.all()]}


class ConnectionForm(forms.Form):
    """A password input is never filled in, so no response holds the secret, not even after a mistake."""

    name = forms.CharField(
        widget=text_input(list="systems"),
        help_text="The system that agents name on their steps. It must be the same, or nothing is looked up.",
    )
    url = forms.CharField(widget=text_input(inputmode="url"))
    user = forms.CharField(required=False, widget=text_input())
    secret = forms.CharField(required=False, widget=forms.PasswordInput({"autocomplete": "new-password"}))
    queues = checkboxes(
        {}, "Queues", help_text="Their cases are looked up, and their people see what is found."
    )
    per_second = forms.FloatField(
        label="Requests a second, at most",
        min_value=0.1,
        max_value=100,
        widget=forms.NumberInput({"step": "any"}),
        help_text="They share the provider's limit with your own.",
    )
    max_pages = forms.IntegerField(
        label="Pages to read at a time, at most",
        min_value=1,
        max_value=500,
        help_text="If a list is longer, nothing counts as not found.",
    )
    watch_days = forms.IntegerField(
        label="Days to watch after closing",
        min_value=0,
        max_value=30,
        help_text="A record that turns up late opens a new case.",
    )

    def __init__(self, connection: Connection, data: QueryDict | None = None) -> None:
        slugs = list(Queue.objects.order_by("slug").values_list("slug", flat=True))
        initial = {name: getattr(connection, name) for name in _LIMITS}
        initial["url"] = KINDS[connection.kind].default_url
        initial |= stored_settings(connection) if connection.pk else {}
        super().__init__(data, initial=initial | {"per_second": f"{connection.per_second:g}"})
        self.connection = connection
        self.fields["queues"].choices = [(slug, slug) for slug in slugs]  # type: ignore[attr-defined]
        if connection.pk:
            del self.fields["name"]
        for name in ("url", "user", "secret"):
            if name in _WORDS[connection.kind]:
                self.fields[name].label, self.fields[name].help_text = _WORDS[connection.kind][name]
            else:
                del self.fields[name]
        for name in self.fields.keys() & {"user", "secret"}:
            if connection.sealed_secret:
                self.fields[name].widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
            else:
                self.fields[name].required = connection.kind != "http"

    def clean_queues(self) -> list[str]:
        if not self.cleaned_data["queues"]:
            raise forms.ValidationError("Tick at least one queue.")
        return list(self.cleaned_data["queues"])

    def clean(self) -> None:
        pair = {name: self.cleaned_data.get(name) for name in ("user", "secret")}
        if "user" in self.fields and any(pair.values()):
            for name in (name for name, value in pair.items() if value == ""):
                self.add_error(name, "Give this too: the two are stored together.")

    def settings(self) -> dict[str, Any]:
        typed = {name: self.cleaned_data[name] for name in ("url", "secret", "queues", *_LIMITS)}
        if user := self.cleaned_data.get("user"):
            typed["secret"] = f"{user}:{typed['secret']}"
        return typed | {"kind": self.connection.kind, "lookups": self.connection.lookups}

    def refuse(self, refusal: Invalid) -> None:
        add_refusal(self, refusal)

    @property
    def main_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in _LIMITS]

    @property
    def limits(self) -> list[forms.BoundField]:
        return [self[name] for name in _LIMITS]

    @property
    def has_bad_limit(self) -> bool:
        return any(field.errors for field in self.limits)

    @property
    def lost_secret(self) -> bool:
        """Whether a secret was typed into a form that is now shown again without it."""
        return bool(self.data.get("secret"))
