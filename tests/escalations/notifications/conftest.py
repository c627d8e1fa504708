import pytest

from escalations.notifications.pagers import pagerduty
from escalations.notifications.sending import notify
from tests.escalations.notifications.listening import Mailbox, Webhook
from tests.escalations.notifications.pagers import PagerDuty


class Mail:
    """What the worker would send now. Each call forgets what came before."""

    def __init__(self, outbox):
        self.outbox = outbox

    def sent(self):
        notify()
        messages, self.outbox[:] = self.outbox[:], []
        return messages

    def reached(self):
        return sorted(message.to[0].removesuffix("@example.com") for message in self.sent())


@pytest.fixture
def mail(settings, mailoutbox):
    settings.EMAIL_ENABLED = True
    return Mail(mailoutbox)


@pytest.fixture
def mailbox(settings):
    """Mail goes to this, which is not listening yet."""
    box = Mailbox()
    settings.EMAIL_ENABLED, settings.EMAIL_BACKEND = True, "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", box.port
    return box


@pytest.fixture
def webhook(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with Webhook().listening() as server:
        yield server


@pytest.fixture
def pager(settings, monkeypatch):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    with PagerDuty().listening() as server:
        for region in pagerduty.ENDPOINTS:
            monkeypatch.setitem(
                pagerduty.ENDPOINTS, region, f"http://127.0.0.1:{server.server_port}/{region}"
            )
        yield server
