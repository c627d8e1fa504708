"""Relays a request to another server, and runs Python programs as an agent's developer would."""

import sys
from uuid import uuid4

import requests

from harness.loopback import listens, serving
from harness.processes import Process

__all__ = ["forward", "running", "serving"]


def forward(request, url):
    headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
    response = requests.request(
        request.command, url + request.path, data=request.body, headers=headers, timeout=60
    )
    names = ("Content-Type", "Date", "X-WP-Total", "X-WP-TotalPages")
    kept = {name: response.headers[name] for name in names if name in response.headers}
    return response.status_code, kept, response.content


def running(*arguments, folder, environment=None, port=None):
    """Start Python in `folder`, and return the Process once it listens on `port`."""
    log = folder / f"{uuid4().hex}.log"
    process = Process([sys.executable, *arguments], log, environment=environment, cwd=folder)
    return process.start(lambda: not port or listens(port))
