"""What agents' libraries really emit, on every route that takes it."""

import json

import pytest
from django.urls import resolve

from escalations.api.decorators import api
from escalations.models import Event
from loose_ends_client import exact_json
from tests.escalations.api.bodies import (
    FOR_ADMINISTRATORS,
    PAYLOAD,
    TEXT,
    WITH_BODIES,
    WITH_PAYLOADS,
    WITH_TEXT,
    everything_shown,
    posting,
)
from tests.support.world import attempt, handoff, step

ENUMERATED = {"outcome", "method", "result", "kind", "kinds"}
LIMIT = 2 * 2**20


@pytest.fixture(autouse=True)
def _allowing_loopback(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]


@pytest.fixture
def route(world, request):
    return posting_in(world, request.param)


def posting_in(world, name):
    manager = world.person(f"{name}-admin", admin=True) if name in FOR_ADMINISTRATORS else world.manager
    return posting(name, world.agent, manager, sweep=lambda: world.wait(0))


def on(names):
    return pytest.mark.parametrize("route", names, indirect=True)


def test_every_route_with_a_body_is_covered(world):
    paths = api.get_openapi_schema(path_prefix="/")["paths"].values()
    documented = {op["operationId"] for path in paths for op in path.values() if "requestBody" in op}
    postings = [posting_in(world, name) for name in WITH_BODIES]
    assert len({(each.method, resolve(f"/api/v1{each.path}").route) for each in postings}) == len(documented)


@on(WITH_BODIES)
def test_a_body_that_cannot_be_read_is_refused_with_the_cause_and_stores_nothing(route):
    events, clean = Event.objects.count(), route.raw()
    first_field = clean[1:].partition(":")[0]
    for data, status, code, words in [
        ("reason=because", 400, "invalid_json", "line 1, column 1"),
        (clean[:-1], 400, "invalid_json", "not valid JSON"),
        (clean + clean, 400, "invalid_json", "Extra data"),
        (b'{"reason": "\xff"}', 400, "invalid_text", "0xFF"),
        (clean.encode("utf-16"), 400, "invalid_text", "UTF-8"),
        (f"{{{first_field}: 1, {clean[1:]}", 400, "duplicate_field", first_field),
        ('{"x": {"a\\ud83d": 1, "a\\ud83d": 2}}', 400, "duplicate_field", "twice"),
        ('{"x": ' + "[" * 64 + "]" * 64 + "}", 400, "too_deep", "64"),
        ("[" * 1_000_000, 400, "too_deep", "64"),
        (f"[{clean}]", 422, "invalid", "JSON object"),
        ("null", 422, "invalid", "JSON object"),
        (json.dumps(clean), 422, "invalid", "JSON object"),
        (clean.ljust(LIMIT + 1), 413, "too_large", "2 MiB"),
    ]:
        refusal = route.send(data, status)
        assert (refusal["code"], words in refusal["detail"]) == (code, True), refusal
    assert Event.objects.count() == events
    route.send(clean.ljust(LIMIT))


def test_a_route_that_takes_no_body_still_has_the_limit(world):
    escalation = world.agent.hand_over(handoff())
    world.reviewer.post(f"/escalations/{escalation['id']}/claim", " " * (LIMIT + 1), status=413)


def untidy(value, name=""):
    if isinstance(value, dict):
        return {key: untidy(item, key) for key, item in reversed(value.items())}
    if isinstance(value, list):
        return [untidy(item, name) for item in value]
    return value.upper() if name in ENUMERATED else value


def without_ids(answer):
    if isinstance(answer, list):
        return list(map(without_ids, answer))
    if not isinstance(answer, dict):
        return answer
    own = ["id", "url", "key", "escalation_id", "transaction_id", "cause", "idempotency_key"]
    own += ["title"] if answer.get("title", "").startswith("[erased]") else []  # It has the key.
    return {name: without_ids(value) for name, value in answer.items() if name not in own}


@pytest.mark.parametrize("name", WITH_BODIES)
def test_letter_case_order_spacing_nulls_and_a_byte_order_mark_change_nothing(world, name):
    clean, other = (posting_in(world, name) for _ in range(2))
    nulls = dict.fromkeys(["reason", "severity", "edits", "steps", "expectations", "owner", "resume"])
    body = untidy(other.body) | {field: None for field in nulls if field not in other.body}
    data = "\ufeff \r\n" + other.raw(body=body).replace(", ", " ,\r\n\t") + "\n"
    first, second = without_ids(clean.send()), without_ids(other.send(data.encode()))
    assert first | {"warnings": []} == second | {"warnings": []}


