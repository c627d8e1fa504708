import socket
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from tests.support.installation import Installation

pytestmark = pytest.mark.full


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
def test_a_brokers_certificate_must_be_for_its_name(tmp_path, scheme):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("another.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")

    def shake_hands():
        while listener.fileno() >= 0:
            with suppress(OSError):
                context.wrap_socket(listener.accept()[0], server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.2)
        threading.Thread(target=shake_hands, daemon=True).start()
        environment = {
            "LOOSE_ENDS_BROKER_URL": f"{scheme}://127.0.0.1:{listener.getsockname()[1]}",
            "SSL_CERT_FILE": str(tmp_path / "authority.pem"),
        }
        printed = Installation(tmp_path, environment=environment).run("doctor").stdout
    assert "certificate is not valid for '127.0.0.1'" in printed
