import pytest
from django.contrib.auth.models import Group

from reviewers.teams import save_team


@pytest.fixture
def admin(world):
    return world.person("admin", admin=True)


@pytest.fixture
def team(admin):
    return save_team(Group(), "On call", "", actor=admin.record)
