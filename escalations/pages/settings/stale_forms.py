"""Keeping a form from overwriting a change that was made after its page was opened.

Each form posts `seen`, which holds digests of the stored values that the page showed. Comparing those with
the posted and the stored values tells who changed what.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from django import forms
from django.http import HttpRequest, QueryDict
from django.utils.http import urlencode

from loose_ends.core.refusals import Conflict


def describe(actions: Mapping[str, tuple[Iterable[forms.BoundField], object]]) -> str:
    """Return the value of `seen`, given each action's stored fields and whatever else it relies on."""
    seen: dict[str, str] = {}
    for do, (fields, relied_on) in actions.items():
        seen |= {field.html_name: _digest(_as_posted(field, field.value())) for field in fields}
        if relied_on != ():
            seen[f"do:{do}"] = _digest(relied_on)
    return urlencode(seen)


def reconcile(request: HttpRequest, do: str, fields: Iterable[forms.BoundField], relied_on: object) -> None:
    """In `request.POST`, replace each field that the user left alone with its stored value.

    Raise Conflict if somebody else changed a field that the user changed too, or what the user relied on.
    """
    seen, merged, clashes = QueryDict(request.POST.get("seen", "")), request.POST.copy(), []
    for field in fields:
        name, stored = field.html_name, _as_posted(field, field.value())
        typed = _posted(field, request.POST)
        if _digest(typed) == seen.get(name):
            merged.setlist(name, stored)
        elif name in seen and _digest(stored) != seen[name] and typed != stored:
            clashes.append(f"“{field.label}” to {_in_words(field, stored)}")
    request.POST = merged  # type: ignore[assignment]
    if clashes:
        detail = f"Since you opened this page, somebody changed {' and '.join(clashes)}."
        raise Conflict("stale_form", f"{detail} Your entry is still below. Save again to replace theirs.")
    if f"do:{do}" in seen and seen[f"do:{do}"] != _digest(relied_on):
        detail = "Somebody changed this after you opened the page. Check how it stands now, then try again."
        raise Conflict("stale_form", detail)


def is_edited(field: forms.BoundField, data: QueryDict) -> bool:
    """Return whether the posted value differs from the unbound field's stored one."""
    return _posted(field, data) != _as_posted(field, field.value())


def _posted(field: forms.BoundField, data: QueryDict) -> list[str]:
    return _as_posted(field, field.field.widget.value_from_datadict(data, {}, field.html_name))


def _as_posted(field: forms.BoundField, value: Any) -> list[str]:
    """Return a value as the list of texts that a browser would post for it."""
    if isinstance(value, bool):
        return ["on"] if value else []
    values = value if isinstance(value, list) else [value]
    stripped = (str(each).replace("\r\n", "\n").strip() for each in values if each is not None)
    texts = [text for text in stripped if text]
    return sorted(texts) if isinstance(field.field.widget, forms.CheckboxSelectMultiple) else texts


def _in_words(field: forms.BoundField, values: list[str]) -> str:
    if isinstance(field.field, forms.BooleanField):
        return "on" if values else "off"
    labels = {str(value): str(label) for value, label in getattr(field.field, "choices", ())}
    return ", ".join(labels.get(each, each) for each in values).replace("\n", ", ") or "none"


def _digest(value: object) -> str:
    # Not keyed, so that a change of the secret key does not look like somebody's edit.
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
