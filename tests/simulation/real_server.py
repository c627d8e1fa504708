"""The real server, in this process, on PostgreSQL. A history is one database transaction, rolled back."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import time_machine
from django.db import transaction
from django.test import Client, override_settings

from escalations.actions.retention.after_restore import put_in_doubt
from escalations.actions.settings.tokens import issue_token
from escalations.actions.sweep import sweep
from tests.simulation.order import ID


class RealServer:
    name = "server"

    def __init__(self, world):
        self._agent, self._http = world.agent.record, Client()
        administrator = world.person("administrator", admin=True)
        self.tokens = {
            "checkout": world.agent.token,
            "neighbour": world.add_agent("neighbour").token,
            "administrator": administrator.token,
            "manager": world.manager.token,
            "reviewer": world.reviewer.token,
        }
        self._rotated = issue_token(self._agent, actor=administrator.record)

    @contextmanager
    def empty(self, history):
        self._history = history
        with (
            time_machine.travel(history.time(), tick=False) as self._traveller,
            # A forgotten job that comes back later than this cannot be told from new work.
            override_settings(CHECK_AFTER_RESTORE=10**8),
            transaction.atomic(),
        ):
            yield
            transaction.set_rollback(True)

    def request(self, token, method, path, data):
        self.keep_time()
        headers = {"Authorization": f"Bearer {token}"}
        answer = self._http.generic(method, path, data or b"", "application/json", headers=headers)
        return SimpleNamespace(
            status_code=answer.status_code, content=answer.content, headers=dict(answer.headers)
        )

    def escalations(self):
        listed = self.request(self.tokens["reviewer"], "GET", "/api/v1/escalations", None)
        return [each for each in json.loads(listed.content)["items"][::-1] if each["transaction"]["id"] == ID]

    def steps(self):
        found = self.request(self.tokens["checkout"], "GET", f"/api/v1/transactions/{ID}", None)
        return json.loads(found.content).get("steps", [])

    def new_token(self):
        return self._rotated

    def sweep(self):
        self.keep_time()
        sweep()
        return True

    def back_up(self):
        self._backup = transaction.savepoint(), self._history.time()

    def restore(self):
        savepoint, taken_at = self._backup
        transaction.savepoint_rollback(savepoint)
        self.keep_time()
        put_in_doubt(taken_at, self._history.time())

    def keep_time(self):
        self._traveller.move_to(self._history.time())
