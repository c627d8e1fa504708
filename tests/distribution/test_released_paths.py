"""The dotted paths in escalations.project, which a deployment of 0.1.0 may name."""

import sys

import pytest

from tests.support.installation import Installation

SETTINGS = """
from escalations.project.settings import *

ROOT_URLCONF = "escalations.project.urls"
WSGI_APPLICATION = "escalations.project.wsgi.application"
DATABASES["default"]["ENGINE"] = "escalations.project.database"
"""
DEPLOYMENT = """
import os
from wsgiref.util import setup_testing_defaults

os.environ["DJANGO_SETTINGS_MODULE"] = "own_settings"

from celery.app.utils import find_app
from django.core.management import call_command
from django.core.servers.basehttp import get_internal_wsgi_application
from django.db import connection
from escalations.project.wsgi import application

call_command("migrate", verbosity=0)
assert get_internal_wsgi_application() is application
request = {"PATH_INFO": "/accounts/login/"}
setup_testing_defaults(request)
application(request, lambda status, headers: print(status))

app = find_app("escalations.project.celery")  # As `celery -A` does.
app.loader.import_default_modules()
print("escalations.sweep" in app.tasks, connection.settings_dict["ENGINE"])
"""


@pytest.mark.full
def test_a_deployment_with_its_own_settings_migrates_serves_and_finds_its_tasks(tmp_path):
    (tmp_path / "own_settings.py").write_text(SETTINGS)
    with Installation(tmp_path, executable=sys.executable) as site:
        done = site.run("-c", DEPLOYMENT)
    assert done.stdout == "200 OK\nTrue escalations.project.database\n", done.stderr


def test_the_command_line_keeps_its_old_entry_point(tmp_path):
    site = Installation(tmp_path, executable=sys.executable)
    done = site.run("-c", "from escalations.project.cli import main; main()", "--help")
    assert "Usage: loose-ends COMMAND" in done.stdout