@on(WITH_TEXT)
def test_nul_and_a_cut_emoji_become_visible_text(world, route):
    awkward = '"out\\u0000put \\ud83d and \\ud83d\\ude00"'
    route.send(route.raw(text=awkward, payload=f"[{{{awkward}: {awkward}}}]"))
    shown = "".join(everything_shown(world.viewer)[1:])
    places = json.dumps(route.body).count(TEXT) + 2 * json.dumps(route.body).count(PAYLOAD)
    assert shown.count(json.dumps("out\\u0000put \\ud83d and \U0001f600")) >= places


@on(WITH_PAYLOADS)
def test_numbers_stay_exact_and_those_that_cannot_be_held_become_text(world, route):
    huge = "9" * 5000
    exact = "9007199254740993, -123456789012345678901234567890, 0.1000000000000000055511151231257827, 1.10"
    route.send(route.raw(payload=f"[{exact}, NaN, Infinity, -Infinity, 1e5000, {huge}]"))
    assert (
        f'[{exact}, "NaN", "Infinity", "-Infinity", "1e5000", "{huge}"]' in everything_shown(world.viewer)[1]
    )


@pytest.mark.parametrize("number", ["NaN", "1e5000", "9007199254740993"])
@on(["handoff", "notes"])
def test_a_number_in_place_of_text_is_shown_as_it_was_written(world, route, number):
    route.send(route.raw(text=number))
    assert f'"{number}"' in "".join(everything_shown(world.viewer))


