"""Heartbeats as processes would have left them some seconds ago."""

import uuid
from datetime import timedelta
from importlib.metadata import version

from escalations.models import Heartbeat
from escalations.monitoring.heartbeat import database_time, variable_digests


def beat(part, heard=0, *, started=3600, begun=None, swept=None, **fields):
    now = database_time()

    def ago(seconds):
        return None if seconds is None else now - timedelta(seconds=seconds)

    usual = {
        "host": f"{part}-1",
        "pid": 7,
        "version": version("loose-ends"),
        "variables": variable_digests(),
        "clock_ahead": timedelta(),
        "stopped": False,
    }
    times = {
        "at": ago(heard),
        "started_at": ago(started),
        "sweep_begun_at": ago(begun),
        "swept_at": ago(swept),
    }
    return Heartbeat.objects.create(id=uuid.uuid4(), part=part, **times, **usual | fields)


def all_well():
    return beat("web"), beat("worker", begun=0, swept=0), beat("scheduler")
