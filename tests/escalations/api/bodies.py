"""For each route that takes a body: a clean request, and the places in it that hold text or any JSON."""

import json
from dataclasses import dataclass
from uuid import uuid4

from tests.support.feeds import Feed
from tests.support.installation import wait_until
from tests.support.permits import ask
from tests.support.world import ago, attempt, check, handoff, step

TEXT, PAYLOAD = "<text>", "<payload>"


@dataclass
class Posting:
    caller: object
    path: str
    body: dict
    status: int = 200
    method: str = "POST"

    def raw(self, text='"words"', payload='["thing"]', body=None):
        """The request as JSON, with these pieces of JSON in its places."""
        written = json.dumps(self.body if body is None else body)
        return written.replace(f'"{TEXT}"', text).replace(f'"{PAYLOAD}"', payload)

    def send(self, data=None, status=None):
        data = self.raw() if data is None else data
        return self.caller.call(self.method, self.path, data, status or self.status)


def _evidence():
    tried = attempt(error=TEXT, response=PAYLOAD, input=PAYLOAD)
    looked = check("inconclusive", detail=TEXT)
    return {
        "steps": [step("other", tried, looked, name=TEXT, system=TEXT, compensation=TEXT, input=PAYLOAD)],
        "expectations": [
            {"id": "paid", "description": TEXT, "system": TEXT, "expected": PAYLOAD, "observed": PAYLOAD}
        ],
    }


def full_handoff():
    paused = {"id": "email", "name": TEXT, "destination": TEXT, "consequence": TEXT, "input": PAYLOAD}
    transaction = _evidence() | {
        "workflow": TEXT,
        "intent": TEXT,
        "authority": {"granted_by": TEXT, "scope": TEXT},
        "preconditions": [{"description": TEXT, "met": True}],
    }
    return handoff(
        title=TEXT, summary=TEXT, state_snapshot=PAYLOAD, paused_actions=[paused], transaction=transaction
    )


