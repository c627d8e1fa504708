"""Creates a team and the sample escalations that `fill` copies, using only the commands and the API."""

import json
import random
import secrets
import time
from dataclasses import dataclass
from typing import Any

from bench.site import Caller, Site
from harness.processes import ROOT

EXAMPLE = (ROOT / "examples/handoffs/charge-timed-out.json").read_text()
ORDER, CUSTOMER = "1042", "20931"
# The samples' order numbers count up from here, and each copy gets the next one.
FIRST_ORDER = 70_000_000
QUEUES = ("payments", "refunds", "renewals", "payouts")
MANAGER = "manager@example.com"
_SEVERITIES = ("high", "normal", "low")
_COLLEAGUES = ("ravi@example.com", "mina@example.com")
# How each ten samples end, and what has been done to the open one in each of a queue's five tens.
_CLOSINGS = (*["confirm"] * 4, *["retry"] * 3, "attested", "unknown")
_STILL_OPEN = ("found", "found", "untouched", "claimed", "claimed")
# The failed step's system and error. Each queue has one large outage, and two smaller causes.
_OUTAGE = ("payments", "ReadTimeout: no answer in 30 s")
_CAUSES = (*[_OUTAGE] * 3, ("wallet", "ConnectionResetError: reset by peer"), ("bank", "Gateway timeout"))
# An empty one stands for a transaction with no amount.
_CURRENCIES = (*["EUR"] * 5, *["USD"] * 3, "GBP", "")
_A_MONTH = 30 * 86400


@dataclass(frozen=True)
class Team:
    manager: dict[str, str]
    agents: list[dict[str, str]]


def add_team(site: Site) -> Team:
    manager = site.add("reviewer", MANAGER)
    agents = []
    # With the usual deadlines the open copies would fall due all at once, in the middle of a measurement.
    settings = {
        "deadlines": {each: {"claim_seconds": _A_MONTH, "close_seconds": _A_MONTH} for each in _SEVERITIES},
        "claim_lapses_seconds": _A_MONTH,
    }
    for queue in QUEUES:
        site.add("queue", queue, "--owner", MANAGER)
        Caller(site.url, manager["token"])("PATCH", f"/queues/{queue}", settings)
        agents.append(site.add("agent", f"{queue}-agent", "--queue", queue))
    return Team(manager, agents)


def handoff(order: object) -> dict[str, Any]:
    body: dict[str, Any] = json.loads(EXAMPLE.replace(ORDER, str(order)).replace(CUSTOMER, str(order)))
    return body


def add_samples(site: Site, team: Team) -> None:
    grants = [f"--grant={queue}:reviewer" for queue in QUEUES]
    people = [team.manager, *(site.add("reviewer", email, *grants) for email in _COLLEAGUES)]
    order, chance = FIRST_ORDER, random.Random(1)
    for queue, credentials in zip(QUEUES, team.agents, strict=True):
        agent = Caller(site.url, credentials["token"])
        for cause, still_open in zip(_CAUSES, _STILL_OPEN, strict=True):
            for ending in (still_open, *_CLOSINGS):
                person = Caller(site.url, chance.choice(people)["token"])
                body = _varied(order, queue, cause, chance.choice(_CURRENCIES))
                path = f"/escalations/{agent('POST', '/escalations', body)['id']}"
                if ending != "untouched":
                    person("POST", f"{path}/claim")
                    person("POST", f"{path}/notes", {"text": f"Asked the provider about order {order}."})
                    _end(person, agent, path, ending, order)
                if (person("GET", path)["state"] == "closed") != (ending in _CLOSINGS):
                    raise RuntimeError(f"The sample for `{ending}` ended otherwise.")
                order += 1


def _varied(order: int, workflow: str, cause: tuple[str, str], currency: str) -> dict[str, Any]:
    body = handoff(order)
    body["severity"] = _SEVERITIES[order % len(_SEVERITIES)]
    transaction = body["transaction"]
    _, charge = transaction["steps"]
    transaction["workflow"], transaction["amount"]["currency"] = workflow, currency
    charge["system"], charge["attempts"][0]["error"] = cause
    if not currency:
        del transaction["amount"]
    return body


def _end(person: Caller, agent: Caller, path: str, ending: str, order: int) -> None:
    def carry_out(kind: str, **result: Any) -> None:
        decision = {"kind": kind, "revision": person("GET", path)["revision"]}
        remediation = f"/remediations/{person('POST', f'{path}/remediations', decision)['id']}"
        agent("POST", f"{remediation}/start", {"runner": secrets.token_hex()})
        for step in result.get("steps", ()):
            for record in (*step.get("checks", ()), *step.get("attempts", ())):
                record["at"] = time.time()
        agent("POST", f"{remediation}/result", {"outcome": "succeeded", **result})

    if ending in ("attested", "unknown"):
        reason = "The provider's support answered."
        revision = person("GET", path)["revision"]
        person("POST", f"{path}/close", {"outcome": ending, "revision": revision, "reason": reason})
    elif ending != "claimed":
        found = (
            {"result": "absent"} if ending == "retry" else {"result": "present", "reference": f"ch_{order}"}
        )
        carry_out("verify", steps=[{"id": "charge", "checks": [{"method": "client_reference", **found}]}])
        if ending == "found":
            person("POST", f"{path}/release")
            return
        ran = ("charge", "email") if ending == "retry" else ("email",)
        carry_out(
            ending,
            steps=[{"id": step, "attempts": [{"outcome": "succeeded"}]} for step in ran],
            expectations=[{"id": "paid", "observed": 1}, {"id": "reserved", "observed": 2}],
        )
