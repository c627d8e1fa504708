"""One transaction with a marker in every field that takes free text, and a search of every table for them."""

from django.db import connection

from escalations.actions.remediation.deliveries import deliver
from escalations.models import Delivery, Escalation, TouchedName
from escalations.notifications.sending import notify
from loose_ends.core.encryption import unseal
from loose_ends.core.sealed_columns import sealed_columns
from tests.escalations.storms.storm import send, steer
from tests.support.world import ago, attempt, check, step
from transactions.models import Check, Step

# Letters alone: a cause's text drops any word with a digit, and search splits on the rest.
MARKER = "zqmarker"


def mark(name):
    return MARKER + name.replace("_", "")


def marked(*names):
    return {name: mark(name) for name in names}


def deep(name):
    return {mark(name): [mark(name)]}


def handoff_with_markers(key, origin):
    """The charge is in doubt, a refund waits for approval, and two systems disagree."""
    charge = step(
        "charge",
        attempt(id="try-1", input=deep("tried"), response=deep("response"), **marked("error")),
        attempt("timeout", 590, **marked("error")),
        check("inconclusive", 500, id="look-1", **marked("reference", "detail")),
        system="psp",
        input={mark("field"): mark("input")},
        editable=[mark("field")],
        idempotency={"key": f"{key}-charge", "expires_at": ago(-600)},
        **marked("name", "compensation"),
    )
    paused = {"id": "refund", "input": deep("paused"), **marked("name", "destination", "consequence")}
    expectations = [
        {
            "id": "paid",
            "step": "charge",
            "expected": deep("paid"),
            "observed": deep("paid"),
            **marked("description"),
        },
        {"id": "booked", "expected": deep("booked"), "observed": deep("other"), **marked("description")},
    ]
    return {
        "key": key,
        "failed_step": "charge",
        "state_snapshot": deep("memory"),
        "resume": deep("resume"),
        "callback_url": f"{origin}/{mark('callback')}",
        "paused_actions": [paused],
        mark("unknown_field"): 1,
        **marked("title", "summary"),
        "transaction": {
            "id": key,
            "workflow": "checkout",
            "amount": {"value": "49.00", "currency": "EUR"},
            "authority": {"expires_at": ago(-9000), **marked("granted_by", "scope")},
            "references": {mark("reference_name"): mark("reference")},
            "preconditions": [{"met": False, **marked("description")}],
            "steps": [charge],
            "expectations": expectations,
            **marked("intent"),
        },
    }


class Planted:
    """A closed transaction of two escalations. `sent` has each of the agent's requests, to send again."""

    def __init__(self, world, agent, key="order-1"):
        self.agent, self.sent = agent, []
        self.handoff = handoff_with_markers(key, agent.record.callback_url.rpartition("/")[0])
        reviewer, manager = world.reviewer, world.manager
        silent = {"due_at": ago(-9000), "paused_actions": self.handoff["paused_actions"], **marked("title")}
        self.send("PUT", f"/transactions/{key}", self.handoff["transaction"] | silent, 201)
        self.first = first = self.send("POST", "/escalations", self.handoff, 201)
        self.send("POST", "/escalations", self.handoff | {"title": mark("refused")}, 409)
        evidence = f"/escalations/{first['id']}/evidence"
        self.send(
            "POST",
            evidence,
            {"steps": [step("charge", check("absent", id="look-1", **marked("detail")))]},
            409,
        )
        disputed = [{"id": "refund", "input": deep("disputed")}]
        again = {"key": f"{key}/2", "transaction": {"id": key}, "paused_actions": disputed, **marked("title")}
        self.second = self.send("POST", "/escalations", again, 201)

        reviewer.do(first, "notes", text=f"@{world.colleague.email} {mark('note')}")
        reviewer.do(first, "hold", until=ago(-600), reason=mark("hold"))
        reviewer.do(first, "transfer", assignee=world.colleague.email, reason=mark("transfer"))
        manager.do(first, "release")
        manager.do(first, "renew", expires_at=ago(-9999), reason=mark("renew"))
        manager.do(first, "patterns", pattern="premature_commitment", applies=True, reason=mark("label"))
        for kind, state in (("confirm", "done"), ("abort", "running")):
            batch = send(reviewer, kind, [reviewer.read(first)], reason=mark("batch"))
            assert batch["state"] == state
        steer(reviewer, batch, "stop")
        manual = check("absent", method="manual", **marked("detail"))
        reviewer.add_evidence(first, step("charge", manual))
        called_off = reviewer.decide(first, "abort", reason=mark("abort"))
        reviewer.post(f"/remediations/{called_off['id']}/cancel", {"reason": mark("cancel")})

        edits = {"charge": {mark("field"): mark("edit")}, "refund": False}
        self.retry = reviewer.decide(first, "retry", reason=mark("decision"), edits=edits)
        deliver(Delivery.objects.get(remediation=self.retry["id"]).pk)
        agent.start(self.retry)
        world.wait(5, sweeping=False)
        found = [check("present", n, reference=mark(f"payment{'s' * n}")) for n in (1, 0)]
        result = {
            "outcome": "succeeded",
            "steps": [step("charge", attempt("succeeded", 2, response=deep("response")), *found)],
            "expectations": [
                {"id": "paid", "observed": deep("paid")},
                {"id": "booked", "observed": deep("off")},
            ],
            **marked("detail"),
        }
        self.send("POST", f"/remediations/{self.retry['id']}/result", result, 200)
        for each in (self.first, self.second):
            if (now := reviewer.read(each))["state"] != "closed":
                reviewer.do(each, "close", outcome="attested", revision=now["revision"], reason=mark("close"))
        reviewer.do(first, "stopped", stopped="rightly", reason=mark("stopped"))
        revision = manager.read(self.second)["revision"]
        manager.do(self.second, "sign-off", revision=revision, reason=mark("sign_off"))
        names = marked("name", "release_reason")
        TouchedName.objects.create(
            transaction=Escalation.objects.get(pk=first["id"]).transaction, queue=world.queue, **names
        )
        Check.objects.create(
            step=Step.objects.get(transaction__external_id=key, external_id="charge"),
            arrival=1,
            at=ago(500),
            method="record_read",
            result="inconclusive",
            authoritative=True,
            connection="psp",
            link=mark("link"),
            found=deep("found"),
        )
        notify()

    def send(self, *request):
        self.sent.append(request)
        return self.agent.call(*request)


def sealed_columns_holding(text=MARKER):
    return {str(each) for each in sealed_columns() if any(text in unseal(value) for _, value in each.rows())}


def columns_holding(text=MARKER):
    """Asks the database which tables it has, so one that is added later is searched too."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_)'"
        )
        found = set()
        for schema, table in cursor.fetchall():
            cursor.execute(
                f'SELECT DISTINCT c.key FROM "{schema}"."{table}" AS r, json_each_text(to_json(r)) AS c '
                "WHERE c.value ILIKE %s",
                [f"%{text}%"],
            )
            found |= {f"{table}.{column}" for (column,) in cursor.fetchall()}
    return found
