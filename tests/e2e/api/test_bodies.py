"""What a real web server does with bodies: secrets, and sizes past the limit."""

import json
import socket
import subprocess

import httpx
import pytest
from psycopg import sql

from harness import loopback
from tests.e2e.api.callers import Person, add_agent, unique
from tests.escalations.api.bodies import FOR_ADMINISTRATORS, WITH_BODIES, posting
from tests.support.callback_listener import with_json
from tests.support.installation import wait_until
from tests.support.world import attempt, handoff, step

MIB = 2**20
PROVIDER_KEY = "sk_live_" + "51Hq7Zx9Lm3Np6Qr8St0Uv2W"
SECRETS = ["hunter2-xyzzy", PROVIDER_KEY, "mF9B5f41JqM0bGciOiJIUzI1", "4242424242424242"]
TEXT = (
    f"POST https://bob:{SECRETS[0]}@example.com/pay failed.\nAuthorization: Bearer {SECRETS[2]}\n"
    f"Key\x00{PROVIDER_KEY}, card {SECRETS[3]}, order marker-1042"
)
PAYLOAD = [{"Password": SECRETS[0], "body": json.dumps({"nested": {"api_key": SECRETS[0]}}), TEXT: TEXT}]


def dump(site):
    """Every row of every table, the broker's included."""
    with site.connect() as connection:
        tables = connection.execute(
            "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)'"
        ).fetchall()
        queries = (sql.SQL("SELECT t::text FROM {} t").format(sql.Identifier(*table)) for table in tables)
        return "\n".join(row for query in queries for (row,) in connection.execute(query))


def test_neither_the_database_nor_the_logs_hold_a_secret_that_was_posted(installation, manager, listener):
    result = {"outcome": "unknown", "detail": TEXT, "steps": [step("main", attempt(response=PAYLOAD))]}
    listener.open(with_json(result, 500), with_json({"outcome": TEXT, TEXT: 1}))
    pushed = add_agent(installation, "--push", "--callback-url", listener.url)
    for _ in range(2):
        escalation = pushed.hand_over(handoff())
        manager.decide(escalation, "verify")
        wait_until(lambda e=escalation: "result" in str(pushed.events(e)), "the result in the answer")

    agent = add_agent(installation)
    secret = {"text": json.dumps(TEXT), "payload": json.dumps(PAYLOAD)}
    admin = Person(installation, installation.add("reviewer", f"{unique('admin')}@example.com", "--admin"))
    for name in WITH_BODIES:
        route = posting(name, agent, admin if name in FOR_ADMINISTRATORS else manager)
        body = route.body | {TEXT: PAYLOAD}
        route.send(route.raw(**secret, body=body)[:-1], status=400)
        route.send(route.raw(**secret, body=dict.fromkeys(body, PAYLOAD) | {"outcome": 1}), status=422)
        route.send(
            route.raw(**secret, body=body),
            status=422 if name in ("edits", "routing", "connection", "rota") else None,
        )

    escalation = agent.hand_over(first := handoff(step("a", attempt(id=1)), transaction={"id": unique("t")}))
    other = step("a", attempt(id=1, error=TEXT, input=PAYLOAD, status_code=TEXT), input=PAYLOAD)
    changed = {
        "title": TEXT,
        "state_snapshot": PAYLOAD,
        "transaction": first["transaction"] | {"steps": [other]},
    }
    assert agent.hand_over(first | changed, 409)["code"] == "key_reused"
    assert agent.hand_over(first | changed | {"key": unique("k")}, 409)["code"] == "evidence_conflict"
    assert agent.add_evidence(escalation, other, status=409)["code"] == "evidence_conflict"
    manager.decide(escalation, "retry", 409, revision=0, reason=TEXT)
    manager.get(f"/escalations?q={PROVIDER_KEY}")
    manager.get(f"/escalations/{PROVIDER_KEY}", status=404)

    stored = dump(installation)
    assert "marker-1042" in stored
    logs = installation.output + "".join(path.read_text() for path in installation.data_dir.rglob("*.log"))
    for each in [*SECRETS, agent.token, manager.token, manager.printed["password"]]:
        assert each not in stored
        assert each not in logs


def chunks(mebibytes):
    return (b" " * MIB for _ in range(mebibytes))


@pytest.mark.parametrize("chunked", [False, True])
def test_ordinary_clients_receive_the_413(installation, agent, chunked):
    url, headers = f"{installation.url}/api/v1/escalations", {"Authorization": f"Bearer {agent.token}"}
    whole = b"".join(chunks(20))
    with loopback.session() as session:
        first = session.post(url, chunks(20) if chunked else whole, headers=headers).text
    second = httpx.post(url, content=chunks(20) if chunked else whole, headers=headers, trust_env=False).text
    curl = ["curl", "-sS", "--noproxy", "*", "--oauth2-bearer", agent.token, "-X", "POST", url]
    sending = ["-T", "-"] if chunked else ["--data-binary", "@-"]
    third = subprocess.run([*curl, *sending], input=whole, capture_output=True, check=False).stdout
    assert [json.loads(answer)["code"] for answer in (first, second, third)] == ["too_large"] * 3


@pytest.mark.parametrize(
    ("token", "size", "status", "connection"),
    [("", 2 * MIB + 1, 413, "close"), ("wrong", MIB, 401, "close"), ("", MIB, 400, None)],
)
def test_a_refusal_that_leaves_the_body_unread_does_not_break_the_next_request(
    installation, agent, token, size, status, connection
):
    url = f"{installation.url}/api/v1/escalations"
    with loopback.session() as session:
        refused = session.post(url, b"x" * size, headers={"Authorization": f"Bearer {token or agent.token}"})
        assert (refused.status_code, refused.headers.get("Connection")) == (status, connection)
        following = session.post(url, json=handoff(), headers={"Authorization": f"Bearer {agent.token}"})
        assert following.status_code == 201


@pytest.mark.parametrize(
    ("framing", "sent"),
    [
        (f"Content-Length: {1024 * MIB}", b""),
        ("Transfer-Encoding: chunked", b"%x\r\n" % (1024 * MIB) + b" " * (34 * MIB + 1)),
    ],
    ids=["declared", "chunked"],
)
def test_a_gibibyte_is_refused_before_it_has_been_sent(installation, agent, framing, sent):
    head = f"POST /api/v1/escalations HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {agent.token}\r\n"
    with socket.create_connection(("127.0.0.1", installation.port), timeout=60) as connection:
        connection.sendall(f"{head}{framing}\r\n\r\n".encode() + sent)
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    "content_type",
    [
        "application/x-www-form-urlencoded",
        "multipart/form-data",
        "text/plain; charset=hex",
        "a/b; charset=utf-16",
    ],
)
def test_the_content_type_changes_nothing(installation, agent, content_type):
    headers = {"Authorization": f"bearer  {agent.token}", "Content-Type": content_type}
    body = json.dumps(handoff(title="Caf\u00e9"), ensure_ascii=False)
    answer = httpx.post(
        f"{installation.url}/api/v1/escalations", content=body, headers=headers, trust_env=False
    )
    assert answer.json()["title"] == "Caf\u00e9"
