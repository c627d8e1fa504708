"""Rebuild handoffs and evidence from the journal, after the server lost them in a restore."""

from collections.abc import Iterable
from contextlib import nullcontext
from datetime import datetime

from .backend import Backend
from .clock_correction import objects, read_time, transaction_in
from .evidence import outgoing
from .guard.handoff import handoff, pick_fields
from .record import Guarding, Json, Record
from .rules import CLOCK_TOLERANCE

_HANDOFF = ("title", "summary", "reason", "severity", "failed_step", "remediations", "state_snapshot")
_TRANSACTION = ("id", "workflow", "intent", "authority", "amount", "references", "preconditions")
_STEP = (
    *("id", "name", "system", "input", "editable", "compensation", "undoes", "irreversible", "commit_point"),
    *("settle_seconds", "idempotency"),
)
_ATTEMPT = ("id", "at", "outcome", "idempotency_key", "input", "status_code", "error", "response")
_CHECK = ("id", "at", "method", "result", "duplicate", "authoritative", "lag_seconds", "reference", "detail")
_EXPECTATION = ("id", "description", "system", "step", "expected", "observed", "observed_at")
_PAUSED = ("id", "name", "destination", "input", "consequence", "irreversible", "editable", "needs_approval")
_SENT_AGAIN = "Loose Ends lost this escalation, as a restore does, so the agent has sent it again."
_MAY_HAVE_RUN = "A decision that Loose Ends has lost may have run this."


def keep_for_resending(record: Record, message: Json) -> None:
    """Keep an accepted message for resending, unless the journal already has its content elsewhere."""
    kind, body = message["kind"], message["body"]
    if record.guarding or message.get("is_again") or (record.adapter and kind != "handoff"):
        return
    if kind == "result":
        kind, body = "evidence", _result_as_evidence(message)
    if (
        kind in ("handoff", "evidence")
        and (told := {"kind": kind, "body": body, "to": message["to"]}) not in record.told
    ):
        record.told.append(told)


def rebuilt_messages(backend: Backend, record: Record) -> list[tuple[str, Json]]:
    """Return (kind, body) for each message needed to recreate an escalation that the server lost."""
    last_copy = record.lost or {}
    first = next((each["body"] for each in record.told if each["kind"] == "handoff"), None)
    later = [each["body"] for each in record.told if each["kind"] == "evidence"]
    is_guarded = bool(record.guarding or record.adapter)
    if is_guarded:
        if record.guarding:
            body = _handoff_from_guard(record.guarding, last_copy)
        else:
            body = _handoff_from_calls(backend, record, first)
        sentences = [body.get("summary"), _SENT_AGAIN, _describe_decision(last_copy)]
        body["summary"] = " ".join(filter(None, sentences))
        first = outgoing(body, backend.secret_fields)
    else:
        # The handoff and results are missing if version 0.1.0 or another machine sent them.
        first = first or _handoff_from_copy(record.key, last_copy)
        decision = last_copy.get("remediation")
        reported = {each["to"] for each in [*record.told, *record.outbox]}
        if decision and decision["id"] not in reported and decision["state"] not in ("cancelled", "expired"):
            later.append(_all_in_doubt(last_copy, backend.clock.now()))
    if findings := _server_only_evidence(last_copy, [first, *later], is_complete=is_guarded):
        later.append({"steps": findings})
    return [("handoff", first), *(("evidence", body) for body in later)]


def later_evidence(record: Record) -> list[Json]:
    """Return the evidence that followed the outbox's first handoff, if that handoff is a repeat."""
    handoff, *waiting = record.outbox
    if not handoff.get("is_again"):
        return [each["body"] for each in record.told if each["kind"] == "evidence"]
    return [
        _result_as_evidence(each) if each["kind"] == "result" else each["body"]
        for each in waiting
        if each["kind"] in ("evidence", "result") and not each.get("stamp")
    ]


