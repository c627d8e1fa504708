"""Credentials that stand in an authorization header's value or in a URL's path, with no name before them."""

import base64
import json
from urllib.parse import quote

import pytest

from loose_ends_client.redaction import REDACTED, redact, redact_text

# Built in pieces so that no scanner takes this file for a leak.
HEX = "5d672d79c15b1316" * 4
SIGNED = "frJIUN8DYpKDtOLC" + "wo//yllqDzg="
BOT = "7012345678:" + "AA" + "Hq3x-Zk9_b" * 3 + "c4D"
KEY_ID = "AK" + "IA" + "ABCD2345" * 2


def encoded(pair, charset="utf-8"):
    return base64.b64encode(pair.encode(charset)).decode()


BASIC = encoded("user:password")


def forms(text):
    once = json.dumps({"note": text})
    return [
        text,
        {"note": text},
        [text],
        once,
        json.dumps(once),
        once.replace("/", "\\/"),
        repr(text.encode()),
    ]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *((f"{lead}{{}}", BASIC) for lead in ("Basic ", "basic\n", "Basic+", "Basic: ", "Proxy-Basic ")),
        *((f"{lead}{{}} failed", BASIC) for lead in ("HTTP Basic auth ", "Bearer Basic ", "Basic Basic ")),
        ("('Basic', '{}')", BASIC),
        ("h=Authorization%3ABasic%20{}", quote(BASIC)),
        ("Basic {}", encoded("anna:pässwört", "latin-1")),
        ("Basic {}", encoded("änna:пароль")),
        ("Basic {}", encoded("key_4f9a7c:")),
        ("Basic {}", "Zq9x4TbN" * 6),
        (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/20260302/s3, SignedHeaders=host, Signature={{}}",
            HEX,
        ),
        ("SignedHeaders=host;x-amz-date,Signature={}", HEX),
        ("10000;chunk-signature={}", HEX),
        ('keyId="shop",algorithm="hmac-sha256",signature="{}"', SIGNED),
        (f"Authorization: AWS {KEY_ID}:{{}}", SIGNED),
        ("SharedKey shop:{}", SIGNED),
        ("X-Amz-Signature: {}", HEX),
        ("https://api.telegram.org/bot{}/sendMessage?chat_id=1", BOT),
        (
            "Max retries exceeded with url: /file/bot{}/a.pdf",
            "123456:" + "ABC-DEF1234ghIkl-zyx57W2v1u123ew11",
        ),
        ("https://api.telegram.org/bot{}/getMe", quote(BOT)),
        ("The bot {} was refused", BOT),
        ("https://hooks.slack.com/triggers/T1/2/{}", HEX),
        ("https://shop.webhook.office.com/webhookb2/a@b/IncomingWebhook/{}/c", HEX),
    ],
)
def test_it_goes_in_every_form(template, secret):
    for form in forms(template.format(secret)):
        cleaned = redact(form)
        assert REDACTED in str(cleaned)
        assert secret[:10] not in str(cleaned) and secret.rstrip("=")[-8:] not in str(cleaned)
        assert redact(cleaned) == cleaned


def test_what_stands_around_it_stays():
    assert redact_text(f"POST /bot{BOT}/sendMessage: 401") == f"POST /bot{REDACTED}/sendMessage: 401"
    assert (
        redact_text(f"SignedHeaders=host, Signature={HEX}.") == f"SignedHeaders=host, Signature={REDACTED}."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Basic subscription",
        "Moved from Basic Monthly2026 to Basic+ Annual, basic: SKU-2026-BASIC-0001-EUR-ANNUAL-PLAN",
        "Basic authentication failed for Visual Basic 6.0",
        "Basic order 4100200300400510 and basic invoice INV20260302A",
        "signature=required, Signature=missing_on_delivery, signature: Anna Berg",
        "The robot12345: stopped. See /bot/settings and /bots/12345:start",
        "AWS account:123456789012 at 1772442873:000",
        "The node is VXNlcjoxMjM0NTY3OA==",
    ],
)
def test_prose_stays(text):
    for form in forms(text):
        assert redact(form) == form


@pytest.mark.parametrize(
    "unit",
    ["basic ", "basic", "Basic \\", "basic+", "signature=", "signature=a", "/bot12345:", "1", "AWS a", "\\"],
)
def test_it_is_found_after_a_long_repetitive_text(unit):
    text = f"Basic {unit * (500_000 // len(unit))} ; Signature={HEX} /bot{BOT}"
    assert not any(secret in redact_text(text) for secret in (HEX, BOT))
