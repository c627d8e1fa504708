"""A mail server, a chat room and a pager, and the check that the first two are told of every case once.

A message leaves out a case that has closed, so the cases that are counted have a queue of their own, where
they stay open. The other queues' mail is checked only for repeats.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from email import message_from_bytes, policy
from itertools import pairwise
from typing import Any, NamedTuple

from aiosmtpd.controller import Controller

from drill import pager
from drill.api import Json
from drill.report import Check
from drill.site import WATCHED, WATCHER, Site
from harness import loopback
from harness.waiting import PATIENCE, wait_until

CHAT = "the chat room"
_ARRIVALS = re.compile(rf"\[{WATCHED}\] (?:New: |(\d+) cases arrived)")
# A fault that begins this long after a message was taken can still keep the worker from recording that.
_RECORDED_WITHIN = 5
_PENDING = "FROM escalations_message WHERE state = 'pending'"
# The waits between messages and between tries are up to five minutes. A longer one is a fault, and stays.
_DUE_NOW = "SET due_at = now() WHERE NOT leased AND due_at BETWEEN now() AND now() + interval '5 minutes'"
_SKIP_WAITS = f"UPDATE escalations_message {_DUE_NOW} AND state = 'pending'"
# A lease lasts a minute. These listeners answer at once, so after 20 seconds its worker must have died.
_END_DEAD_LEASES = (
    "SET due_at = now() WHERE leased AND due_at BETWEEN now() AND now() + interval '40 seconds'"
)


class Received(NamedTuple):
    at: float
    recipient: str
    # The watched cases whose arrival it announces, or else its Message-ID.
    about: list[str]


class Notifications:
    def __init__(self, site: Site) -> None:
        self._site, self._listeners = site, ExitStack()
        self._received: list[Received] = []
        self._interruptions: list[tuple[float, float]] = []
        self._pager = pager.Pager()
        self.handoffs: list[Json] = []

    def listen(self, stack: ExitStack) -> None:
        stack.enter_context(self._listeners)
        self._listen()

    def add_addresses(self) -> None:
        chat, alerts = (f"{scheme}://127.0.0.1:{self._site.chat_port}" for scheme in ("json", "alertmanager"))
        for queue, addresses in [(WATCHED, [chat, alerts]), ("triage", [alerts])]:
            self._site.administrator.do("PATCH", f"/queues/{queue}", {"notify": addresses})

    def hand_over(self) -> None:
        key = f"{WATCHED}-{len(self.handoffs)}"
        self.handoffs.append(
            self._site.callers[WATCHED].do("POST", "/escalations", {"key": key, "title": key})
        )

    @contextmanager
    def down(self) -> Iterator[None]:
        """Refuse connections, at least until both a mail and a chat message have failed."""

        def both_failed() -> bool:
            self._site.execute(f"{_SKIP_WAITS} AND tries = 0")
            time.sleep(0.3)
            return (
                self._site.count(f"SELECT count(DISTINCT address_id IS NULL) {_PENDING} AND last_error <> ''")
                == 2
            )

        self._listeners.close()
        self.hand_over()
        wait_until(both_failed, "messages to fail")
        yield
        self._listen()

    def allow_repeats(self, since: float) -> None:
        """Note a fault, ending now, that can strike between sending a message and recording that."""
        self._interruptions.append((since - _RECORDED_WITHIN, time.monotonic()))

    def unsent(self) -> int:
        self._site.execute(_SKIP_WAITS)
        self._site.execute(f"UPDATE escalations_message {_END_DEAD_LEASES}")
        return self._site.count(f"SELECT (SELECT count(*) FROM escalations_notice) + count(*) {_PENDING}")

    def close_cases(self) -> None:
        for each in self.handoffs:
            self._site.callers[WATCHED].do("POST", f"/escalations/{each['id']}/withdraw", {})

    def unresolved(self) -> int:
        self._site.execute(f"UPDATE escalations_incident {_DUE_NOW} AND failures > 0")
        self._site.execute(f"UPDATE escalations_incident {_END_DEAD_LEASES}")
        return self._site.count(
            "SELECT count(*) FROM escalations_incident WHERE may_exist AND sent_state <> 'resolved'"
        )

    def checks(self, forgotten: tuple[float, float]) -> list[Check]:
        cases = [each["key"] for each in self.handoffs]
        return [judge(self._received, cases, self._interruptions), pager.judge(self._pager.alerts, forgotten)]

    def _listen(self) -> None:
        mail = Controller(self, hostname="127.0.0.1", port=self._site.mail_port, ready_timeout=PATIENCE)
        mail.start()
        self._listeners.callback(mail.stop)
        self._listeners.enter_context(loopback.serving(self._take_post, self._site.chat_port))

    async def handle_DATA(self, server: object, session: object, envelope: Any) -> str:
        mail = message_from_bytes(envelope.content, policy=policy.default)
        about = arrivals_in(mail["Subject"], mail.get_content()) or [mail["Message-ID"]]
        self._received.append(Received(time.monotonic(), envelope.rcpt_tos[0], about))
        return "250 OK"

    def _take_post(self, request: loopback.Request) -> loopback.Answer:
        if request.path.startswith("/api/v2/"):
            return self._pager.answer(request)
        post = json.loads(request.body)
        self._received.append(Received(time.monotonic(), CHAT, arrivals_in(post["title"], post["message"])))
        return 200, {}, b""


def arrivals_in(subject: str, body: str) -> list[str]:
    """Return the watched cases that a message announces. It lists the first few, and counts the rest."""
    if not (heading := _ARRIVALS.match(subject)):
        return []
    numbers = [int(each) for each in re.findall(rf"{WATCHED}-(\d+)", body)]
    numbers += range(max(numbers) + 1, max(numbers) + 1 + int(heading[1] or 1) - len(numbers))
    return [f"{WATCHED}-{number}" for number in numbers]


def judge(
    received: Sequence[Received], cases: Sequence[str], interruptions: Sequence[tuple[float, float]]
) -> Check:
    told = defaultdict(list)
    for message in received:
        for subject in message.about:
            told[message.recipient, subject].append(message.at)
    breaches = [
        f"{case}: {recipient} was never told."
        for recipient in (WATCHER, CHAT)
        for case in cases
        if (recipient, case) not in told
    ]
    repeats = [(*about, earlier) for about, times in told.items() for earlier, _ in pairwise(times)]
    breaches += [
        f"{subject}: {recipient} was told again, although nothing interrupted the sending."
        for recipient, subject, earlier in repeats
        if not any(began <= earlier <= ended for began, ended in interruptions)
    ]
    posts = sum(message.recipient == CHAT for message in received)
    basis = (
        f"{len(cases):,} cases, {len(received) - posts:,} mails, {posts:,} chat messages, "
        f"{len(repeats):,} repeats"
    )
    return Check("No notification is lost or needlessly repeated", basis, breaches)
