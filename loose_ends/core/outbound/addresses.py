"""Which addresses a URL may lead to. Whoever registers a URL must not gain a way into the private network."""

import ipaddress
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from django.conf import settings
from requests_hardened.ip_filter import InvalidIPAddress, get_ip_address

LOOKUP_SECONDS = 5

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Blocked(Exception):
    """Its text says why, and holds nothing of the URL but its host."""


def refusal(url: str) -> str | None:
    """Why a request to this URL would be blocked, or None. Every request is checked again when it is made."""
    try:
        permitted_addresses(urlsplit(normalised(url)).hostname or "", seconds=LOOKUP_SECONDS)
    except Blocked as blocked:
        return str(blocked)
    except OSError:
        pass  # An agent may be registered before its name exists.
    return None


def normalised(url: str) -> str:
    """The URL in plain ASCII, in the one form that is both checked and requested."""
    with suppress(ValueError):
        typed = urlsplit(url.strip())
        # Parsers disagree on where a host ends when it holds a backslash.
        if typed.scheme in ("http", "https") and typed.port != 0 and "\\" not in typed.netloc:
            request = requests.PreparedRequest()
            request.prepare_url(url.strip(), None)
            if (urlsplit(request.url or "").hostname or "").encode("idna"):
                return request.url or ""
    raise Blocked(
        "The URL must be a whole http or https address, such as https://agent.example.com/callback."
    )


def permitted_addresses(host: str, *, seconds: float) -> list[str]:
    """Look the host up once and keep the addresses that may be reached. Raises OSError if it has none."""
    found = _look_up(host, seconds)
    if host.rstrip(".") in (entry.rstrip(".") for entry in settings.CALLBACK_ALLOW):
        return found
    if permitted := [address for address in found if _is_permitted(address)]:
        return permitted
    subject = f"{host} is" if host == found[0] else f"{host} leads to {found[0]},"
    raise Blocked(
        f"{subject} a private, loopback or reserved address. "
        f"To allow it, add {host} to LOOSE_ENDS_CALLBACK_ALLOW."
    )


def _look_up(host: str, seconds: float) -> list[str]:
    """The system's resolver takes no timeout, so it runs in a thread that can be left behind."""
    result: Future[list[str]] = Future()

    def ask() -> None:
        try:
            answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            result.set_result(list(dict.fromkeys(str(answer[4][0]) for answer in answers)))
        except OSError as error:
            result.set_exception(error)

    threading.Thread(target=ask, name="look-up", daemon=True).start()
    return result.result(seconds)


def _is_permitted(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(_covers(entry, address) for entry in settings.CALLBACK_ALLOW) or _is_public(address)


def _covers(entry: str, address: Address) -> bool:
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False  # The entry is a host name.


def _is_public(address: Address) -> bool:
    if address.is_reserved or (isinstance(address, ipaddress.IPv6Address) and address.is_site_local):
        return False
    try:
        get_ip_address(str(address), 0, allow_loopback=False)
    except InvalidIPAddress:
        return False
    except socket.gaierror:
        return False  # An IPv6 address on a machine without IPv6.
    return True
