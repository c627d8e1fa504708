"""Whatever an agent or a person writes stays text, and nothing in it can hide."""

import sys
import unicodedata
from urllib.parse import quote

import pytest

from escalations.pages.safe_text import reveal
from tests.escalations.pages.reading import Page, page_of
from tests.support.world import attempt, check, example, handoff, step

MARKUP = (
    "\"'></textarea></title><img src=x onerror=alert(1)><a href=javascript:alert(1)>"
    "{{ 7|add:7 }}{% now 'Y' %}"
)


def test_markup_template_syntax_and_links_stay_text_everywhere(world):
    named = dict.fromkeys(("name", "system", "compensation"), MARKUP)
    records = (
        attempt("rejected", error=MARKUP, response={MARKUP: [MARKUP]}),
        check("absent", reference=MARKUP, detail=MARKUP),
    )
    body = handoff(
        step(
            MARKUP, *records, input={MARKUP: MARKUP}, editable=[MARKUP], idempotency={"key": MARKUP}, **named
        ),
        **dict.fromkeys(("key", "title", "summary", "state_snapshot", MARKUP), MARKUP),
        paused_actions=[dict.fromkeys(("name", "destination", "input", "consequence"), MARKUP) | {"id": "p"}],
        transaction={
            **dict.fromkeys(("workflow", "intent"), MARKUP),
            "authority": {"scope": MARKUP, "granted_by": MARKUP},
            "references": {MARKUP: MARKUP},
            "preconditions": [{"description": MARKUP, "met": False}],
            "expectations": [dict.fromkeys(("id", "description", "system", "expected", "observed"), MARKUP)],
        },
    )
    escalation = world.agent.hand_over(body)
    world.manager.do(escalation, "notes", text=MARKUP)
    parts = (
        "",
        "/changes",
        "/timeline",
        "/decide/retry",
        "/decide/confirm",
        "/check",
        "/close",
        "/renew",
        "/whole/handoff",
        "/whole/memory",
    )
    pages = [page_of(world.manager, escalation, part) for part in parts]
    pages += [
        Page.open(world.manager, f"/?{name}={quote(MARKUP)}", 404 if name == "queue" else 200)
        for name in ("q", "queue", "view", "after")
    ]
    pages.append(
        page_of(world.manager, escalation, "/decide/abort").submit(status=409, reason=MARKUP, revision=0)
    )
    for page in pages:
        assert page.html.select("[onerror], [href^=javascript], img[src=x]") == []
    assert pages[0].text("#title") == pages[-1].typed()["reason"] == MARKUP


@pytest.mark.parametrize(
    "path", ["/", "/nowhere", "/api/v1/escalations", "/api/v1/openapi.json", "/api/v1/docs"]
)
def test_the_policy_allows_no_script_but_ours(world, path):
    expected = {"default-src 'self'", "base-uri 'none'", "object-src 'none'", "frame-ancestors 'none'"}
    if path == "/api/v1/docs":
        expected |= {"style-src 'self' 'unsafe-inline'", "img-src 'self' data:"}
    assert set(world.viewer.browser().get(path)["Content-Security-Policy"].split("; ")) == expected


@pytest.mark.parametrize("part", ["", "/decide/approve"])
def test_direction_overrides_and_invisible_characters_are_shown(world, part):
    paused = {
        "id": "pay",
        "destination": "IBAN \u202e1234\u202c",
        "input": {"to\u200d": "a\u200b\u200bb@example.com", "list": ["\U000e0041"]},
    }
    page = page_of(
        world.reviewer,
        world.agent.hand_over(handoff(reason="approval_required", paused_actions=[paused])),
        part,
    )
    assert set(page.texts("mark.invisible")) == {"U+202E", "U+202C", "U+200D", "U+200B x2", "U+E0041"}
    assert not {"\u202e", "\u200b", "\u200d"} & set(page.text())
    assert ("holds invisible characters" in page.text()) is bool(part)


def test_every_format_character_that_draws_nothing_is_shown():
    # Arabic and Kaithi number signs are format characters too, but they have a glyph.
    drawn = ("ARABIC", "SYRIAC", "KAITHI")
    characters = [
        chr(code)
        for code in range(sys.maxunicode)
        if unicodedata.category(chr(code)) in ("Cf", "Cc", "Zl", "Zp")
    ]
    missed = [
        c for c in characters if c in reveal(c, strict=True) and not unicodedata.name(c, "").startswith(drawn)
    ]
    assert missed == ["\t", "\n"]


def test_emoji_and_other_scripts_read_normally_in_prose():
    prose = "\U0001f469\u200d\U0001f4bb \u2764\ufe0f \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645"
    assert reveal(prose, strict=False) == prose


def test_odd_values_are_shown_exactly(world):
    body = b"""{"key": "k", "title": "Cut \\ud83d",
        "transaction": {"amount": {"value": 9007199254740993, "currency": "jpy"},
        "steps": [{"id": 9007199254740993,
        "input": {"id": 9007199254740993, "rate": 0.10, "score": NaN, "out": "a\\u0000b"}}]}}"""
    page = page_of(world.viewer, world.agent.hand_over(body))
    assert (page.text("#title"), page.text(".heading .money")) == ("Cut \\ud83d", "JPY 9,007,199,254,740,993")
    assert page.texts(".data dd") == ["9007199254740993", "0.10", "NaN", "a\\u0000b"]


def test_the_page_says_that_secrets_were_removed(world):
    clean = world.agent.hand_over(example("charge-timed-out"))
    dirty = world.agent.hand_over(handoff(step("charge", attempt(response={"password": "hunter2-hunter2"}))))
    assert "Secrets were removed" not in page_of(world.viewer, clean).text()
    assert "Secrets were removed" in page_of(world.viewer, dirty).text()


def test_typed_text_is_cleaned_like_posted_text(world):
    escalation = world.agent.hand_over(example("minimal"))
    typed = "NUL \x00 and postgres://app:hunter2@db/shop"
    world.reviewer.browser().post(f"/escalations/{escalation['id']}/notes", {"text": typed})
    page_of(world.reviewer, escalation, "/check").submit({"Where you looked": typed}, result="inconclusive")
    page_of(world.reviewer, escalation, "/close").submit({"Reason": typed}, outcome="unknown")
    assert (
        page_of(world.viewer, escalation).text().count("NUL \\u0000 and postgres://app:[redacted]@db/shop")
        == 3
    )


@pytest.mark.parametrize(
    "query", ["q=%00", "q=%FF", "queue=%00", "after=9.x", "after=%00", "q=" + "x" * 5000]
)
def test_a_strange_search_is_no_error(world, query):
    assert (
        Page.open(world.viewer, f"/?{query}", 404 if query.startswith("queue") else 200).texts(".row") == []
    )


def test_an_oversized_form_is_refused_in_words(world):
    page = page_of(world.reviewer, world.agent.hand_over(example("minimal")), "/close")
    assert "2 MiB" in page.submit({"Reason": "x" * 2**21}, status=413).text()
