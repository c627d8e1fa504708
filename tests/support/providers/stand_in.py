"""What the stand-in providers share: faults, a clock, and being called in process or over HTTP."""

import json
from datetime import UTC, datetime
from email.utils import format_datetime
from urllib.parse import parse_qsl, urlsplit

from harness.loopback import serving
from loose_ends_client.lookups import Answer


class StandIn:
    """Pass `get` to a Reader, or use `with stand_in.serve() as url`.

    requests: the path and query of each GET so far.
    faults: what the next GETs get instead of their answers. Each is a status, an Answer, an exception, or
        None for no fault. Over HTTP, an exception closes the connection.
    before_get: called before each GET is answered, to change the records between pages.
    drops_answers: over HTTP, a write takes effect and its connection is then closed.
    """

    authorization = None

    def __init__(self, now=lambda: datetime.now(UTC)):
        self.now, self.requests, self.faults = now, [], []
        self.before_get, self.drops_answers = lambda: None, False

    def answer(self, method, path, query, body):
        """Return the status, the body as data, and any headers."""
        raise NotImplementedError

    def get(self, url):
        parts = urlsplit(url)
        self.requests.append(f"{parts.path}?{parts.query}")
        self.before_get()
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, Exception):
            raise fault
        if isinstance(fault, int):
            return Answer(fault, {"Retry-After": "30"} if fault == 429 else {}, b'{"error": {}}')
        return fault or self._respond("GET", url, None)

    def serve(self):
        def answer(request):
            if self.authorization and request.headers.get("Authorization") != self.authorization:
                return 401, {}, b'{"code": "unauthorized"}'
            if request.command == "GET":
                try:
                    given = self.get(request.path)
                except OSError:
                    return None
            else:
                given = self._respond(request.command, request.path, json.loads(request.body or "null"))
                if self.drops_answers:
                    return None
            return given.status, given.headers, given.body

        return serving(answer)

    def _respond(self, method, url, body):
        parts = urlsplit(url)
        status, data, *more = self.answer(method, parts.path, dict(parse_qsl(parts.query)), body)
        headers = {"Content-Type": "application/json", "Date": format_datetime(self.now(), usegmt=True)}
        return Answer(status, headers | (more[0] if more else {}), json.dumps(data).encode())
