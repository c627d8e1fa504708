"""Compares the server's records with the shop's ledger and the agents' journals, one promise at a time."""

from collections import Counter

from drill.api import Json
from drill.orders import Mishap
from drill.records import Records
from drill.report import Check
from drill.site import DEAD

_UNDOS = {"reserve": "release", "pay": "refund"}


def audit(records: Records) -> list[Check]:
    return [check(records) for check in (_none_lost, _none_twice, _none_stuck, _none_contradicted, _all_done)]


def _none_lost(records: Records) -> Check:
    journalled = [record for record in records.journals if record["escalation"]]
    acknowledged = {each["id"]: each["key"] for each in records.handoffs}
    acknowledged |= {record["escalation"]["id"]: record["key"] for record in journalled}
    # After a restore, the client sends a lost escalation again unless it knows that it had closed.
    closed = {each["escalation"]["id"] for each in journalled if each["escalation"]["state"] == "closed"}
    forgotten = records.forgotten.escalations
    accounted_for = records.escalations.keys() | (closed & forgotten.keys())
    breaches = [
        f"{key}: its escalation is gone." for id, key in acknowledged.items() if id not in accounted_for
    ]
    for record in journalled:
        if record["guarding"] and (escalation := records.escalations.get(record["escalation"]["id"])):
            stored = _attempts(escalation["transaction"]["steps"])
            if missing := _attempts(list(record["guarding"]["steps"].values())) - stored:
                breaches.append(f"{record['key']}: {len(missing)} of the agent's attempts are not on record.")
    breaches += [
        f"{record['key']}: its {refusal['kind']} was refused as {refusal['problem']['code']}."
        for record in records.journals
        for refusal in record["refusals"]
    ]
    sent_again = {*forgotten.values()} & {each["key"] for each in records.escalations.values()}
    basis = (
        f"{len(acknowledged):,} handoffs, {len(sent_again):,} sent again after the restore, "
        f"{len(closed & forgotten.keys()):,} closed and forgotten"
    )
    return Check("No acknowledged handoff is lost", basis, breaches)


def _none_twice(records: Records) -> Check:
    effects = [
        (key, kind, len(each)) for key, kinds in records.ledger.items() for kind, each in kinds.items()
    ]
    breaches = [f"{key}: {kind} is in the ledger {times} times." for key, kind, times in effects if times > 1]
    breaches += [
        f"{key}: one instruction was given {times} times."
        for (_, key), times in Counter(records.runs).items()
        if times > 1
    ]
    return Check("No effect happens twice", f"{len(effects):,} effects", breaches)


def _none_stuck(records: Records) -> Check:
    breaches = [
        f"{each['key']}: its {each['kind']} is gone."
        for each in records.decisions
        if each["id"] not in records.remediations and each["id"] not in records.forgotten.decisions
    ]
    breaches += [
        f"{key}: the agent ran an instruction that has no start on record."
        for remediation_id, key in records.runs
        if not records.remediations.get(remediation_id, {}).get("started_at")
        and remediation_id not in records.forgotten.starts
    ]
    for each in records.remediations.values():
        is_owed = each["state"] == "expired" and records.escalations[each["escalation_id"]]["agent"] != DEAD
        if is_owed or each["state"] in ("proposed", "pending", "started"):
            breaches.append(f"{each['key']}: its {each['kind']} is {each['state']}.")
    breaches += [
        f"{each['transaction']['id']}: its escalation is {each['state']}."
        for each in records.escalations.values()
        if each["state"] != "closed"
    ]
    breaches += [
        f"{each['key']}: the agent has not finished." for each in records.journals if each["unfinished"]
    ]
    return Check("No decision is stuck", f"{len(records.remediations):,} decisions", breaches)


def _none_contradicted(records: Records) -> Check:
    closings = [(each["transaction"]["id"], each["outcome"]) for each in records.escalations.values()]
    agrees = {"verified": _is_complete, "compensated": _is_undone}
    breaches = [
        f"{key}: closed {outcome}, but the ledger has {records.ledger.get(key, 'nothing')}."
        for key, outcome in closings
        if outcome in agrees and not agrees[outcome](records, key)
    ]
    outcomes = Counter(outcome for _, outcome in closings)
    basis = f"{outcomes['verified']:,} verified, {outcomes['compensated']:,} compensated"
    return Check("No closing contradicts the ledger", basis, breaches)


def _all_done(records: Records) -> Check:
    """Require progress, because a server that did nothing would keep every other promise."""
    wanted = [
        key for key, each in records.orders.items() if each.is_wanted and each.mishap != Mishap.WRONG_AMOUNT
    ]
    breaches = [
        f"{key}: the ledger has {records.ledger.get(key, 'nothing')}."
        for key in wanted
        if not _is_complete(records, key)
    ]
    completable = set(wanted)
    # To a restored server, such a payment was made without approval, so a person has to close its case.
    lost = {*records.forgotten.starts.values()} & completable
    approval_lost = {key for key in lost if records.orders[key].mishap == Mishap.NEEDS_APPROVAL}
    breaches += [
        f"{each['transaction']['id']}: closed {each['outcome']}, although nothing was wrong."
        for each in records.escalations.values()
        if each["transaction"]["id"] in completable
        and each["outcome"] not in ("verified", "superseded", None)
        and not (each["outcome"] == "attested" and each["transaction"]["id"] in approval_lost)
    ]
    return Check("Every order that could be completed is", f"{len(wanted):,} orders", breaches)


def _is_complete(records: Records, key: str) -> bool:
    return records.ledger.get(key) == {kind: [amount] for kind, amount in records.orders[key].effects.items()}


def _is_undone(records: Records, key: str) -> bool:
    effects = records.ledger.get(key, {})
    return "receipt" not in effects and all(
        (do in effects) == (undo in effects) for do, undo in _UNDOS.items()
    )


def _attempts(steps: list[Json]) -> set[str]:
    return {attempt["id"] for step in steps for attempt in step["attempts"]}