def lost_evidence(record: Record) -> list[Json]:
    """Return the sent evidence with attempts that the server's copy lacks, as after a restore."""
    steps = (record.escalation or {}).get("transaction", {}).get("steps", ())
    if not any("attempts" in step for step in steps):
        # The fake lists no attempts, and is never restored.
        return []
    held = {step["id"]: step["attempts"] for step in steps}

    def is_held(step_id: str, attempt: Json) -> bool:
        # An attempt that the server inferred from a result is dated when the result arrived.
        at, outcome = read_time(attempt.get("at")), str(attempt.get("outcome")).lower()
        return at is None or any(
            each["outcome"] == outcome and (read_time(each["at"]) or at) >= at - CLOCK_TOLERANCE
            for each in held.get(step_id, ())
        )

    return [
        told["body"]
        for told in record.told
        if told["kind"] == "evidence"
        and not all(
            is_held(str(step.get("id")), attempt)
            for step in objects(told["body"], "steps")
            for attempt in objects(step, "attempts")
        )
    ]


def evidence_of(backend: Backend, record: Record, result: Json) -> Json:
    """Convert a result to evidence, for a server that has lost the decision and the undos it added."""
    if guarding := record.guarding:
        return {"steps": list(guarding.steps.values()), "expectations": list(guarding.expectations.values())}
    return {"steps": steps_of_calls(backend, record)} if record.adapter else _result_as_evidence(result)


def steps_of_calls(backend: Backend, record: Record, *, following: bool = False) -> list[Json]:
    """Return the steps of an adapter's escalation, read from the records of its tool calls.

    With `following`, first correct their times by the server's clock, and raise Busy if a call is locked.
    """
    steps: list[Json] = []
    for handle in record.kept["calls"]:
        key = f"loose-ends/{record.adapter}/call/{handle}"
        with backend.locked(key, wait=0) if following else nullcontext(backend.read(key)) as call:
            guarding = Guarding(**call.kept["guarding"])
            if following:
                guarding.follow(backend.clock)
                call.kept["guarding"] = vars(guarding)
                backend.save(call)
        steps += guarding.steps.values()
    return steps


def with_steps(body: Json, steps: list[Json]) -> Json:
    """Return the handoff with its steps replaced by these, matched by id. New steps go at the end."""
    merged = {step["id"]: step for step in [*body["transaction"]["steps"], *steps]}
    return {**body, "transaction": {**body["transaction"], "steps": list(merged.values())}}


def _handoff_from_guard(guarding: Guarding, last_copy: Json) -> Json:
    if "reason" not in guarding.handoff:
        # The server opened this escalation when the agent was overdue, so the guard never built a handoff.
        tried = [step_id for step_id, step in guarding.steps.items() if step["attempts"]]
        guarding.handoff.update(
            title=guarding.handoff["title"] or last_copy.get("title") or guarding.facts["id"],
            summary=last_copy.get("summary"),
            reason=last_copy.get("reason", "unknown_outcome"),
            failed_step=last_copy.get("failed_step") or [next(iter(guarding.steps)), *tried][-1],
        )
    return handoff(guarding)


def _handoff_from_calls(backend: Backend, record: Record, first: Json | None) -> Json:
    resume = {"adapter": record.adapter, "run": record.kept["run"]}
    first = first or _handoff_from_copy(record.key, record.lost or {}) | {"resume": resume}
    steps = steps_of_calls(backend, record)
    # A paused action has to show the same input as its step, which a reviewer may have edited.
    inputs = {step["id"]: step["input"] for step in steps}
    paused = [action | {"input": inputs[action["id"]]} for action in first["paused_actions"]]
    return with_steps(first, steps) | {"paused_actions": paused}


def _handoff_from_copy(key: str, last_copy: Json) -> Json:
    transaction = last_copy.get("transaction", {})
    steps = [
        {
            **pick_fields(step, _STEP),
            "attempts": [pick_fields(attempt, _ATTEMPT) for attempt in objects(step, "attempts")],
            "checks": [
                pick_fields(check, _CHECK) for check in objects(step, "checks") if check["method"] != "manual"
            ],
        }
        for step in transaction.get("steps", ())
    ]
    expectations = [pick_fields(each, _EXPECTATION) for each in transaction.get("expectations", ())]
    return {
        "key": key,
        "title": key,
        **pick_fields(last_copy, _HANDOFF),
        "paused_actions": [pick_fields(action, _PAUSED) for action in last_copy.get("paused_actions", ())],
        "transaction": {
            **pick_fields(transaction, _TRANSACTION),
            "steps": steps,
            "expectations": expectations,
        },
    }


