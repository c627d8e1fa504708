"""Outbound HTTP requests to URLs that users register, with protection against SSRF."""

from loose_ends.core.outbound.addresses import refusal
from loose_ends.core.outbound.http_post import Answer, post, tls_context

__all__ = ["Answer", "post", "refusal", "tls_context"]
