"""The real `loose-ends demo`, for tests.

with Demo(tmp_path).start() as demo:
    sign_in(demo.url, demo.email, demo.password)
    number = demo.sample(Fault.LOST_ANSWER)  # or demo.place(...), for a fresh one
    visit(demo.escalation(f"order-{number}")["url"])
    assert len(demo.ledger(number).of("charge")) == 1
"""

import re
from functools import cache

from harness.loopback import send
from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.orders import SAMPLES, Fault
from tests.support.installation import Installation, wait_until


class Demo(Installation):
    """Once started it has `email` (the manager), `reviewer`, `viewer`, `password` and `agent_token`."""

    def __init__(self, folder, *, history=False, **options):
        super().__init__(folder, command="demo", arguments=[] if history else ["--no-history"], **options)
        self._ledger = Ledger(self.data_dir)
        self.token = cache(lambda email: self.add("reviewer", email)["token"])

    def start(self):
        earlier = len(self.output)
        super().start()
        printed = dict(re.findall(r"^ *(\w[\w ]*)[^:\n]*: +(\S+)$", self.output[earlier:], re.MULTILINE))
        self.email, self.password = printed["Email"], printed["Password"]
        self.reviewer, self.viewer = printed["Reviewer"], printed["Viewer"]
        self.agent_token = printed["Agent token"]
        return self

    def sample(self, fault):
        """The number of the first order with this fault."""
        return min(account.number for account in self._ledger.newest(10_000) if account.fault == fault)

    def place(self, fault):
        """Place a fresh order with this fault, and return its number at once."""
        return self._ledger.place(
            SAMPLES[Fault.LOST_ANSWER if fault in Fault.of_an_outage() else fault], fault
        )

    def ledger(self, number):
        """The order's Account: `entries`, `of("charge")` and `total("refund")`."""
        return self._ledger.account(number)

    def effects(self, number):
        """Such as ["reservation", "charge", "email"], in the order they happened."""
        return [entry.kind for entry in self.ledger(number).entries]

    def api(self, method, path, body=None, *, person=None):
        """Call the API as the manager, or as `person`, and return the response."""
        headers = {"Authorization": f"Bearer {self.token(person or self.email)}"}
        return send(method, f"{self.url}/api/v1{path}", json=body, headers=headers)

    def escalations(self):
        return self.api("GET", "/escalations?sample=no").json()["items"]

    def wait_for_history(self):
        wait_until(
            lambda: self.api("GET", "/escalations?sample=yes&limit=1").json()["items"],
            "the sample history",
            300,
        )

    def wait_for_agent(self):
        """Until it has completed or handed over every order placed so far."""
        wait_until(lambda: not self._ledger.open_jobs(), "the agent to finish its jobs")

    def escalation(self, key):
        """Wait for the one with this key: order-NUMBER, or refund-NUMBER for damaged goods."""
        # The agent follows a handoff with more evidence, which would make a quick decision stale.
        self.wait_for_agent()
        return wait_until(lambda: [each for each in self.escalations() if each["key"] == key], key)[0]
