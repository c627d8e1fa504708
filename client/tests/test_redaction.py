import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loose_ends_client.redaction import REDACTED, examining_at_most, has_redaction, redact, redact_text

# Built in pieces so that no scanner takes this file for a leak.
SECRET = "hunter" + "2Zq9x"
TAIL = "a1B2c3D4" * 5
CARD = "4242" * 4
SHAPES = [
    *(
        prefix + TAIL
        for prefix in [
            *("sk_" + "live_", "rk_" + "test_", "wh" + "sec_", "le_" + "agent_", "le_" + "reviewer_"),
            *(
                "sk-" + "proj-",
                "sk-" + "ant-api03-",
                "gh" + "p_",
                "xox" + "b-",
                "AI" + "za",
                "pi_1_" + "secret_",
            ),
        ]
    ),
    "AK" + "IA" + "ABCD2345" * 2,
    "ey" + f"J{TAIL}.ey" + f"J{TAIL}.{TAIL}",
    "-----BEGIN RSA " + f"PRIVATE KEY-----\n{TAIL}\n-----END RSA " + "PRIVATE KEY-----",
    CARD,
    "4242 " * 3 + "4242",
    "5555-5555-" + "5555-4444",
    "3782 822463 " + "10005",
]
NAMES = [
    *("password", "PASSWORD", "db_passwd", "api_key", "apiKey", "X-Api-Key", "API KEY", "client_secret"),
    *("accessToken", "token", "Authorization", "Set-Cookie", "AWS_SECRET_ACCESS_KEY", "credentials", "cvc"),
]
ORDINARY = [
    {"max_tokens": 1024, "token_count": 7, "next_page_token": "CiAKGjBp", "key": "order-1042/charge"},
    {"order": CARD, "orderId": int(CARD), "order_number": CARD, "reference": CARD, "ids": [CARD]},
    {"idempotency_key": CARD, "id": 9007199254740993, "at": 1772442873000, "n": "4242424242424241"},
    {"password": None, "has_password": True, "token": "", "editable": ["password", "email"]},
    {"secretary": "Ann", "author": "Bo", "authorization_code": "A1B2C3", "token_type": "bearer"},
    "42424242-4242-4242-4242-424242424242",
    "the bearer of bad news, on the Basic plan, with basic auth and Bearer authentication.",
    "The API credential has expired",
    "Invalid token: expired. Payment authorization: declined",
    f"order {CARD} at https://shop.test:8443/orders/{CARD}?page_token=abc&key=size&to=a@b.test",
    f"0.{CARD} to DE89 4242 4242 4242 4242 00",
    "arn:aws:secretsmanager:eu-west-1:1:secret:prod",
]


