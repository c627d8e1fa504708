import pytest
from django.contrib.auth.models import Group

from reviewers.teams import save_team
from tests.reviewers.visiting import turn_on_two_factor


@pytest.fixture
def admin(world):
    return world.person("admin", admin=True)


@pytest.fixture
def protected(world):
    return turn_on_two_factor(world.viewer)


@pytest.fixture
def team(admin):
    return save_team(Group(), "On call", "", actor=admin.record)
