"""The table of cases that the Python and the TypeScript client must read alike."""

import json
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
import requests

from harness.loopback import free_port
from loose_ends_client import Check
from loose_ends_client.guard import failures
from loose_ends_client.guard.checking import reference_in, run_check
from loose_ends_client.guard.declaration import Call
from loose_ends_client.values import plain
from tests.client.servers import serving

CASES = json.loads(Path(__file__).with_name("reading_cases.json").read_text())
CALL = Call("t", "step", None, "key", 60, None, None, {})
NOW = datetime.now(UTC)


def named(case):
    return json.dumps(case)[:70]


def found_by(answer, method="record_read"):
    return run_check(Check(lambda _: answer, method=method), CALL)


def ending(failure):
    return (failure.outcome, failure.is_final) if failure else ("succeeded", False)


@pytest.mark.parametrize("case", CASES["values"], ids=named)
def test_a_value(case):
    assert ending(failures.from_response(case["value"], NOW)) == (case["action"], case.get("final", False))
    found = found_by(case["value"], case.get("method", "record_read"))
    assert (found.result, found.duplicate) == (case["check"], case.get("duplicate", False))
    assert (found.reference or reference_in(found.record)) == case.get("reference")


@pytest.fixture(scope="module")
def provider():
    def answer(request):
        case = CASES["responses"][int(request.path.split("/")[1])]
        if case.get("redirected") and request.command == "POST":
            return 303, {"Location": request.path}, b""
        headers = {"Retry-After": str(case["retry_after"])} if "retry_after" in case else {}
        return case["status"], headers, json.dumps(case.get("body", {})).encode()

    with serving(answer) as url:
        yield url


@pytest.mark.parametrize("case", CASES["responses"], ids=named)
def test_a_response(provider, case):
    response = requests.post(f"{provider}/{CASES['responses'].index(case)}", timeout=30)
    failure = failures.from_response(response, NOW) or failures.from_body(plain(response))
    assert ending(failure) == (case["action"], case.get("final", False))
    assert (failure and failure.retry_after) == case.get("retry_after")
    assert found_by(response).result == "inconclusive"


@contextmanager
def broken_provider(fault):
    def answer_once():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            if fault == "cut_short":
                connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"id"')

    with socket.create_server(("127.0.0.1", 0)) as listener:
        if fault in ("dropped", "cut_short"):
            threading.Thread(target=answer_once, daemon=True).start()
        yield f"http://127.0.0.1:{free_port() if fault == 'refused' else listener.getsockname()[1]}"


@pytest.mark.parametrize("case", CASES["faults"], ids=named)
def test_a_fault(case):
    with broken_provider(case["fault"]) as url, pytest.raises(requests.RequestException) as raised:
        requests.post(url, timeout=(30, 0.05 if case["fault"] == "silent" else 30))
    assert failures.from_exception(raised.value, NOW).outcome == case["action"]
