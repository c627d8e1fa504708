"""A JSON API that can be paged in each of the styles that a lookup can describe."""

from tests.support.providers.stand_in import StandIn

from .asking import NOW

PAGINGS = {
    "page from 0": {"style": "page", "parameter": "page"},
    "page from 1": {"style": "page", "parameter": "page"},
    "offset": {"style": "offset", "parameter": "skip"},
    "cursor": {"style": "cursor", "parameter": "after", "next": "meta.next"},
    "last id": {"style": "last_id", "parameter": "after", "more": "has_more"},
    "last id, no flag": {"style": "last_id", "parameter": "after"},
    "link": {"style": "link"},
    "link in the body": {"style": "link", "next": "meta.next_url"},
    "link to a page number": {"style": "link"},
    "cursor that is an offset": {"style": "cursor", "parameter": "skip", "next": "meta.next"},
}


def bookings(paging, **settings):
    return {
        "record": "booking",
        "path": "/bookings",
        "records": "data",
        "paging": paging,
        "created": "made",
        "match": {"order": "{references.order}"},
        **settings,
    }


class Bookings(StandIn):
    def __init__(self, style="cursor", *, size=3, newest_first=True):
        super().__init__(lambda: NOW)
        self.style, self.size, self.newest_first, self.records, self.made = style, size, newest_first, [], 0

    def add(self, order, **fields):
        self.made += 1
        self.records.append(record := {"id": self.made, "order": order, "made": NOW.isoformat(), **fields})
        return record

    def answer(self, method, path, query, body):
        sign = -1 if self.newest_first else 1
        records = self.records[::sign]
        if "after" in query:
            records = [each for each in records if sign * each["id"] > sign * int(query["after"])]
        first = 0 if self.style == "page from 0" else 1
        start = int(query.get("skip", 0)) + (int(query.get("page", first)) - first) * self.size
        data, has_more = records[start : start + self.size], start + self.size < len(records)
        after = data[-1]["id"] if has_more else None
        link = after and f"{path}?after={after}"
        if self.style == "link to a page number":
            link = after and f"{path}?page={start // self.size + 2}"
        if self.style in ("link", "link to a page number"):
            return 200, {"data": data}, {"Link": f'<{link}>; rel="next"'} if link else {}
        envelopes = {
            "cursor": {"meta": {"next": after}},
            "cursor that is an offset": {"meta": {"next": after and start + self.size}},
            "last id": {"has_more": has_more},
            "link in the body": {"meta": {"next_url": link}},
        }
        return 200, {"data": data, **envelopes.get(self.style, {})}
