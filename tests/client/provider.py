"""A provider on loopback whose ledger is the judge. Tests script its answers to writes."""

import json
from contextlib import contextmanager

import requests

from tests.client.servers import serving

BAD_COUPON = {
    "code": "woocommerce_rest_invalid_coupon",
    "message": 'Coupon "nope" does not exist!',
    "data": {"status": 400},
}
CANNOT_VIEW = {"code": "rest_cannot_view", "message": "No", "data": {"status": 401}}
STRIPE_ERROR = {"error": {"type": "api_error", "message": "No"}}


class Provider:
    """A POST adds a record and a GET lists them. `/answer/STATUS` only answers, with `body`."""

    def __init__(self):
        self.records, self.posts, self.script = [], 0, []
        self.body, self.read_status = STRIPE_ERROR, 200

    def will_answer(self, status, body=STRIPE_ERROR, *, writes=False):
        self.script.append((status, body, writes))

    def post(self, call=None):
        return requests.post(self.url, timeout=30)

    def find(self, call=None):
        response = requests.get(self.url, timeout=30)
        response.raise_for_status()
        return response.json()

    def answer(self, request):
        status, body = self._answer(request)
        headers = {"Content-Type": "application/json", "Location": "/answer/404"}
        return status, headers, json.dumps(body).encode()

    def _answer(self, request):
        if request.path.startswith("/answer/"):
            return int(request.path.split("/")[2]), self.body
        if request.command == "GET":
            if request.path.startswith("/v1/charges/"):
                return 403, STRIPE_ERROR
            if request.path.startswith("/v1/charges"):
                return 200, {"object": "list", "data": self.records, "has_more": False}
            return self.read_status, self.records if self.read_status == 200 else CANNOT_VIEW
        self.posts += 1
        status, body, writes = self.script.pop(0) if self.script else (200, None, True)
        record = {"id": f"ch_{len(self.records) + 1}", "status": "succeeded" if status == 200 else "pending"}
        self.records += [record] * writes
        return status, body or record


@contextmanager
def providing():
    provider = Provider()
    with serving(provider.answer) as provider.url:
        yield provider
