"""The address that `serve` and `web` listen on."""

import argparse
import errno
import ipaddress
import os
import socket
from dataclasses import dataclass

from django.conf import settings

from loose_ends.core import environment
from loose_ends.core.errors import SetupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="The address to listen on (default: 127.0.0.1).")
    parser.add_argument("--port", type=port_number, default=8000, help="The port (default: 8000).")
    parser.add_argument("--workers", type=_worker_count, default=1, help="Web processes (default: 1).")


def port_number(text: str) -> int:
    return _whole_number(text, most=65535)


def _worker_count(text: str) -> int:
    return _whole_number(text, most=256)


def _whole_number(text: str, *, most: int) -> int:
    if text.strip().isdecimal() and 1 <= int(text) <= most:
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {most}, not {text!r}")


@dataclass(frozen=True)
class Address:
    ip: str
    port: int
    # True when other machines can connect but LOOSE_ENDS_BASE_URL is not set.
    needs_base_url: bool

    @property
    def local(self) -> tuple[str, int]:
        """Return the IP address and port at which this machine can connect to the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.ip, self.ip), self.port

    def accepts_connections(self) -> bool:
        try:
            socket.create_connection(self.local, timeout=1).close()
        except OSError:
            return False
        return True


def prepare(host: str, port: int) -> Address:
    """Check that the port is free, and use this address as the base URL unless one is configured."""
    host = host.strip().strip("[]")
    try:
        family, _, _, _, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # granian sets SO_REUSEPORT, so it would quietly share the port with another installation.
        socket.create_server(place, family=family).close()
    except UnicodeError:
        raise SetupError(f"--host must be a name or an address, not {host!r}.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} on {host} is already in use. Choose another with --port."
            ) from None
        cause = (error.strerror or "").partition(" (while")[0]
        raise SetupError(f"Cannot listen on {host}, port {port}: {cause}.") from None
    given = environment.text("LOOSE_ENDS_BASE_URL")
    everywhere = ipaddress.ip_address(place[0]).is_unspecified
    address = Address(str(place[0]), port, needs_base_url=everywhere and not given)
    if not given:
        name = address.local[0] if everywhere else host
        os.environ["LOOSE_ENDS_BASE_URL"] = f"http://{environment.bracketed(name)}:{port}"
        settings.BASE_URL = environment.base_url()
        settings.ALLOWED_HOSTS = environment.allowed_hosts(settings.BASE_URL)
        settings.CSRF_TRUSTED_ORIGINS = [settings.BASE_URL]
    return address
