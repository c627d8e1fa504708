"""Validate and send to chat and pager URLs, by starting an `apprise_runner` subprocess for each job."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.conf import settings

from escalations.notifications.content import Content
from escalations.notifications.failures import Failure

logger = logging.getLogger(__name__)

_SECONDS = 40
_NO_ANSWER = "The program that talks to chats and pagers did not finish. The log says why."


class Inspection(NamedTuple):
    service: str = ""
    problem: str = ""


def inspect(urls: Sequence[str]) -> list[Inspection]:
    """Return each URL's service, or why the URL cannot be used. Nothing is sent."""
    answer = _run({"inspect": urls}) if urls else []
    if answer is None:
        return [Inspection(problem=_NO_ANSWER)] * len(urls)
    return [Inspection(**each) for each in answer]


def send(url: str, content: Content, *, identity: str) -> Failure | None:
    answer = _run({"send": url, "identity": identity, **content._asdict()})
    if answer is None:
        return Failure(_NO_ANSWER)
    return Failure(**answer) if answer else None


def _run(job: dict[str, Any]) -> Any:
    # The URL is passed on standard input, where `ps` cannot show it. The runner gets no other secret.
    environment = {name: value for name, value in os.environ.items() if name.startswith(("SSL_CERT_", "LD_"))}
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "NETRC": os.devnull}
    job |= {"allow": settings.CALLBACK_ALLOW, "site": settings.BASE_URL, "seconds": _SECONDS}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "escalations.notifications.apprise_runner"],
            input=json.dumps(job),
            capture_output=True,
            text=True,
            env=environment,
            timeout=_SECONDS,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        # Only the exception's name: its text may quote the URL.
        cause = error.stderr.strip().rpartition("\n")[2].partition(":")[0]
        logger.error("The apprise runner exited with status %s. %s", error.returncode, cause)
        return None
    except (OSError, subprocess.TimeoutExpired) as error:
        logger.error("The apprise runner failed: %s", error)
        return None
    return json.loads(done.stdout)
