"""The apprise runner's entry point. It reads one job as JSON from standard input and prints the result."""

import json
import logging
import signal
import sys
from typing import Any

import requests
from django.conf import settings

from escalations.notifications.apprise_runner.address_guard import confine, exchange
from escalations.notifications.apprise_runner.options import restore_parameters
from escalations.notifications.apprise_runner.services import Unusable, load, post
from escalations.notifications.hosts import without_host
from loose_ends.core import outbound


class _AboutToSend(BaseException):
    """Aborts a service at its first request. It is a BaseException so that services do not catch it."""


def inspect(urls: list[str], site: str) -> list[dict[str, str]]:
    """Return each URL's service and any problem with it, without sending anything.

    Only the service knows which host a URL means, so each one is run up to its first request.
    """

    def stop(request: requests.PreparedRequest) -> outbound.Answer:
        raise _AboutToSend(request.url)

    def inspect_url(url: str) -> dict[str, str]:
        try:
            service = load(url, site=site, identity="test")
            post(service, "Test", "Test")
        except Unusable as problem:
            return {"problem": str(problem)}
        except _AboutToSend as request:
            return {"service": str(service.service_name), "problem": outbound.refusal(str(request)) or ""}
        except Exception:
            return {"problem": "No request can be made from this URL. Check its host and its options."}
        return {"problem": "This URL names nobody to send to. Add its channel, topic or number."}

    confine(stop)
    return [inspect_url(url) for url in urls]


def send(job: dict[str, Any]) -> dict[str, Any]:
    """Send a message. Return {} or the reason for failure, which timelines show and so names no host."""
    failure: dict[str, Any] = {
        "why": "The service did not accept it. Check the address's tokens and targets."
    }

    def transport(request: requests.PreparedRequest) -> outbound.Answer:
        restore_parameters(service, job["send"], request)
        answer = exchange(request)
        if answer.status is None:
            failure["why"] = without_host(answer.error, request.url or "")
        elif answer.status >= 300:
            hint = " Redirects are not followed." if answer.status < 400 else ""
            failure["why"] = f"The service answered {answer.status}.{hint}"
            failure["retry_after"] = answer.retry_after or 0
        return answer

    confine(transport)
    try:
        service = load(job["send"], site=job["site"], identity=job["identity"], severity=job["severity"])
    except Unusable as problem:
        return {"why": str(problem), "is_final": True}
    return {} if post(service, job["subject"], job["body"], is_urgent=job["is_urgent"]) else failure


def main() -> None:
    job = json.load(sys.stdin)
    signal.alarm(job["seconds"])  # It must end even if the worker that would stop it has died.
    logging.disable()  # apprise logs parts of URLs.
    settings.configure(CALLBACK_ALLOW=job["allow"])
    json.dump(inspect(job["inspect"], job["site"]) if "inspect" in job else send(job), sys.stdout)


if __name__ == "__main__":
    main()