def posting(name, agent, manager, sweep=lambda: None):
    """Makes the records that the route needs. In `FOR_ADMINISTRATORS`, `manager` must be one."""
    if name == "handoff":
        return Posting(agent, "/escalations", full_handoff(), 201)
    if name == "routing":
        rule = {"name": TEXT, "queue": "triage", "match": {"agent": "no such agent"}}
        return Posting(manager, "/routing", {"rules": [rule]}, method="PUT")
    if name in ("connection", "trial"):
        # No case has this reference, so no request is sent.
        lookup = {"step": "charge", "record": "charge", "match": {"id": "{references.missing}"}}
        case = agent.hand_over(handoff(step("charge", attempt(), system="unused")))
        body = {"kind": "stripe", "url": "http://127.0.0.1", "secret": "unused", "lookups": [lookup]}
        saving = Posting(manager, "/connections/unused", body | {"queues": [case["queue"]]}, method="PUT")
        saving.send()
        return (
            Posting(manager, "/connections/unused/trials", {"step": "charge"}) if name == "trial" else saving
        )
    if name == "release":
        held = {"transaction": {"id": str(uuid4())}, "step": {"id": "charge"}, "touches": [str(uuid4())]}
        permit = agent.post("/permits", held | {"runner": "runner"}, 201)
        agent.post(f"/permits/{permit['id']}/result", {"outcome": "timeout"})
        [listed] = manager.get(f"/held-names?name={held['touches'][0]}")["items"]
        return Posting(manager, f"/held-names/{listed['id']}/release", {"reason": TEXT})
    if name == "recording":
        return Posting(agent, f"/transactions/{uuid4()}", {"intent": TEXT}, 201, "PUT")
    if name == "permit":
        body = {"transaction": {"id": str(uuid4())}, "step": {"id": "charge", "name": TEXT}, "runner": "one"}
        return Posting(agent, "/permits", body, 201)
    if name == "permit result":
        permit = ask(agent, transaction=str(uuid4()))
        return Posting(agent, f"/permits/{permit['id']}/result", {"outcome": "rejected", "error": TEXT})
    if name in ("transaction claim", "transaction ending"):
        named = {"transaction_id": str(uuid4()), "holder": TEXT, "workflow": TEXT, "step_ids": ["charge"]}
        if name == "transaction claim":
            return Posting(agent, "/transaction-claims", named | {"seconds": 60}, 201)
        return Posting(agent, "/transaction-claims/ending", named | {"ending": "completed"})
    if name in ("recurring", "recurring notes"):
        for _ in range(3):
            agent.hand_over(handoff())
        sweep()
        failure = wait_until(lambda: manager.get("/recurring")["items"], "a recurring failure")[0]["id"]
        if name == "recurring":
            return Posting(manager, f"/recurring/{failure}", {"status": "fixing"}, method="PATCH")
        return Posting(manager, f"/recurring/{failure}/notes", {"text": TEXT})
    charge = step("charge", attempt("rejected"), input={"to": "a", "lines": []}, editable=["to", "lines"])
    escalation = agent.hand_over(handoff(charge, transaction={"expectations": [{"id": "e", "expected": 1}]}))
    here, seen = f"/escalations/{escalation['id']}", {"revision": escalation["revision"], "reason": TEXT}
    if name == "rota":
        path = f"/queues/{escalation['queue']}/rotas/primary"
        with Feed().listening() as feed:
            manager.call("PUT", path, {"url": feed.url})
        return Posting(manager, path, {"step": 1}, method="PUT")
    if name == "transfer":
        owner = manager.get(f"/queues/{escalation['queue']}")["owner"]
        return Posting(manager, f"{here}/transfer", {"assignee": owner, "reason": TEXT})
    if name in ("stopped", "sign-off", "erase"):
        closed = manager.do(escalation, "close", outcome="attested", revision=1, reason="Seen.")
        own = {"stopped": {"stopped": "rightly"}, "sign-off": {"revision": closed["revision"]}, "erase": {}}
        return Posting(manager, f"{here}/{name}", {"reason": TEXT, **own[name]})
    if name in ("cancel", "cannot-start", "start", "result"):
        remediation = manager.decide(escalation, "retry")
        path = f"/remediations/{remediation['id']}/{name}"
        if name == "cancel":
            return Posting(manager, path, {"reason": TEXT})
        if name == "cannot-start":
            return Posting(agent, path, {"reason": "no_record"})
        if name == "start":
            return Posting(agent, path, {"runner": TEXT})
        agent.start(remediation)
        return Posting(agent, path, {"outcome": "unknown", "detail": TEXT, **_evidence()})
    by_hand = {
        "steps": [step("charge", check("absent", method="manual", detail=TEXT))],
        "expectations": [{"id": "e", "observed": PAYLOAD}],
    }
    if name == "withdraw-check":
        manager.add_evidence(escalation, step("charge", check("present", method="manual", detail="Seen.")))
        return Posting(manager, f"{here}/{name}", {"step": "charge", "check": 1, "reason": TEXT})
    edits = {"charge": {"to": TEXT, "lines": PAYLOAD}}
    return {
        "evidence": Posting(agent, f"{here}/evidence", _evidence()),
        "manual check": Posting(manager, f"{here}/evidence", by_hand),
        "decision": Posting(manager, f"{here}/remediations", {"kind": "abort", **seen}, 201),
        "edits": Posting(manager, f"{here}/remediations", {"kind": "retry", "edits": edits, **seen}, 201),
        "close": Posting(manager, f"{here}/close", {"outcome": "attested", **seen}),
        "notes": Posting(manager, f"{here}/notes", {"text": TEXT}),
        "renew": Posting(manager, f"{here}/renew", {"expires_at": ago(-3600), "reason": TEXT}),
        "hold": Posting(manager, f"{here}/hold", {"until": ago(-3600), "reason": TEXT}),
        "withdraw": Posting(agent, f"{here}/withdraw", {"reason": TEXT}),
        "patterns": Posting(
            manager, f"{here}/patterns", {"pattern": "split_truth", "applies": True, "reason": TEXT}
        ),
        "batch": Posting(
            manager, "/batches", {"kind": "verify", "items": [{"id": escalation["id"], "revision": 1}]}, 201
        ),
        "queue": Posting(
            manager,
            f"/queues/{escalation['queue']}",
            {"second_approval": {"kinds": ["compensate"]}},
            method="PATCH",
        ),
    }[name]


WITH_PAYLOADS = ["handoff", "evidence", "manual check", "result", "edits"]
WITH_TEXT = [*WITH_PAYLOADS, "decision", "close", "notes", "renew", "withdraw", "cancel", "transfer", "hold"]
WITH_TEXT += ["withdraw-check"]
FOR_ADMINISTRATORS = ["routing", "connection", "trial"]
WITH_BODIES = [
    *(*WITH_TEXT, "start", "queue", "rota", *FOR_ADMINISTRATORS, "recording", "batch"),
    *("recurring", "recurring notes", "patterns", "stopped", "sign-off", "erase", "release"),
    *("permit", "permit result"),
    *("transaction claim", "transaction ending", "cannot-start"),
]


def everything_shown(caller):
    """The text of every answer that shows the newest escalation."""
    listed = caller.request("GET", "/escalations?limit=1").content.decode()
    here = f"/escalations/{json.loads(listed)['items'][0]['id']}"
    return [listed, *(caller.request("GET", path).content.decode() for path in (here, f"{here}/events"))]
