"""Which IP addresses an outbound request may reach. Private ones are blocked unless they are allowed."""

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
    """The request may not be sent. The message says why, and repeats only the host of the URL."""


def refusal(url: str) -> str | None:
    """Return why a request to this URL would be blocked, or None. Sending one checks the URL again."""
    try:
        permitted_addresses(urlsplit(normalised(url)).hostname or "", seconds=LOOKUP_SECONDS)
    except Blocked as blocked:
        return str(blocked)
    except OSError:
        pass  # An agent may be registered before its name exists.
    return None


def normalised(url: str) -> str:
    """Return the URL in ASCII. The same form is checked and requested, so that the two cannot differ."""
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
    """Resolve the host once and return the addresses that are allowed. Raise OSError if DNS fails."""
    found = _resolve(host, seconds)
    if host.rstrip(".") in (entry.rstrip(".") for entry in settings.CALLBACK_ALLOW):
        return found
    if permitted := [address for address in found if _is_permitted(address)]:
        return permitted
    subject = f"{host} is" if host == found[0] else f"{host} leads to {found[0]},"
    raise Blocked(
        f"{subject} a private, loopback or reserved address. "
        f"To allow it, add {host} to LOOSE_ENDS_CALLBACK_ALLOW."
    )


def _resolve(host: str, seconds: float) -> list[str]:
    """Resolve the host in a thread that can be abandoned, since getaddrinfo has no timeout."""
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