def _describe_decision(last_copy: Json) -> str:
    if not (decision := last_copy.get("remediation")):
        return ""
    edits = f" with edits to {', '.join(decision['edits'])}" if decision.get("edits") else ""
    reason = f" Their reason: {decision['reason']}" if decision.get("reason") else ""
    return f"The last decision was {decision['kind']}{edits}, by {decision.get('decided_by')}.{reason}"


def _all_in_doubt(last_copy: Json, now: datetime) -> Json:
    """Return unknown attempts for every step that the last decision may have run without our record."""
    kind, steps = last_copy["remediation"]["kind"], last_copy["transaction"]["steps"]
    attempts = [{"at": now, "outcome": "unknown", "error": _MAY_HAVE_RUN}]
    applied = [step for step in steps if step["state"] in ("confirmed", "accepted", "differs")]
    if kind == "compensate":
        undos = {step["undoes"]: step["id"] for step in steps}
        run = [
            {"id": undos.get(step["id"], f"{step['id']}:undo"), "undoes": step["id"]}
            for step in applied
            if step["compensation"]
        ]
    else:
        goes_on = kind not in ("verify", "reject", "abort")
        run = [{"id": step["id"]} for step in steps if goes_on and step not in applied and not step["undoes"]]
    return {"steps": [step | {"attempts": attempts} for step in run]}


def _server_only_evidence(last_copy: Json, bodies: Iterable[Json], *, is_complete: bool) -> list[Json]:
    """Return the signs of a write that only the server knew of, as steps to send back to it.

    `is_complete` means that `bodies` hold every attempt. An agent cannot post a person's check, so that is
    sent as a self-report, which leaves the step in doubt.
    """
    posted = [step for body in bodies for step in objects(transaction_in(body), "steps")]
    tried = {str(step.get("id")) for step in posted if step.get("attempts")}
    steps = []
    for step in last_copy.get("transaction", {}).get("steps", ()):
        checks = [
            {
                **pick_fields(check, ("at", "result", "duplicate", "reference")),
                "method": "self_report",
                "detail": f"{check['by']} recorded this before Loose Ends lost it. {check['detail']}",
            }
            for check in objects(step, "checks")
            if check["method"] == "manual" and check["result"] in ("present", "differs", "undone")
        ]
        unknown_here = [] if is_complete or step["id"] in tried else objects(step, "attempts")
        attempts = [pick_fields(attempt, _ATTEMPT) for attempt in unknown_here]
        seen = [each for each in objects(step, "checks") if each["method"] != "manual"]
        if checks and not (seen and seen[-1]["result"] == checks[-1]["result"]):
            attempts.append({"at": checks[-1]["at"], "outcome": "unknown", "error": checks[-1]["detail"]})
        if checks or attempts:
            steps.append({**pick_fields(step, ("id", "undoes")), "attempts": attempts, "checks": checks})
    return steps


def _result_as_evidence(result: Json) -> Json:
    """Convert a handler's result to evidence, adding the attempts that the server would have inferred."""
    body = result["body"]
    steps = {str(step.get("id")): dict(step) for step in objects(body, "steps")}
    reports_attempts = any(step.get("attempts") for step in steps.values())
    for item in result.get("run", ()):
        step = steps.setdefault(item["step"], {"id": item["step"]})
        key = pick_fields(item, ("idempotency_key",))
        attempts = [key | attempt for attempt in objects(step, "attempts")]
        if body["outcome"] == "succeeded":
            inferred = None if attempts else "succeeded"
        elif body["outcome"] == "failed" and reports_attempts:
            inferred = None
        else:
            inferred = None if any(each.get("outcome") == "succeeded" for each in attempts) else "unknown"
        if inferred:
            attempts.append({"id": str(result["to"]), "at": result["ended_at"], "outcome": inferred, **key})
        step.update(pick_fields(item, ("undoes",)), attempts=attempts)
    # Without a timestamp, an observation would be dated when it arrives again.
    dated = {"observed_at": result["ended_at"]} if "ended_at" in result else {}
    observed = [dated | each if "observed" in each else each for each in objects(body, "expectations")]
    return {"steps": list(steps.values()), "expectations": observed}
