import socket
import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from loose_ends.core.outbound import Answer, http_post, post, refusal
from tests.support.installation import free_port

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


class Server:
    """Reads one request with the body `{}` from each connection, then sends `reply` and drips `drip`."""

    def __init__(self, reply, drip, tls):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/private-path?token=private-query"
        self.requests = []
        threading.Thread(target=self.run, args=(reply, drip, tls), daemon=True).start()

    def run(self, reply, drip, tls):
        with suppress(OSError):
            while True:
                peer = self.listener.accept()[0]
                with tls.wrap_socket(peer, server_side=True) if tls else peer as channel:
                    request = b""
                    while not request.endswith(b"{}") and (more := channel.recv(65536)):
                        request += more
                    self.requests.append(request.decode("latin-1"))
                    channel.sendall(reply)
                    while drip:
                        channel.sendall(drip)
                        time.sleep(0.02)


@pytest.fixture
def server(settings):
    settings.CALLBACK_ALLOW = ["127.0.0.1"]
    started = []

    def start(reply=OK, drip=b"", tls=None):
        started.append(Server(reply, drip, tls))
        return started[-1]

    yield start
    for each in started:
        each.listener.close()


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS. Each name has a list of answers, used up one look-up at a time."""
    records = {}
    real = socket.getaddrinfo

    def getaddrinfo(host, port, family=0, type=0):
        found = records[host].pop(0) if records.get(host) else [host]
        return [row for each in found for row in real(each, port, family, type, flags=socket.AI_NUMERICHOST)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return records


@pytest.mark.parametrize(
    "host",
    [
        *["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "0.0.0.0", "localhost"],
        *["10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1", "240.0.0.1"],
        *["[::1]", "[::]", "[::ffff:127.0.0.1]", "[::127.0.0.1]", "[fd00::1]", "[fe80::1]", "[fec0::1]"],
        *["[64:ff9b::a00:1]", "[2002:a00:1::]", "example.com@127.0.0.1"],
    ],
)
def test_private_addresses_are_refused_however_they_are_written(host):
    assert "LOOSE_ENDS_CALLBACK_ALLOW" in refusal(f"http://{host}/callback")


@pytest.mark.parametrize(
    "url",
    [
        *[
            "",
            "agent.test/hook",
            "ftp://agent.test",
            "file:///tmp/x",
            "http://",
            "http://[::1",
            "http://a..b/",
        ],
        *["http://a.test:99999", "http://a.test:0", "http://a.test\\@b.test/", f"http://{'a' * 64}.test"],
    ],
)
def test_what_is_not_an_http_address_is_refused(url, names):
    assert "http or https" in refusal(url)
    assert post(url, b"{}", {}) == Answer(error=refusal(url), never_left=True)


def test_any_text_gets_a_reason_or_none(names):
    @given(st.sampled_from(["", "http://", "https://[", "http://a:"]), st.text())
    def check(start, rest):
        assert refusal(start + rest) != ""

    check()


def test_the_allow_list_takes_hosts_and_networks(settings, names):
    settings.CALLBACK_ALLOW = ["agent.internal", "10.1.0.0/16"]
    names.update({"agent.internal": [["192.168.0.9"]], "other.internal": [["192.168.0.9"]]})
    assert refusal(" HTTP://Agent.Internal:8080/x ") is None
    assert refusal("http://10.1.2.3/") is None
    assert refusal("https://93.184.216.34/") is None
    assert refusal("https://not-there-yet.test/") is None
    assert "add other.internal to" in refusal("http://other.internal/")
    assert "add 10.2.0.1 to" in refusal("http://10.2.0.1/")


def test_a_blocked_request_never_leaves(server, settings):
    agent = server()
    settings.CALLBACK_ALLOW = []
    assert post(agent.url, b"{}", {}) == Answer(error=refusal(agent.url), never_left=True)
    assert agent.requests == []


def test_a_request_arrives_as_given_and_through_no_proxy(server, monkeypatch):
    agent, proxy = server(), server()
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    url = agent.url.replace("//", "//user:pass@")
    assert post(url, b"{}", {"webhook-id": "msg_1"}) == Answer(200, b"hi")
    lines = agent.requests[0].split("\r\n")
    assert lines[0] == "POST /private-path?token=private-query HTTP/1.1"
    assert {"webhook-id: msg_1", f"Host: 127.0.0.1:{agent.port}", "Authorization: Basic dXNlcjpwYXNz"} < {
        *lines
    }
    assert proxy.requests == []


def test_the_address_that_was_checked_is_the_one_used(server, names):
    agent = server()
    names["agent.test"] = [["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]]
    assert post(f"http://agent.test:{agent.port}/", b"{}", {}).status == 200
    assert names["agent.test"] == [["127.0.0.2"]]


def test_a_redirect_is_an_answer(server):
    elsewhere = server()
    agent = server(f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere.url}\r\n\r\n".encode())
    assert post(agent.url, b"{}", {}).status == 307
    assert elsewhere.requests == []


def test_an_endless_body_is_cut_at_the_cap(server):
    answer = post(server(b"HTTP/1.1 200 OK\r\n\r\n", drip=b"x" * 500_000).url, b"{}", {})
    assert (answer.status, len(answer.body)) == (200, 2 * 1024 * 1024)


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_dripping_server_is_stopped_at_the_deadline(server, monkeypatch, start):
    monkeypatch.setattr(http_post, "DEADLINE_SECONDS", 1)
    answer = post(server(start, drip=b"x").url, b"{}", {})
    assert answer == Answer(error="No whole answer came within 1 seconds.", never_left=False)


@pytest.mark.parametrize("reply", [b"", b"nonsense\r\n", OK[:-1]])
def test_a_broken_answer_does_not_mean_that_the_request_never_left(server, reply):
    answer = post(server(reply).url, b"{}", {})
    assert (answer.status, answer.never_left) == (None, False)
    assert answer.error and "private" not in answer.error


def test_failures_before_sending_never_left(server, names, monkeypatch):
    agent = server()
    monkeypatch.setattr(http_post, "DEADLINE_SECONDS", 1)
    causes = {
        "refused": post(f"http://127.0.0.1:{free_port()}/", b"{}", {}),
        "looked up": post("http://nowhere.test/", b"{}", {}),
        "header": post(agent.url, b"{}", {"a": "b\r\nc: d"}),
        "Could not connect within": post(agent.url.replace("http", "https"), b"{}", {}),
    }
    for cause, answer in causes.items():
        assert answer.never_left and cause in answer.error


def test_a_certificate_must_be_trusted_and_name_the_host(server, names, monkeypatch):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("agent.test").configure_cert(tls)

    def ask(host):
        names[host] = [["127.0.0.1"]]
        return post(f"https://{host}:{server(tls=tls).port}/", b"{}", {})

    untrusted = ask("agent.test")
    monkeypatch.setattr(http_post, "tls_context", http_post.tls_context.__wrapped__)
    with authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        assert ask("agent.test") == Answer(200, b"hi")
        misnamed = ask("other.test")
    for answer in (untrusted, misnamed):
        assert answer.never_left and "certificate" in answer.error


def test_retry_after_is_seconds_or_a_date(server):
    def wait(value):
        return post(
            server(f"HTTP/1.1 429 No\r\nRetry-After: {value}\r\n\r\n".encode()).url, b"{}", {}
        ).retry_after

    assert wait("30") == 30
    assert 3000 < wait(format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)) <= 3600
    assert wait("Sun, 06 Nov 1994 08:49:37 GMT") == 0
    assert [wait(value) for value in ("soon", "-1", "nan", "")] == [None] * 4
