import pytest
from django.utils import timezone

from tests.support.connections import Connected
from tests.support.providers.stripe import Stripe


@pytest.fixture
def connected(world, settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    stripe = Stripe(timezone.now)
    with stripe.serve() as url:
        connected = Connected(world, stripe, url)
        connected.save()
        yield connected


@pytest.fixture
def proven(connected):
    connected.prove()
    connected.stripe.requests.clear()
    return connected
