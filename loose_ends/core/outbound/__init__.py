"""The only way out to the network."""

from loose_ends.core.outbound.addresses import refusal
from loose_ends.core.outbound.http_post import Answer, post

__all__ = ["Answer", "post", "refusal"]
