"""Keep an address's host out of the errors that timelines show. The apprise runner imports this too."""

from urllib.parse import urlsplit


def without_host(error: str, url: str) -> str:
    if "LOOSE_ENDS_CALLBACK_ALLOW" in error:
        return "Its host is private, loopback or reserved, and is not in LOOSE_ENDS_CALLBACK_ALLOW."
    host = urlsplit(url).hostname
    return error.replace(f"The name {host}", "Its host").replace(f"'{host}'", "its host")
