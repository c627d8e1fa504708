"""Records in any JSON API, as a lookup describes them."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from .fields import shown, text_of, time_of, value_at
from .findings import InvalidLookup
from .json_paging import Paging
from .pages import Record, Scan
from .parsing import a_field, a_text, an_object, templates
from .placeholders import fill, names_in, unusable
from .records import DONE, RecordType, Stage, State, Wanted

SETTINGS = (
    "path",
    "query",
    "records",
    "paging",
    "not_found",
    "id",
    "created",
    "time_zone",
    "status",
    "statuses",
    "link",
)
_STAGES = {stage.name.lower(): stage for stage in Stage if stage != Stage.UNKNOWN}


class JsonRecord(RecordType):
    def __init__(self, definition: Mapping[str, Any], *, changes: bool) -> None:
        self.name = self.label = a_text(definition.get("record", "record"), "record")
        self.path = _path(definition.get("path"))
        self.query = templates(definition.get("query"), "query", of_fields=False)
        self.id_field = a_field(definition.get("id", "id"), "id")
        self.paging = Paging.parse(definition, self.id_field)
        if self.paging.parameter in self.query:
            raise InvalidLookup(
                f"query.{self.paging.parameter}", "Paging sets this parameter. Remove it here."
            )
        if "created" not in definition and not changes:
            raise InvalidLookup(
                "created",
                "Name the field with a record's time of creation, so that an old record is not taken for a "
                "new one. Give null if match can only ever fit this step's record.",
            )
        self.created_field = _optional_field(definition, "created")
        self.is_dated = self.created_field is not None
        self.zone = _zone(definition.get("time_zone"))
        self.status_field = _optional_field(definition, "status")
        self.stages = _stages(definition.get("statuses"))
        if self.stages and not self.status_field:
            self.status_field = "status"
        if self.status_field and not self.stages:
            raise InvalidLookup("statuses", 'Say what each status means, as in {"done": ["paid"]}.')
        self.changing = (self.status_field or "status",)
        for name in (*self.changing, "status", "state"):
            if text_of(self.query.get(name, "all")).lower() not in ("all", "any"):
                raise InvalidLookup(f"query.{name}", "This would hide a pending or undone record.")
        self.has_lookalikes = self.paging.style == "single"
        self.link_template = _link(definition.get("link"))

    def read(self, scan: Scan, wanted: Wanted) -> None:
        path = fill(self.path, wanted.values, _in_path)
        query = {name: text_of(fill(each, wanted.values, _in_query)) for name, each in self.query.items()}
        url = scan.url + path + (f"?{urlencode(query, quote_via=quote)}" if query else "")
        has_values = any(map(names_in, [self.path, *self.query.values()]))
        scan.read((url, self.paging), lambda fetch: self.paging.walk(fetch, url, has_values=has_values))

    def resembles(self, record: Record, field: str, wanted: Any, expected: Mapping[str, Any]) -> bool:
        # The provider gave this record for the step's own address, so a mismatch is no proof of absence.
        return self.has_lookalikes

    def created(self, record: Record) -> datetime | None:
        return time_of(value_at(record, self.created_field), self.zone) if self.created_field else None

    def state(self, record: Record) -> State:
        field = self.status_field or ("state" if value_at(record, "status") is None else "status")
        status = value_at(record, field)
        if status is None and not self.stages:
            return DONE
        stage = self.stages.get(text_of(status).casefold(), Stage.UNKNOWN)
        unlisted = ", which the lookup's statuses do not list" if stage == Stage.UNKNOWN else ""
        return State(stage, f"has the {field} {shown(status)}{unlisted}", (field,))

    def link(self, url: str, record: Record) -> str | None:
        link = self.link_template
        return link and link.replace("{id}", quote(self.reference(record), safe="", errors="replace"))


def _in_path(name: str, text: str) -> str:
    # Servers and proxies decode a path before they route it, so escaping these is not enough.
    if not text.strip(". ") or ".." in text or re.search(r"[/\\%;?#\x00-\x1f]", text):
        raise unusable(name, "has characters that could change the address")
    return quote(text, safe="")


def _in_query(name: str, text: str) -> str:
    if re.search(r"[,|\x00-\x1f]", text):
        raise unusable(name, "has a character at which the provider could split it")
    return text


def _path(value: Any) -> str:
    path = a_text(value, "path")
    names_in(path, "path")
    fixed = re.sub(r"\{[^{}]+\}", "x", path)
    if "?" in fixed:
        raise InvalidLookup("path", "Put what follows the ? in `query`.")
    if "//" in fixed or ".." in fixed or not re.fullmatch(r"[\w/.~:@,=+$!()'-]+", fixed, re.ASCII):
        raise InvalidLookup(
            "path", "Give the part that follows the connection's address, such as /v1/orders."
        )
    return f"/{path.removeprefix('/')}"


def _optional_field(definition: Mapping[str, Any], key: str) -> str | None:
    return None if definition.get(key) is None else a_field(definition[key], key)


def _zone(value: Any) -> ZoneInfo | None:
    name = None if value is None else a_text(value, "time_zone")
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise InvalidLookup("time_zone", "Give a zone's name, such as UTC or Europe/Paris.") from None


def _stages(value: Any) -> dict[str, Stage]:
    stages: dict[str, Stage] = {}
    for name, statuses in an_object({} if value is None else value, "statuses", _STAGES).items():
        for status in statuses if isinstance(statuses, list) else [statuses]:
            if not isinstance(status, str | int):
                raise InvalidLookup(f"statuses.{name}", "List the statuses as text.")
            if stages.setdefault(text_of(status).casefold(), _STAGES[name]) != _STAGES[name]:
                raise InvalidLookup(f"statuses.{name}", f"{shown(status)} already has another meaning.")
    return stages


def _link(value: Any) -> str | None:
    if value is None:
        return None
    link = a_text(value, "link")
    if not re.fullmatch(r"https?://[^/?#{}\s\\]+/[^{}\s]*\{id\}[^{}\s]*", link):
        raise InvalidLookup(
            "link", "Give a page's address with {id} in it, such as https://example.com/o/{id}."
        )
    return link