def depth_of_payloads(value):
    """The deepest level at which a payload is placed, or 0."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + d for item in items if (d := depth_of_payloads(item)) or item == PAYLOAD), default=0)


@on(WITH_PAYLOADS)
def test_nesting_of_exactly_64_is_stored_and_the_client_can_read_it_back(world, route):
    room = 64 - depth_of_payloads(route.body)
    route.send(route.raw(payload="[" * (room + 1) + "]" * (room + 1)), status=400)
    route.send(route.raw(payload="[" * room + "]" * room))
    listed, read, events = everything_shown(world.viewer)
    assert "[" * room + "]" * room in read
    for answer in (listed, read, events):
        assert exact_json.loads(answer, max_depth=exact_json.MAX_ANSWER_DEPTH)


def test_the_deepest_refused_handoff_is_kept_on_the_timeline(world):
    deep = json.loads("[" * 63 + "]" * 63)
    escalation = world.agent.hand_over(body := handoff())
    world.agent.hand_over(body | {"state_snapshot": deep}, status=409)
    assert world.viewer.events(escalation)[-1]["data"]["state_snapshot"] == deep


def test_resume_comes_back_from_start_untouched(world):
    resume = '[9007199254740993, 1.10, "\\u0000\\ud83d", {"token": "t-1"}, ' + "[" * 62 + "]" * 63
    escalation = world.agent.hand_over(f'{{"key": "k", "title": "t", "resume": {resume}}}')
    path = f"/remediations/{world.reviewer.decide(escalation, 'verify')['id']}/start"
    assert f'"resume": {resume},' in world.agent.request("POST", path, {"runner": 1}).content.decode()


@on(["handoff", "evidence", "manual check", "result"])
def test_unknown_fields_are_named_in_warnings(world, route):
    holder = route.body.get("transaction", route.body)
    holder["steps"][0]["checks"][0]["colour"] = "red"
    route.send(route.raw(body=route.body | {"trace\x00\ud83d": {}}))
    prefix = "" if holder is route.body else "transaction."
    assert json.loads(everything_shown(world.viewer)[1])["warnings"] == [
        f"{prefix}steps[0].checks[0].colour is not a known field, and was ignored.",
        "trace\\u0000\\ud83d is not a known field, and was ignored.",
    ]


@on(["decision", "close", "notes", "renew", "withdraw", "cancel", "start", "queue"])
def test_unknown_fields_are_named_in_the_answer_where_they_are_not_stored(route):
    answer = route.send(route.raw(body=route.body | {"colour": "red"}))
    assert "colour is not a known field, and was ignored." in answer["warnings"]


@on(WITH_TEXT[:4] + WITH_TEXT[5:])
def test_secrets_are_replaced_and_ordinary_data_is_not(world, route):
    text = json.dumps("Order 1042: \x00Bearer abcDEF123456ghiJKL7890 at https://bob:hunter2@example.com/x")
    payload = json.dumps([{"password": "hunter2", "body": '{"api_key": "hunter2"}', "max_tokens": 512}])
    route.send(route.raw(text=text, payload=payload))
    shown = "".join(everything_shown(world.viewer))
    assert "hunter2" not in shown
    assert "abcDEF" not in shown
    assert "Bearer [redacted] at https://bob:[redacted]@example.com/x" in shown
    assert ('"max_tokens": 512' in shown) == (PAYLOAD in json.dumps(route.body))


@on(["edits"])
def test_an_edit_that_holds_a_secret_is_refused_rather_than_changed(route):
    refusal = route.send(route.raw(payload='[{"password": "hunter2"}]'), status=422)
    assert refusal["errors"][0]["path"] == "edits.charge.lines"


@pytest.mark.parametrize("number", ["NaN", "1e5000"])
def test_an_edit_with_a_number_that_cannot_be_held_is_refused_for_a_numeric_field(world, number):
    refund = {"id": "refund", "input": {"amount": 5}, "editable": ["amount"]}
    escalation = world.agent.hand_over(handoff(reason="approval_required", paused_actions=[refund]))
    body = f'{{"kind": "approve", "revision": 1, "edits": {{"refund": {{"amount": {number}}}}}}}'
    refusal = world.reviewer.post(f"/escalations/{escalation['id']}/remediations", body, status=422)
    assert "must stay a number" in refusal["detail"]


def test_a_number_for_an_id_is_the_same_as_its_text_and_is_never_rounded(world):
    def body(id):
        references = {"order": id}
        transaction = {"id": id, "references": references, "expectations": [{"id": id, "step": id}]}
        charge = step(id, attempt(id=id), idempotency={"key": id})
        return handoff(charge, key=id, failed_step=id, transaction=transaction)

    escalation = world.agent.hand_over(body(9007199254740993))
    assert escalation == world.agent.hand_over(body("9007199254740993"), status=200)
    assert escalation["key"] == escalation["transaction"]["references"]["order"] == "9007199254740993"


def test_ids_with_nul_or_a_cut_emoji_work_from_handoff_to_result(world):
    odd = "a\x00\ud83d"
    charge = step(odd, attempt("rejected", id=odd), input={odd: 1}, editable=[odd], idempotency={"key": odd})
    body = handoff(charge, key=odd, failed_step=odd, transaction={"id": odd, "references": {odd: odd}})
    escalation = world.agent.hand_over(body)
    world.agent.hand_over(body, status=200)
    remediation = world.reviewer.decide(escalation, "retry", edits={odd: {odd: 2}})
    [run] = world.agent.start(remediation, runner=odd)["run"]
    assert (run["step"], run["edits"]) == ("a\\u0000\\ud83d", {"a\\u0000\\ud83d": 2})
    result = world.agent.report(remediation, "succeeded", step(odd, attempt("succeeded", 0)))
    assert result["outcome"] == "reported"


def leaves(value, path=()):
    yield path
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for name, item in items:
        yield from leaves(item, (*path, name))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


@on(["evidence", "edits", "close", "renew", "queue"])
def test_no_value_in_any_place_breaks_the_server(route):
    for path in leaves(route.body):
        for value in ("\x00\ud83d", {"\x00\ud83d": ["\ud83d"]}, 10**399):
            data = route.raw(body=replaced(route.body, path, value))
            assert route.caller.request(route.method, route.path, data).status_code < 500, data


def test_a_handoff_of_nothing_but_secrets_is_kept_without_them_and_the_agent_is_told(world):
    attempts = [attempt(id=f"a{number}", error="pwd=hunter2 " * 2000) for number in range(20)]
    answer = world.agent.hand_over(handoff(step("charge", *attempts), step("ship", name="Ship: order=5")))
    charge, ship = answer["transaction"]["steps"]
    errors = {each["id"]: each["error"] for each in charge["attempts"]}
    assert (errors["a0"], errors["a19"]) == ("pwd=[redacted] " * 2000, "[redacted]")
    assert (len(errors), ship["name"]) == (20, "Ship: order=5")
    assert ["redacted whole" in each for each in answer["warnings"]] == [True]


def test_texts_with_a_nul_count_towards_the_limit_on_redaction(world):
    answer = world.agent.hand_over(handoff(step("charge", attempt(response=["a\x00"] * 5001))))
    (stored,) = answer["transaction"]["steps"][0]["attempts"]
    assert stored["response"] == ["a\\u0000"] * 5000 + ["[redacted]"]
