"""iCalendar feeds, and a loopback server that publishes one."""

from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler

from tests.support.http_server import LoopbackServer
from tests.support.world import NOON

SECRET = "k3y-of-the-feed"


def calendar(*parts):
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *parts, "END:VCALENDAR", ""]
    return "\n".join(lines).replace("\n", "\r\n").encode()


def event(*lines):
    return "\n".join(["BEGIN:VEVENT", *lines, "END:VEVENT"])


def shift(title, start=-1, end=24, *lines, since=NOON):
    """An event between two hours, counted from `since`."""
    first, last = (f"{since + timedelta(hours=hours):%Y%m%dT%H%M%SZ}" for hours in (start, end))
    return event(f"SUMMARY:{title}", f"DTSTART:{first}", f"DTEND:{last}", *lines)


class Feed(LoopbackServer):
    def __init__(self, *events):
        super().__init__(_Handler)
        self.body, self.status, self.redirects = calendar(*events), 200, {}
        self.requests = 0
        self.url = f"http://127.0.0.1:{self.server_port}/private/{SECRET}/feed"

    def publish(self, *events):
        self.body = calendar(*events)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server
        feed.requests += 1
        location = feed.redirects.get(self.path)
        self.send_response(302 if location else feed.status)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Length", str(len(feed.body)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(feed.body)

    def log_message(self, *arguments):
        pass
