"""Calls with a token pass through every middleware, as pages do."""

import json

from django.test import Client
from django.utils import timezone

from tests.support.world import handoff


def reporting_the_time_zone(respond):
    def middleware(request):
        response = respond(request)
        response["X-Zone"] = timezone.get_current_timezone_name()
        return response

    return middleware


def test_a_middleware_listed_last_sees_a_call_with_a_token(world, settings):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.reporting_the_time_zone"]
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {world.agent.token}"})
    client.cookies["zone"] = "Asia/Tokyo"
    answer = client.post("/api/v1/escalations", json.dumps(handoff()), content_type="application/json")
    assert (answer.status_code, answer["X-Zone"], list(answer.cookies)) == (201, "UTC", [])
    assert client.get("/accounts/login/")["X-Zone"] == "Asia/Tokyo"


def test_a_call_with_a_token_still_meets_the_host_check_and_gets_its_headers(world):
    client = Client(headers={"Authorization": f"Bearer {world.agent.token}"})
    assert client.get("/api/v1/escalations", HTTP_HOST="elsewhere.test").json()["code"] == "unknown_host"
    answer = client.get("/api/v1/escalations")
    assert int(answer["Content-Length"]) == len(answer.content)
    assert {"X-Request-ID", "X-Frame-Options", "Content-Security-Policy"} <= set(answer.headers)
    assert client.get("/api/v1/docs").status_code == 200
