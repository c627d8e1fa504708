"""An agent's title stays text."""

import re

from hypothesis import given
from hypothesis import strategies as st

from escalations.notifications.escaping import for_chat, for_mail
from escalations.notifications.sending import notify
from tests.support.world import handoff

PIECES = (
    *(
        "@channel",
        "<!here>",
        "<@U1>",
        "<b>",
        "&lt;",
        "[a](b)",
        "http",
        ":",
        "/",
        "://",
        "www",
        ".",
        "com",
        "10.0",
    ),
    *("=", "?", "*", "_", "`", "\\", "\r", "\n", " ", "\u2028", "\u200b", "\u202e", "\x00", "\x85"),
)
titles = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=40).map("".join)


@given(titles)
def test_no_title_holds_a_line_break_a_link_or_markup(title):
    for line in (for_mail(title), for_chat(title)):
        assert line.splitlines() in ([], [line])
        assert not re.search(r"://|=\?|\w\.[a-z]{2}|\d+\.\d+\.\d+\.\d|[\u200b\u202e\x00]", line)
    assert not re.search(r"[@<>*`\\]|]\(|&\w+;|\b_|_\b", for_chat(title))


def test_an_ordinary_title_is_left_alone():
    title = "Refund of €1,240.50 (pi_3Nq, order #1042) to O'Brien & Søn failed: 東京. Retry?"
    assert for_mail(title) == for_chat(title) == title


def test_a_title_stays_text_through_a_real_mail_server(world, mailbox):
    title = (
        "Paid\r\nBcc: x@evil.example\r\n\r\n<a href='https://evil.example'>é</a> =?utf-8?q?=0Aa?= "
        + "x" * 5000
    )
    escalation = world.agent.hand_over(handoff(title=title))
    with mailbox.listening():
        notify()
    to, message = mailbox.received[0]
    assert (len(to), message["Bcc"], message.get_content_type()) == (1, None, "text/plain")
    assert (
        message["Subject"]
        .strip()
        .startswith("[payments] New: Paid Bcc: x@evil[.]example <a href='https[:]//evil[.]")
    )
    assert len(message["Subject"]) < 200
    assert re.findall(r"\w+://\S+", message.get_content()) == [
        escalation["url"],
        "http://127.0.0.1:8000/settings/notifications",
    ]
