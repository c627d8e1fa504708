"""Mail through a real server that demands TLS and a password, with a certificate from a private authority."""

import re
import ssl
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from django.test import Client

from escalations.models import Message
from escalations.notifications.mail import queue_email, send_email
from escalations.notifications.sending import notify
from loose_ends.core import environment
from loose_ends.core.outbound import tls_context
from loose_ends.ops.doctor import configuration
from tests.escalations.notifications.listening import Mailbox
from tests.escalations.pages.reading import Page
from tests.reviewers.visiting import NEW_PASSWORD, choose_password, is_spent, send, sign_in
from tests.support.world import handoff

USER, PASSWORD = "ends@example.com", "p@ss:w/o#r?d %41+&[1]"
SCHEMES = ["smtp+tls", "smtp+ssl"]
pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not", "ignore:Session.login_data")


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def serving(authority, settings, monkeypatch, tmp_path):
    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(given) == (USER.encode(), PASSWORD.encode()), handled=False)

    @contextmanager
    def serve(scheme, *, server=None, password=PASSWORD, name="127.0.0.1", trusted=True):
        mailbox, tls = Mailbox(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(tls)
        if trusted:
            authority.cert_pem.write_to_path(tmp_path / "authority.pem")
            monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        url = f"{scheme}://{USER}:{quote(password, safe='@:+&')}@127.0.0.1:{mailbox.port}"
        monkeypatch.setenv("LOOSE_ENDS_EMAIL_URL", url)
        for setting, value in (environment.email() | {"EMAIL_ENABLED": True}).items():
            setattr(settings, setting, value)
        options = {
            "smtp+tls": {"tls_context": tls, "require_starttls": True},
            "smtp+ssl": {"ssl_context": tls, "auth_require_tls": False},
            "smtp": {"auth_require_tls": False},
        }[server or scheme]
        with mailbox.listening(authenticator=authenticate, auth_required=True, **options):
            yield mailbox

    tls_context.cache_clear()
    yield serve
    tls_context.cache_clear()


def failure():
    found = send_email("ana@example.com", "Hello", "Hello", identity="1")
    return found and found.why


@pytest.mark.parametrize("scheme", SCHEMES)
def test_mail_arrives_with_a_password_full_of_punctuation(serving, scheme):
    with serving(scheme) as mailbox:
        assert (failure(), list(configuration.email())) == (None, [])
    assert [to for to, _ in mailbox.received] == [["ana@example.com"]]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"password": "hunter2"}, "refused the user name or password"),
        ({"trusted": False}, "private authority signed it, set SSL_CERT_FILE"),
        ({"name": "mail.example.com"}, "certificate is not valid for '127.0.0.1'"),
    ],
)
def test_the_sender_and_doctor_name_the_fault_and_no_password(serving, scheme, fault, said):
    with serving(scheme, **fault) as mailbox:
        why, [problem] = failure(), configuration.email()
    assert said in why and problem.what == why and "hunter2" not in why
    assert mailbox.received == []


@pytest.mark.parametrize(
    ("scheme", "server", "said"),
    [
        ("smtp+tls", "smtp", "lacks the TLS"),
        ("smtp+ssl", "smtp+tls", "try smtp+tls://"),
        ("smtp+tls", "smtp+ssl", "try smtp+ssl://"),
        ("smtp", "smtp+tls", "use smtp+tls://"),
    ],
)
def test_the_wrong_kind_of_tls_sends_nothing_and_says_what_to_try(serving, settings, scheme, server, said):
    if server == "smtp+ssl":
        settings.EMAIL_TIMEOUT = 0.2  # Each side waits for the other to speak.
    with serving(scheme, server=server) as mailbox:
        assert said in failure()
    assert mailbox.received == []


def test_doctor_warns_of_a_password_sent_in_clear(settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    settings.EMAIL_ENABLED, settings.EMAIL_HOST, settings.EMAIL_HOST_PASSWORD = (
        True,
        "mail.example",
        "hunter2",
    )
    assert ["unencrypted" in each.what for each in configuration.email()] == [True]


def test_mail_waits_for_a_wrong_password_to_be_corrected(world, serving, settings):
    with serving("smtp+tls", password="hunter2") as mailbox:
        queue_email(to="ana@example.com", subject="Hello", body="Hello")
        notify()
        assert "password" in Message.objects.get().last_error
        settings.EMAIL_HOST_PASSWORD = PASSWORD
        world.wait(2)
        notify()
    assert len(mailbox.received) == 1


def link_in(message):
    return urlsplit(re.search(r"http://\S+", message.get_content())[0]).path


def test_a_recurring_failure_is_mailed_once_to_its_owner_with_a_link_to_it(world, serving):
    with serving("smtp+ssl") as mailbox:
        for _ in range(4):
            world.agent.hand_over(handoff())
            world.wait(1)
        world.wait(60)
        notify()
    [(to, message)] = [each for each in mailbox.received if "keeps recurring" in each[1]["Subject"]]
    [listed] = world.manager.get("/recurring")["items"]
    assert (to, link_in(message)) == ([world.manager.email], f"/recurring/{listed['id']}")
    assert world.manager.email in Page.open(world.manager, link_in(message)).text("main")


def test_a_mailed_reset_link_sets_a_new_password_once(world, serving):
    with serving("smtp+tls") as mailbox:
        send(Client(), "/accounts/password/reset/", email=" Reviewer@Example.com")
        notify()
    [(to, message)] = mailbox.received
    assert to == [world.reviewer.email] and Message.objects.get().sealed_body == ""
    choose_password(link_in(message))
    sign_in(world.reviewer.email, NEW_PASSWORD)
    assert is_spent(link_in(message))