def encodings(value):
    once = json.dumps(value)
    return [once, json.dumps(once), json.dumps(json.dumps(once)), json.dumps(value, indent=2), repr(value)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("secret", [SECRET, f'a "b\\ {SECRET}\\', 9731, {"a": ["}", SECRET]}])
def test_credential_fields_go_at_any_depth_of_encoding(name, secret):
    before, after = ({"outer": [{name: value, "amount": 5}]} for value in (secret, REDACTED))
    assert redact(before) == after
    assert [redact_text(text) for text in encodings(before)] == encodings(after)


@pytest.mark.parametrize("secret", SHAPES)
@pytest.mark.parametrize("template", ["{}", "Refused: {}.", "first\n{}\nlast", "(sent {}, twice)"])
def test_known_shapes_go_wherever_they_stand(secret, template):
    before, after = ({"note": template.format(value)} for value in (secret, REDACTED))
    assert redact(before) == after
    assert [redact_text(text) for text in encodings(before)] == encodings(after)


@pytest.mark.parametrize(
    "build",
    [
        lambda value: [["Accept", "*/*"], ["Authorization", value]],
        lambda value: {"headers": [{"name": "X-Api-Key", "value": value}]},
        lambda value: ["Host", "shop.test", "x-auth-token", value],
        lambda value: ["psql", "--password", value],
    ],
)
def test_names_beside_their_values(build):
    assert redact(build(SECRET)) == build(REDACTED)
    assert [redact_text(text) for text in encodings(build(SECRET))] == encodings(build(REDACTED))


@pytest.mark.parametrize(
    "template",
    [
        "401 for Bearer {} at noon",
        "Host: a\r\nX-Api-Key: {}\r\nAccept: */*",
        "postgres://app:{}@db.test:5432/shop",
        "redis://:{}@cache.test",
        "GET /v1?limit=3&access_token={}&page=2 failed",
        "https://files.test/a?X-Amz-Signature={}&b=1",
        "Server=db;Password={};Timeout=3",
        "Config(user='app', password='{}')",
        "login(password={}, retries=3)",
        "[(b'authorization', b'{}')]",
        "user[password]={}&next=1",
        "export STRIPE_API_KEY={}",
        "Wrong API key: {}",
        "<Login><Password>{}</Password></Login>",
        "curl -u app:{} https://shop.test",
        "mysql --password {} shop",
        '{{"amount": 5, "password": "{}',
        '"{{\\"token\\": \\"{}',
        '"{{\\u0022token\\u0022:\\u0022{}\\u0022}}"',
    ],
)
def test_secrets_in_error_text(template):
    assert redact_text(template.format(SECRET)) == template.format(REDACTED)


def test_whole_header_values_go():
    basic = base64.b64encode(f"app:{SECRET}".encode()).decode()
    assert redact_text(f"sent Basic {basic} twice") == f"sent Basic {REDACTED} twice"
    assert redact_text(f"Cookie: a=1; sid={SECRET}\nHost: a") == f"Cookie: {REDACTED}\nHost: a"
    assert redact_text("Authorization: Token abcdef\nHost: a") == f"Authorization: {REDACTED}\nHost: a"


def test_card_numbers_as_numbers_and_secrets_as_keys():
    assert redact({"number": int(CARD), "card_id": CARD, "paid": CARD}) == dict.fromkeys(
        ["number", "card_id", "paid"], REDACTED
    )
    assert json.loads(redact_text(json.dumps({"number": int(CARD)}))) == {"number": REDACTED}
    assert redact({SHAPES[0]: 1, SHAPES[1]: 2}) == {REDACTED: 1, f"{REDACTED} (2)": 2}


@pytest.mark.parametrize("value", ORDINARY)
def test_ordinary_data_survives(value):
    for form in [value, *encodings(value)]:
        assert redact(form) == form
        assert not has_redaction(form)


def test_extra_fields():
    before = {"taxId": "12-34", "log": "sent tax_id=12-34", "syntax_id": 1}
    after = redact(before, extra_fields=["Tax ID"])
    assert after == {"taxId": REDACTED, "log": f"sent tax_id={REDACTED}", "syntax_id": 1}
    assert has_redaction([after])


fragments = st.lists(
    st.sampled_from([*NAMES, *SHAPES, *"\"'\\:=,&?[]{}()<>@ \n-", REDACTED, "Bearer ", "://", "x", "value"]),
    max_size=12,
).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.recursive(
        fragments | st.integers() | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(fragments, inner, max_size=3),
        max_leaves=6,
    )
)
def test_redacting_twice_changes_nothing_more(value):
    once = redact(value)
    assert redact(once) == once


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(NAMES), st.text(max_size=8), st.integers(0, 4), st.integers(0, 80))
def test_no_cut_uncovers_a_secret(name, noise, encoding, cut):
    text = encodings({name: noise + SECRET, "after": 1})[encoding]
    assert SECRET[:4] not in redact_text(text[: len(text) - cut])


@pytest.mark.parametrize(
    "unit", ["\\", "a", "eyJ-", "token=[", 'token":"', "://a:", "4242 ", "cookie:", "a b "]
)
def test_a_secret_is_found_after_a_long_repetitive_text(unit):
    assert TAIL not in redact_text(unit * (100_000 // len(unit)) + f" token @ {SHAPES[0]}")


@given(st.lists(fragments, max_size=4), st.integers(0, 12))
def test_past_the_limit_on_its_work_a_text_is_redacted_whole_and_never_left_with_a_secret(texts, places):
    texts = {f"text {number}": text for number, text in enumerate(texts)}
    with examining_at_most(places) as limit:
        limited = redact(texts)
    for name, usual in redact(texts).items():
        assert limited[name] == usual or (limit.was_passed and limited[name] == REDACTED)


@pytest.mark.parametrize(
    "unit",
    ["pwd=a ", "pwd:null ", "pwd=[[", 'pwd="\\"', "bearer a1 ", "basic a ", "://a:b@ ", "4242 ", f"{CARD}, "],
)
def test_every_kind_of_secret_counts_towards_the_limit_and_other_texts_are_kept(unit):
    with examining_at_most(50):
        assert redact([unit * 100, "Charge the card: order_id=5"]) == [
            REDACTED,
            "Charge the card: order_id=5",
        ]
    assert redact_text(f"No limit: {unit * 100}").startswith("No limit")
