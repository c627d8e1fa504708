import pytest

from tests.client.conftest import Reviewer


@pytest.fixture(scope="session")
def reviewer(installation):
    person = installation.add("reviewer", "typescript@example.com")
    installation.add("queue", "typescript", "--owner", person["email"])
    return Reviewer(installation.url, person["token"])


@pytest.fixture(scope="session")
def environment(installation, reviewer):
    agent = installation.add("agent", "typescript", "--queue", "typescript")
    return {
        "LOOSE_ENDS_URL": installation.url,
        "LOOSE_ENDS_TOKEN": agent["token"],
        "REVIEWER_TOKEN": reviewer.token,
    }
